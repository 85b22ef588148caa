import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseIR } from "tracefuse";
import { describe, expect, test } from "vitest";
import { PRIMITIVES } from "../../compiler/ops/index.ts";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import { jvpGraph } from "../../compiler/transforms/index.ts";
import { copyOf, elementCount } from "../../runtime/arrays.ts";
import { callCli, useFolders } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";
import { PASS_PAIRS } from "../support/pass-pairs.js";

const folderWith = useFolders();
const pairs = folderWith(Object.fromEntries(PASS_PAIRS.map(({ file, before }) => [file, before])));
const afterOf = (name) => PASS_PAIRS.find(({ file }) => file === name).after;

/** The results of `text` on the interpreter, for inputs that hold negative values and repeats. */
function resultsOf(text) {
  const graph = specialize(parseIR(text), new Map([["n", 3]]));
  const inputs = graph.parameters.map(({ type: { dtype, shape } }, k) => {
    const value = (_, i) => (dtype === "bool" ? i % 2 : (((i + k) * 3) % 5) - 1 + (dtype === "float32" ? i / 8 : 0));
    return { dtype, shape, data: copyOf(dtype, Array.from({ length: elementCount(shape) }, value)) };
  });
  return interpret(graph, inputs).map(({ shape, data }) => `[${shape}] ${data}`);
}

test.each(PASS_PAIRS)("$file", async ({ file, pass, before, after }) => {
  expect(await callCli(pairs, `opt ${file} --passes ${pass}`)).toEqual({ status: 0, stdout: after, stderr: "" });
  expect(resultsOf(after)).toEqual(resultsOf(before));
});

describe("the list of passes", () => {
  const docs = readFileSync(new URL("../../docs/reference/ir.md", import.meta.url), "utf8");

  test("has a summary, a pair and a row in the docs for each name", async () => {
    const { stdout } = await callCli(pairs, "opt --list");
    const names = stdout.match(/^ *\w+/gm).map((name) => name.trim());
    expect(stdout).not.toContain("undefined");
    expect(names.toSorted()).toEqual([...new Set(PASS_PAIRS.map(({ pass }) => pass))].sort());
    expect(names.filter((name) => !docs.includes(`\n| \`${name}\``))).toEqual([]);
  });

  test("is what opt prints without passes", async () => {
    const listed = await callCli(pairs, "opt --list");
    expect(listed.stdout).toMatch(/^ConvertArithConstToConst .*alias arith-const-to-const/m);
    expect(await callCli(pairs, "opt")).toEqual(listed);
    expect(await callCli(pairs, "opt Simplify.ir")).toEqual(listed);
  });

  test("the docs have a row for every op, with its attributes", () => {
    const rows = docs.slice(docs.indexOf("\n## Ops"), docs.indexOf("\n## Passes")).split("\n");
    const documents = (kind, { attributes }) =>
      rows.some((row) => {
        const words = row.split("|")[1]?.match(/[\w.]+/g) ?? [];
        const wanted = ["const", "arith.constant"].includes(kind) ? [] : Object.keys(attributes);
        return [kind, ...wanted].every((word) => words.includes(word));
      });
    expect([...PRIMITIVES].filter(([kind, op]) => !documents(kind, op)).map(([kind]) => kind)).toEqual([]);
  });
});

describe("opt", () => {
  test("takes an alias", async () => {
    const { stdout } = await callCli(pairs, "opt ConvertArithConstToConst.ir --passes arith-const-to-const");
    expect(stdout).toBe(afterOf("ConvertArithConstToConst.ir"));
  });

  test("runs passes in the order given", async () => {
    const ops = async (passes) => (await callCli(pairs, `opt CancelInvolution.ir ${passes}`)).stdout.match(/neg/g);
    expect(await ops("--passes CancelInvolution,EliminateDeadCode")).toBeNull();
    expect(await ops("--passes CancelInvolution --passes EliminateDeadCode")).toBeNull();
    expect(await ops("--passes EliminateDeadCode,CancelInvolution")).toHaveLength(1);
  });

  test("leaves a graph differentiable only if no barrier can have gone", async () => {
    const derivativeAfter = async (passes) => {
      const { stdout } = await callCli(pairs, `opt RemoveStopGradient.ir --passes ${passes}`);
      return () => jvpGraph(parseIR(stdout), [true]);
    };
    expect(await derivativeAfter("Simplify,MergeDuplicates,EliminateDeadCode")).not.toThrow();
    expectFailure(await derivativeAfter("RemoveStopGradient,Simplify"), "not-differentiable", "stopGradient");
  });

  test("writes a constant that folding has made large beside the text, where run finds it", async () => {
    const folder = folderWith({
      "a.ir": `tracefuse-ir 1
        func @f(%i: i32[]) -> i32[] {
          %0 = const [${Array.from({ length: 2000 }, (_, i) => i)}] : i32[2000]
          %1 = mul %0, %0 : i32[2000]
          %2 = gather %1, %i {axes = [0]} : i32[]
          return %2
        }`,
    });
    const made = await callCli(folder, "opt a.ir --passes FoldConstants,EliminateDeadCode --out b.ir --dump steps");
    expect(made).toMatchObject({ status: 0, stdout: "" });
    expect(existsSync(join(folder, "b.safetensors"))).toBe(true);
    expect(readFileSync(join(folder, "b.ir"), "utf8")).not.toContain("mul");
    expect(readdirSync(join(folder, "steps"))).toEqual([
      "00-traced.ir",
      "01-FoldConstants.ir",
      "02-EliminateDeadCode.ir",
    ]);
    const { stdout } = await callCli(folder, "run b.ir --input i=1500 --json");
    expect(JSON.parse(stdout).output.data).toEqual([1500 * 1500]);
  });

  test.each([
    ["opt Simplify.ir --passes Simplify,removestopgradients", "Did you mean RemoveStopGradient?"],
    ["opt Simplify.ir --passes constructor", 'no pass or pattern named "constructor"'],
    ["opt Simplify.ir --passes Simplify,", "commas between"],
    ["opt Simplify.ir --out b.ir", "needs --passes"],
    ["opt --passes Simplify", "needs an .ir file"],
    ["opt model.ts --passes Simplify", "needs an .ir file"],
  ])("refuses %s", async (line, message) => {
    expect(await callCli(pairs, line)).toEqual({ status: 2, stdout: "", stderr: expect.stringContaining(message) });
  });
});
