import type { ByKind } from "../../../../compiler/ir/kinds.ts";
import type { Hlo, HloBuilder } from "../builder.ts";
import { infoOf } from "../syntax.ts";
import { type Rule, type Rules, rule } from "./rule.ts";

/** StableHLO does not broadcast operands by itself. */
export const pointwise =
  <A>(write: Rule<A>): Rule<A> =>
  (b, inputs, context) => {
    const operands = inputs.map((x) => b.broadcast(x, context.output.shape));
    return write(b, operands, context);
  };

/** The primitives that are one op of StableHLO, or of its companion dialect CHLO. */
const DIRECT: ByKind<string> = {
  neg: "negate",
  floor: "floor",
  ceil: "ceil",
  round: "round_nearest_even",
  add: "add",
  sub: "subtract",
  mul: "multiply",
  div: "divide",
  rem: "remainder",
  sqrt: "sqrt",
  exp: "exponential",
  expm1: "exponential_minus_one",
  log: "log",
  log1p: "log_plus_one",
  sin: "sine",
  cos: "cosine",
  tanh: "tanh",
  erf: "chlo.erf",
  erfc: "chlo.erfc",
  and: "and",
  or: "or",
  xor: "xor",
  not: "not",
  shift_left: "shift_left",
  shift_right_logical: "shift_right_logical",
  shift_right_arithmetic: "shift_right_arithmetic",
  select: "select",
  complex: "complex",
  real: "real",
  imag: "imag",
  is_finite: "is_finite",
  bitcast: "bitcast_convert",
};

/** The primitives that XLA expands to several ops. Each of those would round a 16-bit float, so they run in float32. */
const COMPOUND: ByKind<string> = { rsqrt: "rsqrt", logistic: "logistic", erfinv: "chlo.erf_inv" };

const isUnsigned = (x: Hlo): boolean => infoOf(x.dtype).kind === "unsigned";

/** Exponentiation by squaring, since XLA reads only the low bits of an exponent. A negative power is 0 unless `x` is ±1. */
function integerPower(b: HloBuilder, x: Hlo, y: Hlo): Hlo {
  let power = b.full(x, 1);
  let square = x;
  for (let bit = 0; bit < infoOf(x.dtype).bits; bit++) {
    const isSet = b.compare("NE", b.map("and", b.map("shift_right_logical", y, bit), 1), 0);
    power = b.select(isSet, b.map("multiply", power, square), power);
    square = b.map("multiply", square, square);
  }
  if (isUnsigned(x)) return power;
  return b.select(b.map("or", b.compare("GE", y, 0), b.compare("EQ", b.map("abs", x), 1)), power, 0);
}

/** Propagates NaN explicitly, because on a CPU XLA may fuse a minimum or maximum into a library call that skips NaN. */
const extreme = (name: string) =>
  pointwise((b, [x, y]) => {
    const result = b.map(name, x, y);
    if (infoOf(x.dtype).kind !== "float") return result;
    return b.select(b.map("and", b.compare("EQ", x, x), b.compare("EQ", y, y)), result, NaN);
  });

const comparison = (direction: Parameters<HloBuilder["compare"]>[0]) =>
  pointwise((b, [x, y]) => b.compare(direction, x, y));

export const ELEMENTWISE: Rules = {
  ...Object.fromEntries([
    ...Object.entries(DIRECT).map(([kind, name]) => [kind, pointwise((b, xs, { output }) => b.op(name, xs, output))]),
    ...Object.entries(COMPOUND).map(([kind, name]) => [kind, rule((b, xs) => b.widened(xs, (x) => b.map(name, x)))]),
  ]),
  eq: comparison("EQ"),
  ne: comparison("NE"),
  lt: comparison("LT"),
  le: comparison("LE"),
  gt: comparison("GT"),
  ge: comparison("GE"),
  abs: rule((b, [x]) => (isUnsigned(x) ? x : b.map("abs", x))),
  sign: rule((b, [x]) => (isUnsigned(x) ? b.map("minimum", x, 1) : b.map("sign", x))),
  min: extreme("minimum"),
  max: extreme("maximum"),
  trunc: rule((b, [x]) => b.select(b.compare("LT", x, 0), b.map("ceil", x), b.map("floor", x))),
  pow: pointwise((b, [x, y]) => (infoOf(x.dtype).kind === "float" ? b.map("power", x, y) : integerPower(b, x, y))),
  is_nan: rule((b, [x]) => b.compare("NE", x, x)),
  convert: rule((b, [x], { output }) => b.convert(x, output.dtype)),
};
