import fc from "fast-check";
import { compile, jit, np, parseIR, spec, trace } from "tracefuse";
import { afterEach, describe, expect, test } from "vitest";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import { passSettings } from "../../compiler/passes/pass.ts";
import { loadFiles } from "../support/artefacts.js";
import { everyOpOnGpu } from "../support/gpu.js";
import { expectSame, inputsFor, runs, TIMEOUT } from "../support/random-checks.js";
import { buildProgram, programs } from "../support/random-program.js";

afterEach(() => {
  passSettings.optimize = true;
});

// A software GPU takes far longer to compile a kernel, so it gets fewer programs.
describe.each([
  { target: "wasm", fixed: 250, symbolic: 80 },
  ...(everyOpOnGpu ? [{ target: "webgpu", fixed: 60, symbolic: 20 }] : []),
])("random graphs on $target", { timeout: TIMEOUT }, ({ target, fixed, symbolic }) => {
  test("equal the interpreter, with passes on and off", async () => {
    const property = fc.asyncProperty(programs, async (recipe) => {
      const { f, bounds } = buildProgram(recipe, { halves: true, float64: target !== "webgpu" });
      const inputs = inputsFor(recipe.shape, recipe.seed);
      const tensors = inputs.map(({ data, shape }) => np.array(data, { shape }));
      const wanted = interpret(trace(f, tensors), inputs);
      for (const [where, optimize] of [
        ["interpreter", true],
        [target, true],
        [target, false],
      ]) {
        passSettings.optimize = optimize;
        const results = jit(f, { target: where })(...tensors);
        const read = await Promise.all(
          results.map(async (x) => ({ dtype: x.dtype, shape: x.shape, data: await x.read() })),
        );
        expectSame(read, wanted, bounds, `${where} with passes ${optimize ? "on" : "off"}`);
      }
    });
    await fc.assert(property, runs(fixed));
  });

  test("with a symbolic size survive IR text, and one artefact serves every size", async () => {
    const property = fc.asyncProperty(programs, fc.nat(3), async (recipe, axis) => {
      const { f, bounds } = buildProgram(recipe, { halves: true, float64: target !== "webgpu" });
      const shapeWith = (size) => recipe.shape.with(axis % recipe.shape.length, size);
      const argument = spec("float32", shapeWith("n"));
      const traced = trace(f, [argument, argument]);
      const graph = parseIR(String(traced), { weights: traced.weights });
      expect(String(graph)).toBe(String(traced));
      const model = await loadFiles(await compile(graph, { target }));
      for (const size of [1, 6, 19]) {
        const inputs = inputsFor(shapeWith(size), recipe.seed);
        const wanted = interpret(specialize(traced, new Map([["n", size]])), inputs);
        expectSame(await model.f(...inputs), wanted, bounds, `n = ${size}`);
      }
    });
    await fc.assert(property, runs(symbolic));
  });
});
