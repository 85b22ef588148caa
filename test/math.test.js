import { jit, lax, nn, np, special } from "tracefuse";
import { describe, expect, test } from "vitest";
import { erf, erfc, erfinv } from "../compiler/loops/math/reference.ts";

const SAMPLES = 200_000;
const LARGEST = (2 - 2 ** -23) * 2 ** 127;
const SMALLEST = 2 ** -149;

const bothSigns = (values) => values.flatMap((value) => [value, -value]);

const SPECIAL_VALUES = bothSigns([
  ...[0, SMALLEST, 2 ** -126 - SMALLEST, 2 ** -126, 2 ** 126, LARGEST, Infinity, NaN],
  ...[0.5, 1 - 2 ** -24, 1, 1 + 2 ** -23, 2, 2.5, 3, 9, 2 ** 23 + 1, 2 ** 24, 1e9],
  ...[10.05, 87.3, 88.72283, 88.72284, 103.9, 104, 120, 1000],
]);

/** Bit patterns spread evenly over all 2³², in an order that puts unlike values in neighbouring lanes. */
const bitPatterns = (step = 0x9e3779b9) =>
  new Float32Array(Uint32Array.from({ length: SAMPLES }, (_, i) => Math.imul(i, step)).buffer);

/** Values spread evenly between the bounds, for an irrational `step`. */
const between = (lowest, highest, step = Math.SQRT2) =>
  Float32Array.from({ length: SAMPLES / 4 }, (_, i) => lowest + (highest - lowest) * ((i * step) % 1));

const everyPair = (values) => [values.flatMap((x) => values.map(() => x)), values.flatMap(() => values)];

const run = (f, ...columns) => jit(f)(...columns.map((column) => np.array(Float32Array.from(column)))).data();

/** The error in units of the last place. A wrong NaN, infinity or sign of zero is infinitely wrong. */
function ulpError(actual, exact) {
  if (Object.is(actual, Math.fround(exact)) && !Number.isFinite(actual)) return 0;
  if (exact === 0 || !Number.isFinite(exact) || Number.isNaN(actual)) return Object.is(actual, exact) ? 0 : Infinity;
  if (actual === 0 && Object.is(actual, 0) !== exact > 0) return Infinity;
  const exponent = Math.max(Math.floor(Math.log2(Math.abs(exact))), -126);
  return Math.abs(Math.max(-(2 ** 128), Math.min(actual, 2 ** 128)) - exact) / 2 ** (exponent - 23);
}

function expectWithin(ulps, f, reference, ...columns) {
  let worst = { error: 0 };
  run(f, ...columns).forEach((actual, i) => {
    const operands = columns.map((column) => Math.fround(column[i]));
    const exact = reference(...operands);
    const error = ulpError(actual, exact);
    if (!(error <= worst.error)) worst = { error, operands, actual, exact };
  });
  expect(worst.error, `(${worst.operands}) gave ${worst.actual} for ${worst.exact}`).toBeLessThanOrEqual(ulps);
}

test("sin gives the same bits in a loop over scalars as in vectors", () => {
  const x = np.array(Float32Array.from([...SPECIAL_VALUES, ...between(-2, 2), ...between(-1e5, 1e5)]));
  const [oneByOne, together] = jit((all) => [lax.map((one) => one.sin(), all), all.sin()])(x);
  const wanted = together.data();
  expect(oneByOne.data().findIndex((value, i) => !Object.is(value, wanted[i]))).toBe(-1);
});

