export const times = (count) => Array.from({ length: count }, (_, i) => i);

export const sum = (values) => values.reduce((a, b) => a + b, 0);

/** Values of float32 between -1 and 1, the same for the same `seed`. */
export const numbers = (count, seed = 0) =>
  times(count).map((i) => Math.fround(Math.sin(1 + 12.9898 * i * (i + 1) + 78.233 * seed * (i + 1))));

/** Thousands of float32 roundings stay within this share of the largest value. */
const TOLERANCE = 2e-3;

export function assertClose(actual, expected) {
  if (actual.length !== expected.length) throw new Error(`Got ${actual.length} values, not ${expected.length}.`);
  const scale = expected.reduce((most, x) => Math.max(most, Math.abs(x)), 0);
  const wrong = expected.findIndex((x, i) => !(Math.abs(actual[i] - x) <= TOLERANCE * scale));
  if (wrong >= 0) throw new Error(`Value ${wrong} is ${actual[wrong]}, not ${expected[wrong]}.`);
}
