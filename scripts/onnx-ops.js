// Writes the table of supported ops into docs/reference/onnx.md, from the built package. With --check it only compares.
// `npm run format` then lines the table up.

import { readFileSync, writeFileSync } from "node:fs";
import { OPS } from "../dist/formats/onnx/ops/index.js";

const PAGE = new URL("../docs/reference/onnx.md", import.meta.url);
const SECTION = /^## Supported ops\n.*?(?=\n## |$(?!\n|.))/ms;

const keys = [...OPS.keys()].sort();

/** An op of the default domain is listed under its initial, and any other under its domain. */
const groups = new Map();
for (const key of keys) {
  const dot = key.lastIndexOf(".");
  const group = dot < 0 ? key[0] : `\`${key.slice(0, dot)}\``;
  groups.set(group, [...(groups.get(group) ?? []), key.slice(dot + 1)]);
}

const section = [
  "## Supported ops\n",
  `There are ${keys.length}. \`node scripts/onnx-ops.js\` writes this table.\n`,
  "| initial or domain | ops |",
  "| --- | --- |",
  ...[...groups].map(([group, ops]) => `| ${group} | ${ops.join(", ")} |`),
  "",
].join("\n");

/** The formatter pads tables. */
const unpadded = (text) => text.replace(/ +/g, " ").replace(/-{3,}/g, "---");

const present = readFileSync(PAGE, "utf8");
const page = SECTION.test(present) ? present.replace(SECTION, () => section) : `${present}\n${section}`;
if (!process.argv.includes("--check")) writeFileSync(PAGE, page);
else if (unpadded(page) !== unpadded(present)) {
  console.error("The table of ops in docs/reference/onnx.md is out of date. Run node scripts/onnx-ops.js.");
  process.exitCode = 1;
}
