// Module hooks that let Node import TypeScript. Sucrase keeps every line where it is.
import { readFileSync } from "node:fs";
import { transform } from "sucrase";

export function load(url, context, next) {
  if (!url.endsWith(".ts")) return next(url, context);
  const { code } = transform(readFileSync(new URL(url), "utf8"), {
    transforms: ["typescript"],
    disableESTransforms: true,
  });
  return { format: "module", source: code, shortCircuit: true };
}
