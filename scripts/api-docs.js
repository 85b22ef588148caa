// Writes docs/reference/api.md and docs/reference/api-report.txt from the built package. With --check it writes nothing, and fails if either is out of date.
import { readFileSync, writeFileSync } from "node:fs";
import { describeChanges } from "./api/changes.js";
import { pathOf } from "./api/exports.js";
import { reference, undocumented } from "./api/reference.js";
import { report } from "./api/report.js";

const stored = (file) => readFileSync(pathOf(file), "utf8");

const changes = describeChanges(stored("docs/reference/api-report.txt"), report);
if (changes) console.error(`The public API has changed:\n\n${changes}\n`);

const faults = undocumented.length > 0 ? [`These exports have no doc comment: ${undocumented.join(", ")}.`] : [];
for (const [file, text] of Object.entries({
  "docs/reference/api.md": reference,
  "docs/reference/api-report.txt": report,
})) {
  if (!process.argv.includes("--check")) writeFileSync(pathOf(file), text);
  else if (stored(file) !== text) faults.push(`${file} is out of date. Run npm run build, and then npm run docs.`);
}
for (const fault of faults) console.error(fault);
process.exitCode = faults.length > 0 ? 1 : 0;
