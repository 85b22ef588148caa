import { structuredPatch } from "diff";

const BREAKS = `A removed or changed line (-) breaks users, unless what replaces it accepts all that it did and gives the same.
Keep the old form working, or make this a breaking release.`;

/** How one API report differs from another, with each change under the entry that it is in; "" if they are the same. */
export function describeChanges(before, after) {
  const lines = after.split("\n");
  const { hunks } = structuredPatch("", "", before, after, "", "", { context: 0 });
  const parts = hunks.flatMap(({ newStart, lines: changed }) => {
    const above = lines.slice(0, newStart - 1);
    const entry = changed[0][1] === " " ? above.findLast((line) => /^[^ }]/.test(line)) : undefined;
    return [
      `@@ ${above.findLast((line) => line.startsWith("# "))?.slice(2) ?? ""}`,
      ...(entry ? [` ${entry}`] : []),
      ...changed,
    ];
  });
  if (parts.length === 0) return "";
  const verdict = parts.some((line) => line.startsWith("-")) ? BREAKS : "An added line (+) is a permanent promise.";
  return [...parts, "", verdict].join("\n");
}
