import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { kindsWhere, PRIMITIVES } from "../../compiler/ops/index.ts";
import { evaluate } from "../../compiler/ops/interpreter.ts";
import { temporaryFolder } from "../support/folders.js";

const root = fileURLToPath(new URL("../../", import.meta.url));

test("each record is listed under its own kind", () => {
  expect([...PRIMITIVES.values()].map(({ name }) => name)).toEqual([...PRIMITIVES.keys()]);
});

/** The results of the float32 op `kind`, with every operand equal to `values`. */
function resultsOn(kind, values) {
  const x = { dtype: "float32", shape: [values.length], data: Float32Array.from(values) };
  const operands = new Array(PRIMITIVES.get(kind).arity).fill(x);
  return [...evaluate({ kind, attributes: {}, regions: [] }, operands, [x])[0].data];
}

test.each(kindsWhere(({ elementwise, nonFinite }) => elementwise && nonFinite))(
  "%s makes no NaN or infinity, as its record tells findNaN",
  (kind) => {
    const extremes = [0, -0, 1e-45, -1, 1, 3.4e38, -3.4e38];
    expect(resultsOn(kind, extremes).filter((y) => !Number.isFinite(y))).toEqual([]);
    expect(resultsOn(kind, [Infinity, -Infinity]).filter(Number.isNaN)).toEqual([]);
    if (PRIMITIVES.get(kind).nonFinite === "keeps")
      expect(resultsOn(kind, [Infinity, -Infinity, NaN]).filter(Number.isFinite)).toEqual([]);
  },
);

test("a misspelt kind is a type error", () => {
  const uses = (kind) => [
    `operation.kind === "${kind}";`,
    `b.op("${kind}", []);`,
    `op("${kind}");`,
    `apply("${kind}", []);`,
    `({ ${kind}: () => [] }) satisfies Rules;`,
  ];
  const from = (path) => JSON.stringify(join(root, "dist", path));
  const lines = [
    `import type { Operation } from ${from("compiler/ir/graph.js")};`,
    `import type { Emitter } from ${from("compiler/ops/emitter.js")};`,
    `import { op } from ${from("compiler/passes/pattern.js")};`,
    `import type { Rules } from ${from("formats/export/stablehlo/rules/rule.js")};`,
    `import { apply } from ${from("library/core/dispatch.js")};`,
    "declare const operation: Operation, b: Emitter;",
    ...uses("reshape"),
    ...uses("reshaep").map((use) => `// @ts-expect-error\n${use}`),
  ];
  const cwd = temporaryFolder();
  writeFileSync(join(cwd, "uses.mts"), lines.join("\n"));
  const tsc = join(root, "node_modules/typescript/bin/tsc");
  const flags = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"];
  const { status, stdout } = spawnSync(process.execPath, [tsc, ...flags, "uses.mts"], { cwd, encoding: "utf8" });
  expect({ status, stdout }).toEqual({ status: 0, stdout: "" });
});
