import { range } from "../../../ir/types.ts";
import type { ExprBuilder, ExprLike } from "../../../loops/builder.ts";
import type { Expr } from "../../../loops/expr.ts";
import { type ComplexParts, rootOfUnity } from "./reference.ts";

// Discrete Fourier transforms of a few values, as straight-line kernel code.

export type Complex = ComplexParts<Expr>;

const plus = (k: ExprBuilder, x: Complex, y: Complex): Complex => [k.add(x[0], y[0]), k.add(x[1], y[1])];
const minus = (k: ExprBuilder, x: Complex, y: Complex): Complex => [k.sub(x[0], y[0]), k.sub(x[1], y[1])];
const scaled = (k: ExprBuilder, [re, im]: Complex, factor: number): Complex => [k.mul(re, factor), k.mul(im, factor)];

export const times = (k: ExprBuilder, [re, im]: Complex, [cos, sin]: ComplexParts<ExprLike>): Complex => [
  k.sub(k.mul(re, cos), k.mul(im, sin)),
  k.add(k.mul(re, sin), k.mul(im, cos)),
];

/** `x - iy` and `x + iy`. */
const minusAndPlusI = (k: ExprBuilder, x: Complex, y: Complex): Complex[] => [
  [k.add(x[0], y[1]), k.sub(x[1], y[0])],
  [k.sub(x[0], y[1]), k.add(x[1], y[0])],
];

/** `x + wy` and `x - wy`, where `w = rootOfUnity(bin, length)` and `bin < length / 2`. */
function join(k: ExprBuilder, x: Complex, y: Complex, bin: number, length: number): Complex[] {
  const quarter = 4 * bin >= length;
  const rest = quarter ? bin - length / 4 : bin;
  let rotated = y;
  if (8 * rest === length) rotated = scaled(k, minusAndPlusI(k, y, y)[0], Math.SQRT1_2);
  else if (rest !== 0) rotated = times(k, y, rootOfUnity(rest, length));
  return quarter ? minusAndPlusI(k, x, rotated) : [plus(k, x, rotated), minus(k, x, rotated)];
}

function evenButterfly(k: ExprBuilder, values: readonly Complex[]): Complex[] {
  const half = (parity: number): Complex[] => values.filter((_, i) => i % 2 === parity);
  const even = butterfly(k, half(0));
  const odd = butterfly(k, half(1));
  const pairs = even.map((x, bin) => join(k, x, odd[bin], bin, values.length));
  return [...pairs.map(([low]) => low), ...pairs.map(([, high]) => high)];
}

/** Pairs each value and each bin with its mirror image, which needs only a quarter of the multiplications. */
function oddButterfly(k: ExprBuilder, values: readonly Complex[]): Complex[] {
  const { length } = values;
  const lower = range(1, (length + 1) / 2);
  const sums = lower.map((i) => plus(k, values[i], values[length - i]));
  const differences = lower.map((i) => minus(k, values[i], values[length - i]));
  const total = (terms: readonly Complex[]): Complex => terms.reduce((x, y) => plus(k, x, y));
  const pairs = lower.map((bin) => {
    const roots = lower.map((i) => rootOfUnity(i * bin, length));
    const cosines = total([values[0], ...sums.map((sum, i) => scaled(k, sum, roots[i][0]))]);
    return minusAndPlusI(k, cosines, total(differences.map((difference, i) => scaled(k, difference, -roots[i][1]))));
  });
  return [total([values[0], ...sums]), ...pairs.map(([low]) => low), ...pairs.map(([, high]) => high).reverse()];
}

/** The discrete Fourier transform of `values`. */
export const butterfly = (k: ExprBuilder, values: readonly Complex[]): Complex[] =>
  values.length % 2 === 0 ? evenButterfly(k, values) : oddButterfly(k, values);
