import { jvp, vjp } from "tracefuse";
import { expect } from "vitest";
import { expectTensor, sample, tensorFrom, valuesOf } from "./tensors.js";

const STEP = 1e-6;

const inner = (xs, ys) => xs.reduce((sum, x, i) => sum + x * ys[i], 0);

/**
 * Checks `f` against `naive`, the same function on `{ shape, data }` in 64 bits: its value, its jvp and each element of
 * its vjp against central differences, and that jvp and vjp are transposes. Unlike `checkGrads` it takes the
 * differences of independent code, in 64 bits, and runs the derivatives compiled on any target.
 */
export async function expectLikeNaive(prepare, f, naive, points) {
  const tolerance = { rtol: 1e-4, atol: 2e-5 };
  const want = naive(...points);
  const tangents = points.map(({ shape }, i) => sample(shape, 100 + i));
  const cotangent = sample(want.shape, 200);
  const all = (primals, directions, seed) => [...jvp(f, primals, directions), vjp(f, ...primals)[1](seed)];
  const inputs = points.map(tensorFrom);
  await expectTensor(prepare(f)(...inputs), want, tolerance);
  const [value, slope, gradients] = prepare(all)(inputs, tangents.map(tensorFrom), tensorFrom(cotangent));
  await expectTensor(value, want, tolerance, "the value from jvp");

  /** The derivative where element `j` of argument `i` moves at the rate `direction(i, j)`. */
  const difference = (direction) => {
    const [above, below] = [STEP, -STEP].map((step) =>
      naive(...points.map(({ shape, data }, i) => ({ shape, data: data.map((x, j) => x + step * direction(i, j)) }))),
    );
    return above.data.map((x, j) => (x - below.data[j]) / (2 * STEP));
  };
  await expectTensor(slope, { shape: want.shape, data: difference((i, j) => tangents[i].data[j]) }, tolerance, "jvp");

  let pulledBack = 0;
  for (const [i, { shape, data }] of points.entries()) {
    const partials = data.map((_, j) =>
      inner(
        difference((p, q) => +(p === i && q === j)),
        cotangent.data,
      ),
    );
    await expectTensor(gradients[i], { shape, data: partials }, tolerance, `gradient ${i}`);
    pulledBack += inner(await valuesOf(gradients[i]), tangents[i].data);
  }
  expect(pulledBack).toBeCloseTo(inner(await valuesOf(slope), cotangent.data), 4);
}
