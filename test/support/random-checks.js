import { expect } from "vitest";
import { seededRandom } from "../../fuzz/random.js";
import { wholeNumbers } from "./random-program.js";

// RANDOM_GRAPHS=2000 RANDOM_SEED=7 tries other programs, and more of them.
export const runs = (usual) => ({
  seed: Number(process.env.RANDOM_SEED ?? 2026),
  numRuns: Number(process.env.RANDOM_GRAPHS ?? usual),
});
export const TIMEOUT = process.env.RANDOM_GRAPHS ? 0 : undefined;

export function inputsFor(shape, seed) {
  const random = seededRandom(seed);
  const length = shape.reduce((product, size) => product * size, 1);
  return [0, 1].map(() => ({ dtype: "float32", shape, data: wholeNumbers(length, random) }));
}

export function expectSame(results, wanted, bounds, where) {
  expect(
    results.map(({ dtype, shape }) => [dtype, ...shape]),
    where,
  ).toEqual(wanted.map(({ dtype, shape }) => [dtype, ...shape]));
  for (const [i, { data }] of wanted.entries()) {
    const got = results[i].data;
    const exact = data.every(Number.isInteger) && got.every(Number.isInteger) && bounds[i] < 2 ** 22;
    const largest = data.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
    const tolerance = exact ? 0 : 1e-5 * largest + 1e-6 * bounds[i];
    const at = data.findIndex((value, j) => !(Math.abs(value - got[j]) <= tolerance) && !Object.is(value, got[j]));
    if (at >= 0) expect.fail(`${where}: result ${i} has ${got[at]} at ${at}, not ${data[at]}`);
  }
}
