import { lax, nn, np, special } from "tracefuse";
import { erf, erfc, erfinv } from "../../compiler/loops/math/reference.ts";
import * as exact from "./float64-functions.js";
import { between, bitPatterns, everyPair, SPECIAL_VALUES, worstError } from "./ulp.js";

const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const softplus = (x) => Math.max(x, 0) + Math.log1p(Math.exp(-Math.abs(x)));
const elu = (x) => (x > 0 ? x : Math.expm1(x));
const clip = (x, low, high) => Math.min(Math.max(x, low), high);
const times = (log) => (x, y) => (x === 0 && !Number.isNaN(y) ? 0 : x * log(y));
const logaddexp = (x, y) => (x === y ? x + Math.LN2 : Math.max(x, y) + Math.log1p(Math.exp(-Math.abs(x - y))));

const primitive = { primitive: true };
const anyZero = { floor: () => 2 ** -126, note: "the sign of a zero is not checked" };
const belowOne = (where, note) => ({
  floor: (...x) => (where(...x) ? 1 : 0),
  note: `${note}, results below 1 count as 1`,
});
const underflowing = (floor) => ({ floor: () => 2 ** floor, note: `results below 2^${floor} count as that` });

/** Each function, the most ulp that it may be off by, and its value in float64. */
export const ACCURACY = [
  ["np.exp", 1.5, Math.exp, primitive],
  ["np.expm1", 2, Math.expm1, primitive],
  ["np.log", 1.5, Math.log, primitive],
  ["np.log1p", 2, Math.log1p, primitive],
  ["np.sin", 1.5, Math.sin, primitive],
  ["np.cos", 1.5, Math.cos, primitive],
  ["np.tanh", 4, Math.tanh, primitive],
  ["nn.sigmoid", 4, sigmoid, primitive],
  ["special.erf", 4, erf, primitive],
  ["special.erfc", 4, erfc, primitive],
  ["special.erfinv", 4, erfinv, primitive],
  ["np.sqrt", 0.5, Math.sqrt],
  ["np.reciprocal", 0.5, (x) => 1 / x],
  ["lax.rsqrt", 1.5, (x) => 1 / Math.sqrt(x)],
  ["np.cbrt", 1, Math.cbrt],
  ["np.exp2", 1, (x) => 2 ** x],
  ["np.log2", 2.5, Math.log2],
  ["np.log10", 2.5, Math.log10],
  ["np.tan", 4, Math.tan],
  ["np.arcsin", 4, Math.asin],
  ["np.arccos", 4, Math.acos],
  ["np.arctan", 2.5, Math.atan],
  ["np.arctan2", 3.5, Math.atan2],
  ["np.hypot", 1.5, Math.hypot],
  ["np.sinh", 3, Math.sinh],
  ["np.cosh", 3, Math.cosh],
  ["np.arcsinh", 3, Math.asinh],
  ["np.arccosh", 3, Math.acosh],
  ["np.arctanh", 3, Math.atanh],
  ["np.sinc", 4, (x) => (x === 0 ? 1 : exact.sinPi(x) / (Math.PI * x)), anyZero],
  ["np.deg2rad", 1, (x) => (x * Math.PI) / 180],
  ["np.rad2deg", 1.5, (x) => (x * 180) / Math.PI],
  ["np.logaddexp", 2, logaddexp, belowOne(() => true, "where terms can cancel")],
  ["special.logit", 4, (p) => Math.log(p / (1 - p))],
  ["special.ndtr", 5, exact.ndtr],
  ["special.logNdtr", 5, exact.logNdtr],
  ["special.ndtri", 5, exact.ndtri, anyZero],
  ["special.gammaln", 10, exact.gammaln, belowOne((x) => x < 0, "for negative x")],
  ["special.digamma", 24, exact.digamma, belowOne((x) => x < 0, "for negative x")],
  [
    "special.betaln",
    32,
    exact.betaln,
    { ...belowOne(() => true, "for arguments from 1e-30 to 1e30"), domain: (x) => clip(Math.abs(x) || 1, 1e-30, 1e30) },
  ],
  ["special.xlogy", 2.5, times(Math.log)],
  ["special.xlog1py", 3, times(Math.log1p)],
  ["nn.softplus", 3, softplus],
  ["nn.logSigmoid", 3, (x) => -softplus(-x)],
  ["nn.log1mexp", 3, (x) => (x < 1 ? Math.log(-Math.expm1(-x)) : Math.log1p(-Math.exp(-x)))],
  ["nn.elu", 2, elu],
  ["nn.celu", 2, elu, anyZero],
  ["nn.selu", 3, (x) => 1.0507009873554805 * (x > 0 ? 1 : 1.6732632423543772) * elu(x)],
  ["nn.silu", 5, (x) => x * sigmoid(x), underflowing(-119)],
  ["nn.mish", 6, (x) => x * Math.tanh(softplus(x)), underflowing(-119)],
  [
    "nn.gelu",
    4,
    (x) => x * sigmoid(Math.sqrt(8 / Math.PI) * (x + 0.044715 * x ** 3)),
    belowOne((x) => x < -1, "below -1"),
  ],
  ["nn.softSign", 1.5, (x) => x / (1 + Math.abs(x))],
  ["nn.squareplus", 4, (x) => (x < 0 ? 2 / (Math.hypot(x, 2) - x) : (x + Math.hypot(x, 2)) / 2)],
  ["nn.leakyRelu", 1, (x) => (x >= 0 ? x : 0.01 * x)],
  ["nn.hardSigmoid", 1.5, (x) => clip(x + 3, 0, 6) / 6],
  ["nn.hardSilu", 2.5, (x) => (x * clip(x + 3, 0, 6)) / 6],
  ["nn.sparsePlus", 2.5, (x) => (x <= -1 ? 0 : x >= 1 ? x : (x + 1) ** 2 / 4)],
  ["nn.sparseSigmoid", 0.5, (x) => clip(x + 1, 0, 2) / 2],
].map(([name, ulps, reference, rest]) => ({ name, ulps, reference, ...rest }));

/** The worst error of a row of `ACCURACY`, over `samples` bit patterns and three quarters as many moderate values. */
export function measure({ name, reference, floor, domain = (x) => x }, samples) {
  const [namespace, member] = name.split(".");
  const sweep = (specials, bitStep, step) =>
    Float32Array.from(
      [specials, bitPatterns(bitStep, samples), ...[1, 11, 110].map((end) => between(-end, end, step, samples / 4))]
        .flatMap((part) => Array.from(part))
        .map(domain),
    );
  const [first, second] = reference.length === 2 ? everyPair(SPECIAL_VALUES) : [SPECIAL_VALUES];
  const columns = [sweep(first), ...(second ? [sweep(second, 0x6a09e667, Math.PI)] : [])];
  const f = { lax, nn, np, special }[namespace][member];
  return worstError((...operands) => f(...operands), reference, columns, floor);
}
