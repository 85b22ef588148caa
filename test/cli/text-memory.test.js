import { statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { execute, useFolders } from "../support/cli.js";

const COUNT = 4_000_000;
const built = (path) => JSON.stringify(new URL(`../../dist/cli/${path}`, import.meta.url));

/** Prints the sum of a file's values as float32, and the bytes by which reading it raised the peak of memory. */
const READER = `
  import { openArrays } from ${built("arrays/open.js")};
  import { convertInput } from ${built("inputs/convert.js")};
  const before = process.resourceUsage().maxRSS;
  const data = convertInput("x", (await openArrays(process.argv[2])).read(), "float32");
  console.log(JSON.stringify([data.reduce((a, b) => a + b), 1024 * (process.resourceUsage().maxRSS - before)]));`;

const folderWith = useFolders();

test.each([
  ["column.csv", () => "1\n".repeat(COUNT)],
  ["row.csv", () => `${"1,".repeat(COUNT - 1)}1`],
  ["rows.json", () => `[${"[1],".repeat(COUNT - 1)}[1]]`],
  ["flat.json", () => `{"dtype":"float32","shape":[${COUNT}],"data":[${"1,".repeat(COUNT - 1)}1]}`],
])("reading %s takes a few times its size", async (name, text) => {
  const folder = folderWith({ [name]: text(), "reader.mjs": READER });
  // The young generation is kept small, or it would be most of what is measured.
  const { stdout } = await execute(folder, process.execPath, ["--max-semi-space-size=1", "reader.mjs", name]);
  const [sum, bytes] = JSON.parse(stdout);
  expect(sum).toBe(COUNT);
  expect(bytes / statSync(join(folder, name)).size).toBeLessThan(7);
});
