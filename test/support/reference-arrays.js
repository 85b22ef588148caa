import { existsSync, readFileSync } from "node:fs";
import { test } from "vitest";

const folder = new URL("../../../shared/reference/arrays/", import.meta.url);

/** The reference files with an `ending`, each with what it holds, and a reader. Without them the suite gets a skipped test. */
export function referenceArrays(writer, ending) {
  if (!existsSync(folder)) {
    console.warn(`Skipping the files written by ${writer}: ../shared/reference/arrays is absent.`);
    test.skip("needs ../shared/reference/arrays", () => {});
    return {};
  }
  const read = (file) => readFileSync(new URL(file, folder));
  return { read, cases: Object.entries(JSON.parse(read("expected.json"))).filter(([file]) => file.endsWith(ending)) };
}
