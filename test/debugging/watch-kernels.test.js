import { compile, initWebGpu, jit, lax, np, spec, trace } from "tracefuse";
import { afterEach, beforeAll, describe, expect, test, vi } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { hasGpu } from "../support/gpu.js";

const f32 = (...shape) => spec("float32", shape);
const compiled = ["wasm", ...(hasGpu ? ["webgpu"] : [])];

// exp(100) overflows, and tanh turns the product's infinity into 1.
function hidden(x, w) {
  const grown = x.exp();
  return grown.matmul(w).tanh();
}
const LINE = 11;
const [large, small] = [100, 0].map((first) => np.array([[first, 0]]));
const w = np.ones([2, 2]);

const run = async (f, target, debug, ...args) => [...(await jit(f, { target, debug })(...args).read())];

function captureLines() {
  const lines = [];
  vi.spyOn(console, "log").mockImplementation((line) => lines.push(line));
  return lines;
}

beforeAll(() => hasGpu && initWebGpu());
afterEach(() => vi.restoreAllMocks());

describe.each(compiled)("on %s", (target) => {
  test("checkOutputNumerics catches an overflow between two kernels that the result hides", async () => {
    const clipped = (x, y) => np.minimum(x.exp().matmul(y), 1);
    expect(await run(clipped, target, {}, large, w)).toEqual([1, 1]);
    const debug = { checkOutputNumerics: true };
    const error = await run(hidden, target, debug, large, w).catch((failure) => failure);
    const name = `exp at "watch-kernels.test.js":${LINE}`;
    expect(error.reason).toBe(`Output 0, f32[1, 2], of kernel 0 (${name}) : Tensor had Inf values`);
    expect(error).toMatchObject({ code: "check-failed", position: { line: LINE } });
    // On WebGPU the option turns bundles off, so the stage needs it too.
    const options = target === "webgpu" ? { target, debug } : { target };
    expect(stageText(trace(hidden, [large, w]), "kernels", options)).toContain(`kernel 0: ${name}\n`);
    expect((await run(hidden, target, debug, small, w))[0]).toBeCloseTo(Math.tanh(2), 5);
  });

  test("checkInputNumerics names the kernel that reads it", async () => {
    await expect(run(hidden, target, { checkInputNumerics: true }, large, w)).rejects.toThrow(
      /^Input 0, f32\[1, 2\], of kernel 1 \(matmul, tanh at .*:12\) : Tensor had Inf/,
    );
  });

  test("a failure ends a loop whose condition would never fail", async () => {
    const endless = (x) =>
      lax.whileLoop(
        (s) => s.sum().notEqual(-1),
        (s) => s.mul(s).add(2),
        x,
      );
    await expect(run(endless, target, { checkOutputNumerics: true }, np.ones([32]))).rejects.toThrow(/mul, add.*Inf/);
  });

  test("printOutputs prints each result, once it is whole", async () => {
    const lines = captureLines();
    const joined = (x) => np.concatenate([x.add(1), x, x, x.mul(3)]).argmax();
    expect(await run(joined, target, { printOutputs: true }, np.array([2]))).toEqual([3]);
    expect(lines).toEqual([
      expect.stringMatching(/^Output 0, f32\[4\], of kernels 0 to 3 \(.*concatenate.*\): \[3, 2, 2, 6\]$/),
      expect.stringMatching(/^Output 0, i32\[\], of kernel 4 \(argmax at .*\): 3$/),
    ]);
  });
});

test("the interpreter looks at each op, inside loops too", async () => {
  await expect(run(hidden, "interpreter", { checkOutputNumerics: true }, large, w)).rejects.toThrow(
    `Output 0, f32[1, 2], of exp at "watch-kernels.test.js":${LINE} : Tensor had Inf`,
  );
  await expect(run(hidden, "interpreter", { checkInputNumerics: true }, large, w)).rejects.toThrow(
    /Input 0.* of matmul/,
  );
  const lines = captureLines();
  const squares = (x, factor) => lax.foriLoop(0, 2, (_, s) => s.mul(s), x.add(factor));
  await run(squares, "interpreter", { printOutputs: true, checkInputNumerics: true }, np.array([2]), 1);
  expect(lines.filter((line) => line.includes("of mul")).map((line) => line.split(": ")[1])).toEqual(["[9]", "[81]"]);
});

test("the kernels and their buffers stay what they are, and off the options add nothing", () => {
  const graph = trace(hidden, [f32("n", 2), f32(2, 2)]);
  const all = (on) => ({ debug: { printOutputs: on, checkInputNumerics: on, checkOutputNumerics: on } });
  const watched = stageText(graph, "kernels", all(true));
  for (const kernel of stageText(graph, "kernels", {}).trimEnd().split("\n\n").slice(1))
    expect(watched).toContain(kernel);
  expect(stageText(graph, "wat", all(false))).toBe(stageText(graph, "wat", {}));
});

test("an artefact checks and prints, for any size, and a failed run leaves its state alone", async () => {
  const step = (state) => ({ state: state.at(0).mul(1e30) });
  const debug = { printOutputs: true, checkOutputNumerics: true };
  const options = { inline: true, name: "m", debug, carry: { state: "state" } };
  const { files } = await compile(step, [f32("n")], options);
  const { load } = await import(`data:text/javascript;base64,${Buffer.from(files["m.js"]).toString("base64")}`);
  const call = (await load()).step.prepare({ n: 2 });
  const lines = captureLines();
  call.inputs.state.set([1, 2]);
  call.run();
  expect(lines.at(-1)).toMatch(/f32\[n\].*: \[1e\+?30, 2\]$/);
  expect(() => call.run()).toThrow(/of kernel.*Tensor had Inf/);
  expect([...call.inputs.state]).toEqual([Math.fround(1e30), 2]);
});
