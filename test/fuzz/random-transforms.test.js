import { describe, expect, test } from "vitest";
import { randomData } from "../../fuzz/programs/data.js";
import { caseOf, inputsOf, runBody, traceWithoutLocations } from "../../fuzz/programs/program.js";
import { readTensors, toTensors } from "../../fuzz/programs/run.js";
import { jit, jvp, np, tensorOf, vjp, vmap, withSharedLocation } from "../../fuzz/programs/tracefuse.js";
import { Rng } from "../../fuzz/random.js";
import { expectInterpreterAgrees, finitePrograms, TIMEOUT } from "./support.js";

// The fuzzer transforms bodies of up to three steps. These tests transform whole programs.

const SMALL = { maxElements: 300, names: new Map() };

const functionOf =
  (program) =>
  (...tensors) =>
    withSharedLocation(() => runBody(program, tensors));

const interpreted = (f) => jit(f, { target: "interpreter" });

/** `size` examples of an input, stacked along `axis`. Each is the input rolled by another amount. */
function batchOf(x, axis, size) {
  const examples = Array.from({ length: size }, (_, i) => (x.ndim > 0 ? np.roll(x, i) : x.add(i).astype(x.dtype)));
  return np.stack(examples, { axis });
}

describe("for random programs", { timeout: TIMEOUT }, () => {
  test("vmap(f) equals a loop over f", async () => {
    for (const [program, seed] of finitePrograms(60, SMALL)) {
      const rng = new Rng(seed);
      const f = functionOf(program);
      const size = rng.pick([1, 2, 3, 5]);
      const inputs = toTensors(inputsOf(program));
      const alwaysMapped = rng.below(inputs.length);
      const inAxes = inputs.map((x, i) => rng.pick([0, -1, i === alwaysMapped ? Math.min(x.ndim, 1) : null]));
      const batches = inputs.map((x, i) => (inAxes[i] === null ? x : batchOf(x, inAxes[i], size)));
      const loop = (...xs) => {
        const example = (n) => xs.map((x, i) => (inAxes[i] === null ? x : np.moveaxis(x, inAxes[i], 0).get(n)));
        const rows = Array.from({ length: size }, (_, n) => f(...example(n)));
        return rows[0].map((_, i) => np.stack(rows.map((row) => row[i])));
      };
      const looped = {
        graph: traceWithoutLocations(loop, batches),
        inputs: await readTensors(batches),
        names: new Map(),
      };
      const results = await readTensors(jit(vmap(f, { inAxes }))(...batches));
      await expectInterpreterAgrees(results, looped, `seed ${seed}`, { loose: true });
    }
  });

  test("jit(f) and f both equal the interpreter", async () => {
    for (const [program, seed] of finitePrograms(40, SMALL)) {
      const f = functionOf(program);
      const given = caseOf(program);
      const inputs = toTensors(given.inputs);
      await expectInterpreterAgrees(await readTensors(jit(f)(...inputs)), given, `seed ${seed} under jit`);
      await expectInterpreterAgrees(await readTensors(f(...inputs)), given, `seed ${seed}`, { loose: true });
    }
  });

  test("jvp and vjp are transposes", () => {
    const products = (xs, ys) =>
      xs.flatMap((x, i) => {
        const y = ys[i].data();
        return Array.from(x.data(), (value, j) => value * y[j]);
      });
    const total = (terms) => terms.reduce((sum, term) => sum + term, 0);
    const isFloat32 = ({ dtype }) => dtype === "float32";
    // Reverse mode cannot differentiate a while loop, and in 16 bits the rounding would exceed the tolerance.
    const settings = {
      ...SMALL,
      without: ["whileLoop"],
      dtypes: ["float32", "float32", "float32", "int64", "complex64"],
      accept: ({ parameters, results }) => parameters.some(isFloat32) && results.some(isFloat32),
    };

    for (const [program, seed] of finitePrograms(60, settings)) {
      const rng = new Rng(seed);
      const direction = ({ shape }) => tensorOf(randomData(rng, "float32", shape, () => 2 * rng.random() - 1));
      const inputs = toTensors(inputsOf(program));
      const primals = inputs.filter(isFloat32);
      const f = (...floats) =>
        functionOf(program)(...inputs.map((x) => floats[primals.indexOf(x)] ?? x)).filter(isFloat32);
      const tangents = primals.map(direction);
      const [, slopes] = interpreted(() => jvp(f, primals, tangents))();
      const cotangents = slopes.map(direction);
      const gradients = interpreted(() => vjp(f, ...primals)[1](cotangents))();
      const forward = products(slopes, cotangents);
      const reverse = products(gradients, tangents);
      const scale = Math.sqrt(total([...forward, ...reverse].map((term) => term ** 2)));
      expect(Math.abs(total(forward) - total(reverse)), `seed ${seed}`).toBeLessThanOrEqual(1e-4 * (scale + 1));
    }
  });
});