describe("functions of one float32", () => {
  test.each([
    ["exp", 1.5, (x) => np.exp(x), Math.exp],
    ["expm1", 2, (x) => np.expm1(x), Math.expm1],
    ["log", 1.5, (x) => np.log(x), Math.log],
    ["log1p", 2, (x) => np.log1p(x), Math.log1p],
    ["tanh", 4, (x) => np.tanh(x), Math.tanh],
    ["sigmoid", 4, (x) => nn.sigmoid(x), (x) => 1 / (1 + Math.exp(-x))],
    ["erf", 4, (x) => special.erf(x), erf],
    ["erfc", 4, (x) => special.erfc(x), erfc],
    ["erfinv", 4, (x) => special.erfinv(x), erfinv],
    ["sin", 1.5, (x) => np.sin(x), Math.sin],
    ["cos", 1.5, (x) => np.cos(x), Math.cos],
  ])("%s is within %s ulp everywhere", (_, ulps, f, reference) => {
    const inputs = [...SPECIAL_VALUES, ...bitPatterns(), ...between(-1, 1), ...between(-11, 11), ...between(-110, 110)];
    expectWithin(ulps, f, reference, inputs);
  });

  test("sin and cos keep their accuracy next to their zeros", () => {
    const multiples = Array.from({ length: 20_000 }, (_, n) => (n * Math.PI) / 2);
    // Of all floats, the first comes closest to a multiple of π/2.
    const inputs = bothSigns([16367173 * 2 ** 72, ...multiples]);
    expectWithin(1.5, (x) => np.sin(x), Math.sin, inputs);
    expectWithin(1.5, (x) => np.cos(x), Math.cos, inputs);
  });

  test.each([
    ["exp", (x) => np.exp(x), [0, -1e9, -Infinity], [1, 0, 0]],
    ["expm1", (x) => np.expm1(x), [-1000, SMALLEST], [-1, SMALLEST]],
    ["log", (x) => np.log(x), [1], [0]],
    ["tanh", (x) => np.tanh(x), [-1000, 1000], [-1, 1]],
    ["sigmoid", (x) => nn.sigmoid(x), [-120, 0, 120], [0, 0.5, 1]],
    ["erf", (x) => special.erf(x), [-1000, 1000], [-1, 1]],
    ["erfc", (x) => special.erfc(x), [-1000, 0, 1000], [2, 1, 0]],
    ["cos", (x) => np.cos(x), [0], [1]],
  ])("%s is exact at its landmarks", (_, f, inputs, expected) => {
    expect([...run(f, inputs)]).toEqual(expected);
  });

  test.each([
    ["tanh", (x) => np.tanh(x)],
    ["sigmoid", (x) => nn.sigmoid(x)],
    ["erf", (x) => special.erf(x)],
  ])("%s never leaves [-1, 1]", (_, f) => {
    expect(run(f, between(-20, 20)).filter((y) => Math.abs(y) > 1)).toHaveLength(0);
  });
});

describe("power", () => {
  const power = (x, y) => np.power(x, y);

  /** C differs from JavaScript where the base is 1 or -1. */
  const reference = (x, y) => (x === 1 || (x === -1 && Math.abs(y) === Infinity) ? 1 : x ** y);

  test("follows C in the special cases", () => {
    expectWithin(1, power, reference, ...everyPair(SPECIAL_VALUES));
  });

  test.each([
    ["any base", bitPatterns().map(Math.abs)],
    ["bases near 1, where large exponents magnify every error", between(0.5, 2)],
  ])("is within 4 ulp for %s", (_, bases) => {
    const logarithms = between(-105, 90, Math.PI);
    const exponents = bases.map((x, i) => logarithms[i % logarithms.length] / Math.log(x));
    expectWithin(4, power, reference, bases, exponents);
  });

  test("is exact for whole powers and square roots that a float can hold", () => {
    const cases = [];
    for (let base = 2; base <= 4096; base++) {
      cases.push([base * base, 0.5, base]);
      for (let n = 1, value = -base; Math.fround(value) === value; n++, value *= -base) cases.push([-base, n, value]);
    }
    const [bases, exponents, expected] = [0, 1, 2].map((column) => cases.map((row) => row[column]));
    expect([...run(power, bases, exponents)]).toEqual(expected);
  });
});

describe("fmod", () => {
  test.each([
    ["special values", ...everyPair(SPECIAL_VALUES)],
    ["any two floats", bitPatterns(), bitPatterns(0x6a09e667)],
    ["small quotients", between(-100, 100), between(-10, 10, Math.PI)],
    ["quotients in the millions", between(-4e6, 4e6), between(1, 2, Math.PI)],
    ["subnormals", between(-1e-35, 1e-35), between(0, 1e-38, Math.PI)],
  ])("is exact for %s", (_, dividends, divisors) => {
    const fmod = (x, y) => np.fmod(x, y);
    expectWithin(0, fmod, (x, y) => x % y, dividends, divisors);
  });
});

describe("the float64 error function", () => {
  // From mpmath, at 50 digits.
  test.each([
    [-2, -0.9953222650189527, 1.9953222650189528],
    [1e-20, 1.1283791670955125e-20, 1.0],
    [0.5, 0.5204998778130465, 0.4795001221869535],
    [0.999, 0.8422852702064969, 0.15771472979350307],
    [1, 0.8427007929497149, 0.15729920705028513],
    [3, 0.9999779095030014, 2.209049699858544e-5],
    [10, 1.0, 2.088487583762545e-45],
    [26.1, 1.0, 3.081217493314593e-298],
  ])("is right at %s", (x, expectedErf, expectedErfc) => {
    expect(Math.abs(erf(x) / expectedErf - 1)).toBeLessThan(1e-14);
    expect(Math.abs(erfc(x) / expectedErfc - 1)).toBeLessThan(1e-14);
  });

  test("has the right limits", () => {
    expect([-Infinity, -0, 0, Infinity, NaN].map(erf)).toEqual([-1, -0, 0, 1, NaN]);
    expect([-Infinity, 0, Infinity, NaN].map(erfc)).toEqual([2, 1, 0, NaN]);
  });
});
