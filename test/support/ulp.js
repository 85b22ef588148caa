import { jit, np } from "tracefuse";

// Inputs that cover all of float32, and errors in units of the last place.

const SAMPLES = 200_000;
const LARGEST = (2 - 2 ** -23) * 2 ** 127;
export const SMALLEST = 2 ** -149;

export const bothSigns = (values) => values.flatMap((value) => [value, -value]);

export const SPECIAL_VALUES = bothSigns([
  ...[0, SMALLEST, 2 ** -126 - SMALLEST, 2 ** -126, 2 ** 126, LARGEST, Infinity, NaN],
  ...[0.5, 1 - 2 ** -24, 1, 1 + 2 ** -23, 2, 2.5, 3, 9, 2 ** 23 + 1, 2 ** 24, 1e9],
  ...[10.05, 87.3, 88.72283, 88.72284, 103.9, 104, 120, 1000],
]);

/** Bit patterns spread evenly over all 2³², in an order that puts unlike values in neighbouring lanes. */
export const bitPatterns = (step = 0x9e3779b9, length = SAMPLES) =>
  new Float32Array(Uint32Array.from({ length }, (_, i) => Math.imul(i, step)).buffer);

/** Values spread evenly between the bounds, for an irrational `step`. */
export const between = (lowest, highest, step = Math.SQRT2, length = SAMPLES / 4) =>
  Float32Array.from({ length }, (_, i) => lowest + (highest - lowest) * ((i * step) % 1));

export const everyPair = (values) => [values.flatMap((x) => values.map(() => x)), values.flatMap(() => values)];

export const run = (f, ...columns) => jit(f)(...columns.map((column) => np.array(Float32Array.from(column)))).data();

/**
 * The error in units of the last place. A wrong NaN, infinity or sign of zero is infinitely wrong.
 * Results below `floor` in size count in the units of `floor`.
 */
function ulpError(actual, exact, floor) {
  if (Object.is(actual, Math.fround(exact)) && !Number.isFinite(actual)) return 0;
  if (floor > 0 && Math.abs(exact) < floor && Number.isFinite(actual))
    return Math.abs(actual - exact) / (floor * 2 ** -23);
  if (exact === 0 || !Number.isFinite(exact) || Number.isNaN(actual)) return Object.is(actual, exact) ? 0 : Infinity;
  if (actual === 0 && Object.is(actual, 0) !== exact > 0) return Infinity;
  const exponent = Math.max(Math.floor(Math.log2(Math.abs(exact))), -126);
  return Math.abs(Math.max(-(2 ** 128), Math.min(actual, 2 ** 128)) - exact) / 2 ** (exponent - 23);
}

/** Where the compiled `f` is furthest from `reference`, and how far. */
export function worstError(f, reference, columns, floorAt = () => 0) {
  const inputs = columns.map((column) => Float32Array.from(column));
  let worst = { error: 0 };
  run(f, ...inputs).forEach((actual, i) => {
    const operands = inputs.map((column) => column[i]);
    const exact = reference(...operands);
    const error = ulpError(actual, exact, floorAt(...operands));
    if (!(error <= worst.error)) worst = { error, operands, actual, exact };
  });
  return worst;
}
