import { readFileSync } from "node:fs";
import { test } from "vitest";
import { hasReference, referencePath } from "../../conformance/shared.js";

/** The reference files with an `ending`, each with what it holds, and a reader. Without them the suite gets a skipped test. */
export function referenceArrays(writer, ending) {
  if (!hasReference("arrays")) {
    test.skip(`the files written by ${writer}`, () => {});
    return {};
  }
  const read = (file) => readFileSync(referencePath(`arrays/${file}`));
  return { read, cases: Object.entries(JSON.parse(read("expected.json"))).filter(([file]) => file.endsWith(ending)) };
}
