import { readFileSync, writeFileSync } from "node:fs";

// The names of the cases that must pass, with a line for each family. `test_add{,_bcast}` stands for `test_add` and
// `test_add_bcast`, as it does in a shell.

export function readPassList(file) {
  const families = readFileSync(file, "utf8").matchAll(/^(\w+)\{(.*)\}$/gm);
  return new Set([...families].flatMap(([, family, endings]) => endings.split(",").map((ending) => family + ending)));
}

export function writePassList(file, names) {
  const families = new Map();
  for (const name of names.toSorted()) {
    const family = name.split("_", 2).join("_");
    families.set(family, [...(families.get(family) ?? []), name.slice(family.length)]);
  }
  writeFileSync(file, Array.from(families, ([family, endings]) => `${family}{${endings}}\n`).join(""));
}
