import { readFileSync } from "node:fs";
import { jit, nn, np, special } from "tracefuse";
import { describe, expect, test } from "vitest";
import { erf, erfc, erfinv } from "../../compiler/loops/math/reference.ts";
import { op } from "../../library/primitives/pointwise.ts";

const SAMPLES = 8000;
const recorded = JSON.parse(readFileSync(new URL("../fixtures/jax/float64.json", import.meta.url)));

const SPECIAL_VALUES = [
  ...[0, Number.MIN_VALUE, 2 ** -1022 - Number.MIN_VALUE, 2 ** -1022, 2 ** 1022, Number.MAX_VALUE, Infinity, NaN],
  ...[0.5, 1 - 2 ** -53, 1, 1 + 2 ** -52, 2, 2.5, 3, 9, 2 ** 20, 2 ** 52 + 1, 2 ** 53, 1e19],
  ...[27.2, 37, 709.782712893384, 709.7827128933841, 745.1332191019411, 745.1332191019412, 1000],
].flatMap((value) => [value, -value]);

const bitPatterns = (step = 0x9e3779b97f4a7c15n) =>
  new Float64Array(BigUint64Array.from({ length: SAMPLES }, (_, i) => BigInt(i) * step).buffer);

const between = (lowest, highest, step = Math.SQRT2) =>
  Array.from({ length: SAMPLES }, (_, i) => lowest + (highest - lowest) * ((i * step) % 1));

const everyPair = (values) => [values.flatMap((x) => values.map(() => x)), values.flatMap(() => values)];

/** The error in units of the last place. A wrong NaN, infinity or sign is infinitely wrong. */
function ulpError(actual, wanted) {
  if (Object.is(actual, wanted)) return 0;
  if (!Number.isFinite(actual - wanted) || 1 / actual > 0 !== 1 / wanted > 0) return Infinity;
  return Math.abs(actual - wanted) / 2 ** (Math.max(Math.floor(Math.log2(Math.abs(wanted))), -1022) - 52);
}

function expectWithin(ulps, f, columns, wanted, target = "wasm") {
  const results = jit(f, { target })(...columns.map((column) => np.array(Float64Array.from(column)))).data();
  const errors = results.map((actual, i) => ulpError(actual, wanted(...columns.map((column) => column[i]), i)));
  const at = errors.reduce((worst, error, i) => (error > errors[worst] ? i : worst), 0);
  expect(errors[at], `got ${results[at]} at ${columns.map((column) => column[at])}`).toBeLessThanOrEqual(ulps);
}

const rem = (x, y) => op("rem", x, y);
const logistic = (x) => (x < 0 ? Math.exp(x) / (1 + Math.exp(x)) : 1 / (1 + Math.exp(-x)));

// The bounds include the error of the reference, which is up to 1 ulp for `Math` and about 4 for the error functions.
test.each([
  ["exp", 1, np.exp, Math.exp, [-750, 712]],
  ["expm1", 2, np.expm1, Math.expm1, [-40, 712]],
  ["log", 1, np.log, Math.log, [0, 1000]],
  ["log1p", 1, np.log1p, Math.log1p, [-1, 1]],
  ["tanh", 3, np.tanh, Math.tanh, [-21, 21]],
  ["logistic", 3, nn.sigmoid, logistic, [-750, 40]],
  ["sin", 1, np.sin, Math.sin, [-2e6, 2e6]],
  ["cos", 1, np.cos, Math.cos, [-2e6, 2e6]],
  ["erf", 4, special.erf, erf, [-7, 7]],
  ["erfc", 6, special.erfc, erfc, [-7, 28]],
  ["erfinv", 7, special.erfinv, erfinv, [-1, 1]],
])("%s in float64 is within %d ulp of the reference", (_, ulps, f, reference, range) =>
  expectWithin(ulps, f, [[...SPECIAL_VALUES, ...bitPatterns(), ...between(...range), ...between(-3, 3)]], (x) =>
    reference(x),
  ),
);

describe.each(["wasm", "interpreter"])("on %s", (target) => {
  test.each([
    ["erf", 3, special.erf],
    ["erfc", 6, special.erfc],
    ["erfinv", 4, special.erfinv],
    ["sin", 1, np.sin],
    ["cos", 1, np.cos],
    ["pow", 1, np.power],
  ])("%s in float64 is within %d ulp of SciPy and long double", (name, ulps, f) => {
    const rows = recorded[name];
    const columns = rows[0].slice(1).map((_, column) => rows.map((row) => row[column]));
    expectWithin(ulps, f, columns, (...args) => rows[args.at(-1)].at(-1), target);
  });
});

test("pow in float64 follows C at special values, and is exact where it can be", () => {
  const pow = (x, y) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y);
  expectWithin(1, np.power, everyPair(SPECIAL_VALUES), pow);
  const whole = everyPair(Array.from({ length: 14 }, (_, i) => i));
  expectWithin(0, np.power, whole, (x, y) => Number(BigInt(x) ** BigInt(y)));
});

test("the remainder in float64 is exact", () => {
  const pairs = [
    everyPair(SPECIAL_VALUES),
    [bitPatterns(), bitPatterns(0xd1b54a32d192ed03n)],
    [between(-1e8, 1e8), between(-9, 9, Math.E)],
  ];
  expectWithin(
    0,
    rem,
    [0, 1].map((side) => pairs.flatMap((pair) => [...pair[side]])),
    (x, y) => x % y,
  );
});
