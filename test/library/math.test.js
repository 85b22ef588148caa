import { readFileSync } from "node:fs";
import { jit, lax, nn, np, special } from "tracefuse";
import { describe, expect, test } from "vitest";
import { erf, erfc } from "../../compiler/loops/math/reference.ts";
import { ACCURACY, measure } from "../support/accuracy.js";
import {
  between,
  bitPatterns,
  bothSigns,
  everyPair,
  run,
  SMALLEST,
  SPECIAL_VALUES,
  worstError,
} from "../support/ulp.js";

const expectBelow = (ulps, { error, operands, actual, exact }) =>
  expect(error, `(${operands}) gave ${actual} for ${exact}`).toBeLessThanOrEqual(ulps);

const expectWithin = (ulps, f, reference, ...columns) => expectBelow(ulps, worstError(f, reference, columns));

test.runIf(process.env.ULP_SAMPLES)("prints the table of docs/reference/accuracy.md", { timeout: 0 }, () => {
  const lines = ACCURACY.map((row) => {
    const { error, operands } = measure(row, Number(process.env.ULP_SAMPLES));
    const at = operands.map((x) => Number(x.toPrecision(8))).join(", ");
    return `| \`${row.name}\` | ${error.toFixed(2)} | ${row.ulps} | ${at} | ${row.note ?? ""} |`;
  });
  console.log(lines.join("\n"));
});

describe("composed functions", () => {
  test.each(ACCURACY.filter(({ primitive }) => !primitive))("$name is within $ulps ulp", (row) =>
    expectBelow(row.ulps, measure(row, 6000)),
  );

  test("docs/reference/accuracy.md states every bound", () => {
    const rows = readFileSync(new URL("../../docs/reference/accuracy.md", import.meta.url), "utf8").matchAll(
      /^\| `(\S+)` +\|.*?\| +([\d.]+) +\|/gm,
    );
    expect([...rows].map(([, name, ulps]) => [name, Number(ulps)])).toEqual(
      ACCURACY.map(({ name, ulps }) => [name, ulps]),
    );
  });
});

test("sin gives the same bits in a loop over scalars as in vectors", () => {
  const x = np.array(Float32Array.from([...SPECIAL_VALUES, ...between(-2, 2), ...between(-1e5, 1e5)]));
  const [oneByOne, together] = jit((all) => [lax.map((one) => one.sin(), all), all.sin()])(x);
  const wanted = together.data();
  expect(oneByOne.data().findIndex((value, i) => !Object.is(value, wanted[i]))).toBe(-1);
});

describe("functions of one float32", () => {
  test.each(ACCURACY.filter(({ primitive }) => primitive))("$name is within $ulps ulp everywhere", (row) =>
    expectBelow(row.ulps, measure(row, 200_000)),
  );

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

  test.each([-4, -3, -2.5, -2, -1.5, -1, -0.5, 0, 0.5, 1.5, 2.5, 3, 3.5, 4, 5])(
    "is within 4 ulp for the constant %d",
    (y) => {
      // The bases whose powers lie around overflow and the subnormals.
      const edges = [128, -126, -149].flatMap((bits) =>
        Array.from({ length: 201 }, (_, i) => Math.fround(2 ** (bits / y) * (1 + (i - 100) * 2 ** -24))),
      );
      const bases = [...SPECIAL_VALUES, ...edges, ...bitPatterns().filter((_, i) => i % 8 === 0)];
      const byConstant = (x) => np.power(x, np.array(y));
      expectWithin(4, byConstant, (x) => reference(x, y), bases);
    },
  );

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
