import { ERF, ERFC, ERFINV_CENTRE, ERFINV_FLANK, ERFINV_TAIL } from "../../../../compiler/loops/math/double/fits.ts";
import type { OnnxBuilder } from "../builder.ts";
import type { Wire } from "../wires.ts";
import { type Rule, type Rules, same, withNarrowing } from "./rule.ts";

type Expansion = (b: OnnxBuilder, x: Wire) => Wire;

/** From here on, erfc rounds to 0. */
const ERFC_HIGHEST = 28;

const polynomial = (b: OnnxBuilder, x: Wire, coefficients: readonly number[]): Wire =>
  coefficients.map((c) => b.scalar(c, x.dtype)).reduceRight((sum, c) => b.add(b.mul(sum, x), c));

const isBelow = (b: OnnxBuilder, x: Wire, size: number): Wire => b.lt(b.op("Abs", [x]), size);

const erfNearZero: Expansion = (b, x) => b.add(x, b.mul(x, polynomial(b, b.mul(x, x), ERF)));

/** `erfc(|x|)` for |x| ≥ ½. The square of a float32 is exact in float64, so the exponential magnifies no error. */
const tail: Expansion = (b, x) => {
  const size = b.op("Min", [b.op("Abs", [x]), ERFC_HIGHEST]);
  const high = b.div(b.op("Floor", [b.mul(size, 2 ** 19)]), 2 ** 19);
  const coarse = b.mul(b.op("Neg", [high]), high);
  const fine = b.mul(b.sub(high, size), b.add(high, size));
  const fit = polynomial(b, b.div(b.sub(size, 4), b.add(size, 4)), ERFC);
  return b.mul(b.op("Exp", [coarse]), b.div(b.mul(b.op("Exp", [fine]), fit), b.add(size, 0.5)));
};

const erf: Expansion = (b, x) =>
  b.where(isBelow(b, x, 1), erfNearZero(b, x), b.mul(b.op("Sign", [x]), b.sub(1, tail(b, x))));

const erfc: Expansion = (b, x) => {
  const far = tail(b, x);
  return b.where(isBelow(b, x, 0.5), b.sub(1, erfNearZero(b, x)), b.where(b.lt(x, 0), b.sub(2, far), far));
};

const erfinv: Expansion = (b, x) => {
  const w = b.op("Neg", [b.op("Log", [b.mul(b.sub(1, x), b.add(1, x))])]);
  const root = b.op("Sqrt", [w]);
  const outer = b.where(b.lt(7, root), root, polynomial(b, b.sub(root, 4.75), ERFINV_TAIL));
  const far = b.where(b.lt(root, 3.5), polynomial(b, b.sub(root, 2.75), ERFINV_FLANK), outer);
  return b.mul(x, b.where(b.lt(4, w), far, polynomial(b, b.sub(w, 2), ERFINV_CENTRE)));
};

/** ONNX Runtime has a float64 Sin but no Cos. Unlike `sin(x + π/2)`, this formula is accurate near the zeros. */
const cos: Expansion = (b, x) => {
  const sine = b.op("Sin", [x]);
  const half = b.op("Sin", [b.mul(x, 0.5)]);
  const rough = b.sub(1, b.mul(b.mul(half, half), 2));
  const exact = b.div(b.op("Sin", [b.mul(x, 2)]), b.mul(sine, 2));
  return b.where(b.op("And", [isBelow(b, rough, 0.5), isBelow(b, x, Number.MAX_VALUE / 2)]), exact, rough);
};

/** On some processors, ONNX Runtime's Erf returns 1 for NaN. */
const singleErf: Expansion = (b, x) => b.where(b.op("IsNaN", [x]), x, b.op("Erf", [x]));

/** Evaluates `formula` in float64. If `single` is given, float32 uses that instead. */
const inDouble =
  (formula: Expansion, single?: Expansion): Rule =>
  (b, [x]) =>
    single && x.dtype === "float32" ? single(b, x) : b.cast(formula(b, b.cast(x, "float64")), x.dtype);

// Near 0, expm1 and log1p use Kahan's trick, which corrects for the rounding error in `u`.
export const TRANSCENDENTAL: Rules = withNarrowing({
  sqrt: same("Sqrt"),
  rsqrt: (b, [x]) => b.div(1, b.op("Sqrt", [x])),
  exp: same("Exp"),
  expm1: (b, [x]) => {
    const u = b.op("Exp", [x]);
    const plain = b.sub(u, 1);
    return b.where(isBelow(b, x, 1), b.where(b.eq(u, 1), x, b.mul(plain, b.div(x, b.op("Log", [u])))), plain);
  },
  log: same("Log"),
  log1p: (b, [x]) => {
    const u = b.add(x, 1);
    const plain = b.op("Log", [u]);
    return b.where(isBelow(b, x, 1), b.where(b.eq(u, 1), x, b.mul(plain, b.div(x, b.sub(u, 1)))), plain);
  },
  sin: same("Sin"),
  cos: inDouble(cos, (b, x) => b.op("Cos", [x])),
  tanh: same("Tanh"),
  // ONNX Runtime's Sigmoid gives 0 from about -18 down, and the logarithm of that is infinite.
  logistic: (b, [x]) => b.div(1, b.add(b.op("Exp", [b.op("Neg", [x])]), 1)),
  erf: inDouble(erf, singleErf),
  erfc: inDouble(erfc),
  erfinv: inDouble(erfinv),
});
