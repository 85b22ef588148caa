import { beforeAll, describe, expect, test } from "vitest";
import { caseOf } from "../../fuzz/programs/program.js";
import { checkCase } from "../../fuzz/programs/run.js";
import { compile, initWebGpu, parseIR, specialize, storedLength } from "../../fuzz/programs/tracefuse.js";
import { loadFiles } from "../support/artefacts.js";
import { everyOpOnGpu } from "../support/gpu.js";
import { expectInterpreterAgrees, finitePrograms, TIMEOUT } from "./support.js";

// Longer programs than `npm run fuzz` makes, each compiled in several ways.

/** The case for the same graph where each symbolic size is `size`, unless the graph rules that size out. */
function resized({ graph, inputs, names: original }, size) {
  const names = new Map([...original.keys()].map((name) => [name, size]));
  try {
    const resize = ({ type: { dtype, shape } }, i) => {
      const { data } = inputs[i];
      const cycled = data.constructor.from({ length: storedLength(dtype, shape) }, (_, j) => data[j % data.length]);
      return { dtype, shape, data: cycled };
    };
    return { graph, names, inputs: specialize(graph, names).parameters.map(resize) };
  } catch (error) {
    if (error.name !== "TracefuseError") throw error;
    return undefined;
  }
}

const isSymbolic = ({ parameters }) => parameters.some(({ shape }) => shape.some((size) => typeof size !== "number"));

// A software GPU takes far longer to compile a kernel, so it gets fewer programs.
describe.each([
  { target: "wasm", fixed: 250, symbolic: 80 },
  ...(everyOpOnGpu ? [{ target: "webgpu", fixed: 60, symbolic: 20 }] : []),
])("random graphs on $target", { timeout: TIMEOUT }, ({ target, fixed, symbolic }) => {
  const onGpu = target === "webgpu";
  // The fuzzer uses the built package, which needs a device of its own.
  beforeAll(() => onGpu && initWebGpu(globalThis.testDevice).then(() => {}));

  test("equal the interpreter, with passes on and off", async () => {
    const setups = [
      { options: { target: "interpreter" }, passes: { optimize: true, verify: true } },
      { options: { target }, passes: { optimize: true, verify: true } },
      { options: { target }, passes: { optimize: false, verify: true } },
    ];
    for (const [program, seed] of finitePrograms(fixed, { float64: !onGpu, names: new Map() })) {
      const given = caseOf(program);
      for (const setup of setups) {
        const { disagreement } = await checkCase(given, setup);
        expect(disagreement, `seed ${seed} with ${JSON.stringify(setup)}`).toBeUndefined();
      }
    }
  });

  test("with a symbolic size survive IR text, and one artefact serves every size", async () => {
    const settings = { float64: !onGpu, names: new Map([["n", 6]]), maxElements: 2000, accept: isSymbolic };
    let programs = 0;
    let calls = 0;
    for (const [program, seed] of finitePrograms(symbolic, settings)) {
      const given = caseOf(program);
      const parsed = parseIR(String(given.graph), { weights: given.graph.weights });
      expect(String(parsed)).toBe(String(given.graph));
      const model = await loadFiles(await compile(parsed, { target }));
      programs++;
      for (const size of [1, 6, 19]) {
        const sized = resized(given, size);
        if (!sized) continue;
        const results = await model[parsed.name](...sized.inputs);
        await expectInterpreterAgrees(results, sized, `seed ${seed}, n = ${size}`, { loose: onGpu });
        calls++;
      }
    }
    expect(calls / programs).toBeGreaterThan(2.5);
  });
});
