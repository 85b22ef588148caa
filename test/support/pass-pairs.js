import { readdirSync, readFileSync } from "node:fs";

const folder = new URL("../passes/", import.meta.url);

/** The files of test/passes. `Pass.ir` and `Pass.case.ir` hold the text before that pass, `// -----`, and the text after. */
export const PASS_PAIRS = readdirSync(folder).map((file) => {
  const [before, after] = readFileSync(new URL(file, folder), "utf8").split(/^\/\/ -----\n/m);
  return { file, pass: file.split(".")[0], before, after };
});
