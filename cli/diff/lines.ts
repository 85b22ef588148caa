import { diffArrays } from "diff";

const CONTEXT_LINES = 2;

/** Every line of both texts, marked with `-`, `+` or a space. */
function markLines(before: readonly string[], after: readonly string[]): string[] {
  // A diff takes time quadratic in the number of changes, so lines that occur on only one side are left out of it.
  const inBefore = new Set(before);
  const inAfter = new Set(after);
  const sharedBefore = before.filter((line) => inAfter.has(line));
  const sharedAfter = after.filter((line) => inBefore.has(line));
  const kept = diffArrays(sharedBefore, sharedAfter).flatMap(({ added, removed, value }) =>
    added || removed ? [] : value,
  );
  const marked: string[] = [];
  let i = 0;
  let j = 0;
  for (const line of [...kept, undefined]) {
    for (; before[i] !== line; i++) marked.push(`-${before[i]}`);
    for (; after[j] !== line; j++) marked.push(`+${after[j]}`);
    if (line !== undefined) marked.push(` ${line}`);
    i++;
    j++;
  }
  return marked;
}

/** The lines that differ, with a few around them and `...` for those between. It is empty if none does. */
export function changedLines(before: readonly string[], after: readonly string[]): string[] {
  const marked = markLines(before, after);
  const shown = marked.map((_, i) =>
    marked.slice(Math.max(i - CONTEXT_LINES, 0), i + CONTEXT_LINES + 1).some((line) => !line.startsWith(" ")),
  );
  const last = shown.lastIndexOf(true);
  return marked.flatMap((line, i) => (shown[i] ? [line] : shown[i - 1] && i < last ? ["   ..."] : []));
}
