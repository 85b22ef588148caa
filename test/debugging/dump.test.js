import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { compile, grad, jit, lax, namedScope, nn, np, parseIR, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { irFiles } from "../../cli/files/ir.ts";
import { callCli, useFolders } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";

const folderWith = useFolders();
const textOf = (body) => `tracefuse-ir 1\nfunc @f(%x: f32[]) -> f32[] {\n${body}\n}\n`;

function stepsOf(f, x, options) {
  const steps = [];
  const result = jit(f, { ...options, dump: (step) => steps.push(step) })(x);
  return { steps, result: result.toArray() };
}

describe("the option dump", () => {
  const f = (x) => nn.relu(lax.stopGradient(x).mul(1).div(np.array(1).add(3)));

  test("gives the traced graph and then each pass, with the patterns that fired", () => {
    const { steps, result } = stepsOf(f, np.array([-4, 2]));
    expect(result).toEqual([0, 0.5]);
    expect([steps[0].pass, steps.at(-1).pass]).toEqual(["traced", "LowerControl"]);
    for (const { text, graph } of steps) {
      expect(text).toBe(String(graph));
      expect(graph.optimized).toBe(!text.includes("stop_gradient"));
    }
    const first = (name) => steps.find(({ pass }) => pass === name);
    expect(first("RemoveStopGradient").patterns).toEqual({ RemoveStopGradient: 1 });
    expect(first("Simplify").patterns).toMatchObject({
      FoldConstants: 1,
      DropIdentityOperand: 1,
      DivideByPowerOfTwo: 1,
    });
  });

  test("is called when a function is compiled, not when it is called again", () => {
    let traced = 0;
    const g = jit(f, { dump: ({ pass }) => (traced += Number(pass === "traced")) });
    for (const x of [[1], [2], [1, 2]]) g(np.array(x));
    expect(traced).toBe(2);
  });

  test("works in compile, with the passes of the target", async () => {
    const passes = [];
    await compile(f, [spec("float32", ["n"])], { target: "webgpu", dump: ({ pass }) => passes.push(pass) });
    expect(passes).toEqual(expect.arrayContaining(["traced", "InlineComposite", "SplitLongRows"]));
  });

  test("must be a function", () => {
    expectFailure(() => jit(f, { dump: "steps" }), "invalid-option", "must be a function");
  });

  test("disableConstantFolding leaves the sum of two constants to the call", () => {
    const { steps, result } = stepsOf(f, np.array([-4, 2]), { debug: { disableConstantFolding: true } });
    expect(result).toEqual([0, 0.5]);
    expect(steps.filter(({ patterns }) => patterns.FoldConstants)).toEqual([]);
    expect(steps.at(-1).text).toContain(" = add ");
  });
});

describe("--dump", () => {
  test("writes files that each run to the same result", async () => {
    const sums = (x) => {
      const rows = np.arange(20).mul(x);
      const [, [a, b]] = lax.scan((c, k) => [c, [rows.mul(k), rows.add(k)]], x, np.array([1, 2]));
      return nn.relu(a).sum().sub(b.sum());
    };
    const folder = folderWith({ "f.ir": String(trace(sums, [spec("float32", [])])) });
    expect((await callCli(folder, "ir f.ir --dump steps")).status).toBe(0);
    const files = readdirSync(join(folder, "steps"));
    expect(files.slice(0, 2)).toEqual(["00-traced.ir", "01-EliminateDeadCode.ir"]);
    expect(files.at(-1)).toMatch(/^\d\d-LowerControl\.ir$/);
    for (const file of [files[0], files[5], files.at(-1)]) {
      const { stdout } = await callCli(folder, `run steps/${file} --input x=2 --json`);
      expect(JSON.parse(stdout).output.data).toEqual([380 * 3 - (380 * 2 + 20 * 3)]);
    }
  });

  test("replaces an earlier dump, and nothing else", async () => {
    const folder = folderWith({ "f.ir": textOf("return %x"), "steps/50-Mine.ir": "", "steps/notes.txt": "" });
    await callCli(folder, "compile f.ir --out dist --dump steps");
    expect(readdirSync(join(folder, "steps")).length).toBeGreaterThan(10);
    await callCli(folder, "opt f.ir --passes Simplify --dump steps");
    expect(readdirSync(join(folder, "steps"))).toEqual(["00-traced.ir", "01-Simplify.ir", "50-Mine.ir", "notes.txt"]);
  });

  test("is written when the call fails, but not when the model cannot be read", async () => {
    const body = '%0 = log %x : f32[]\n%1 = check_numerics %0 {message = "m"} : f32[]\nreturn %1';
    const folder = folderWith({ "f.ir": textOf(body), "bad.ir": textOf("return %y") });
    expect((await callCli(folder, "run bad.ir --dump steps")).status).toBe(1);
    expect(existsSync(join(folder, "steps"))).toBe(false);
    expect((await callCli(folder, "run f.ir --input x=-1 --dump steps")).stderr).toContain("m : Tensor had NaN");
    expect(parseIR(readFileSync(join(folder, "steps/00-traced.ir"), "utf8")).operations).toHaveLength(2);
    expect((await callCli(folder, "ir f.ir --dump bad.ir")).stderr).toContain("is not a folder");
  });
});

describe("--diff", () => {
  test("shows only what changed, though every later value is renumbered", async () => {
    const chain = Array.from({ length: 8 }, (_, i) => `%${i + 3} = sin %${i + 2} : f32[]`).join("\n");
    const body = `%0 = sin %x : f32[]\n%1 = const 1 : f32[]\n%2 = mul %x, %1 : f32[]\n${chain}\nreturn %10`;
    const folder = folderWith({ "f.ir": textOf(body) });
    const { stdout } = await callCli(folder, "opt f.ir --passes EliminateDeadCode,Simplify,MergeDuplicates --diff");
    expect(stdout).toBe(`=== 00 traced: 11 ops
=== 01 EliminateDeadCode: 11 -> 10 ops
 func @f(%x: f32[]) -> f32[] {
-  %0 = sin %x : f32[]
   %1 = const 1 : f32[]
   %2 = mul %x, %1 : f32[]
=== 02 Simplify: 10 -> 9 ops; fired DropIdentityOperand x1
 func @f(%x: f32[]) -> f32[] {
   %1 = const 1 : f32[]
-  %2 = mul %x, %1 : f32[]
-  %3 = sin %2 : f32[]
+  %3 = sin %x : f32[]
   %4 = sin %3 : f32[]
   %5 = sin %4 : f32[]
=== 03 MergeDuplicates: no change
`);
  });

  test("follows scopes, weights and regions through every pass, and leaves strings alone", async () => {
    const [unused, w] = [1, 2].map((k) => np.array(new Float32Array(1100).fill(k)));
    const f = (x) =>
      namedScope('a %0 "', () => {
        x.mul(unused);
        return lax.foriLoop(0, 3, (_, c) => nn.relu(c).sin(), x.mul(w)).sum();
      });
    const graph = trace(grad(f), [spec("float32", [])]);
    const folder = folderWith(Object.fromEntries(irFiles("f.ir", graph)));
    const { stdout } = await callCli(folder, "ir f.ir --diff");
    expect(stdout).toMatch(/^=== \d\d InlineComposite: .* fired InlineComposite x\d/m);
    expect(stdout).toMatch(/^=== \d\d LowerControl: \d+ -> \d+ ops$/m);
    expect(stdout).not.toMatch(/undefined|^\+.*@weights|name\("a %(?!0 )/m);
    expect((await callCli(folder, "ir f.ir --diff --stage optimized")).stdout).not.toContain("InlineComposite");
    expect((await callCli(folder, "ir f.ir --diff --stage traced")).status).toBe(2);
  });
});
