import { callStep } from "../program.js";
import { checkNumerics, DTYPES, debug, dequantize, lax, nn, np, random, special } from "../tracefuse.js";

/** The functions of `namespace` that `names` lists. */
export const functionsOf = (namespace, names) => names.split(/\s+/).map((name) => namespace[name]);

const EXACT = [
  ...functionsOf(
    np,
    "abs negative sign floor ceil trunc round rint square sqrt reciprocal isnan isfinite isinf signbit",
  ),
  ...functionsOf(np, "invert logicalNot nanToNum real imag conj"),
  ...functionsOf(nn, "relu relu6 hardTanh hardSigmoid leakyRelu softSign"),
  ...functionsOf(lax, "clz populationCount stopGradient"),
];

const SMOOTH = [
  ...functionsOf(np, "exp expm1 log log1p sin cos tanh"),
  ...functionsOf(nn, "sigmoid gelu silu softplus"),
  ...functionsOf(special, "erf erfc erfinv"),
  lax.rsqrt,
];

const FORMULAS = [
  ...functionsOf(np, "exp2 log2 log10 cbrt tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh sinc angle"),
  ...functionsOf(nn, "elu celu selu mish logSigmoid log1mexp squareplus hardSilu sparsePlus"),
  ...functionsOf(special, "gammaln digamma logit ndtr ndtri logNdtr"),
];

const BINARY = [
  ...functionsOf(np, "power floorDivide remainder fmod fmax fmin copysign heaviside hypot arctan2 logaddexp isclose"),
  ...functionsOf(np, "logicalAnd logicalOr logicalXor"),
  ...functionsOf(lax, "div rem complex"),
  ...functionsOf(special, "xlogy betaln"),
];

const COMPARISONS = functionsOf(np, "equal notEqual less lessEqual greater greaterEqual");
const BITWISE = [
  ...functionsOf(np, "bitwiseAnd bitwiseOr bitwiseXor"),
  ...functionsOf(lax, "shiftLeft shiftRightLogical shiftRightArithmetic"),
];

const LITERALS = [0, 1, -1, 2, 3, 4, 7, 8, -2, 31, 32, 0.5, -0, 0.1, Infinity];

const binaryOperands = (s, a) => s.shuffled([a, s.chance(0.3) ? s.pick(LITERALS) : s.broadcastOperand(a)]);

/** `x` in another dtype. A complex value loses its imaginary part. */
export const cast = (x, dtype) => (x.dtype === "complex64" && dtype !== x.dtype ? np.real(x) : x).astype(dtype);

export const ELEMENTWISE = {
  arithmetic: (s, a) =>
    callStep(
      s.pick(functionsOf(np, "add add subtract multiply multiply divide minimum maximum")),
      ...binaryOperands(s, a),
    ),
  unary: (s, a) => callStep(s.pick(EXACT), a),
  smooth: (s, a) => callStep(s.pick(SMOOTH), a),
  formula: (s, a) => callStep(s.pick(FORMULAS), a),
  binary: (s, a) => callStep(s.pick(BINARY), ...binaryOperands(s, a)),
  compare: (s, a) => callStep(s.pick(COMPARISONS), ...binaryOperands(s, a)),
  integerPow: (s, a) => callStep(lax.integerPow, a, s.between(-2, 5)),
  clip: (s, a) => callStep(np.clip, a, s.broadcastOperand(a), s.flip() ? s.pick(LITERALS) : s.broadcastOperand(a)),
  bitwise(s, a) {
    const f = s.pick(BITWISE);
    const dtype = a.dtype.includes("int") ? a.dtype : "int32";
    return callStep((x, y) => f(cast(x, dtype), y), a, s.flip() ? s.pick(LITERALS) : s.broadcastOperand(a, dtype));
  },
  select(s, a) {
    const compare = s.pick(COMPARISONS);
    if (s.flip()) return callStep(np.where, s.broadcastOperand(a, "bool"), ...binaryOperands(s, a));
    return callStep((x, y, z) => np.where(compare(x, y), x, z), a, s.broadcastOperand(a), s.broadcastOperand(a));
  },
  convert(s, a) {
    const dtype = s.dtype();
    return callStep((x) => cast(x, dtype), a);
  },
  bitcast(s, a) {
    const alike = Object.keys(DTYPES).filter((dtype) => DTYPES[dtype].bits === DTYPES[a.dtype].bits);
    const dtype = s.flip() ? s.pick(alike) : s.dtype();
    return callStep((x) => lax.bitcastConvertType(x, dtype), a);
  },
  dequantize(s, a) {
    const dtype = s.pick(["int8", "uint8", "int16", "uint16"]);
    const inHalves = (x) => dequantize(cast(x, "uint8"), "uint4");
    if (a.shape.length > 0 && s.chance(0.3)) return callStep(inHalves, a);
    const decode = (x, zero, scale) => dequantize(cast(x, dtype), "integer", zero, scale);
    return callStep(decode, a, s.broadcastOperand(a, dtype), s.broadcastOperand(a, "float32"));
  },
  iota(s, a) {
    const axis = s.axis(a);
    const along = (x) => lax.broadcastInDim(lax.iota("int32", x.shape[axis]), x.shape, [axis]);
    return callStep(
      s.flip() ? (x) => x.add(cast(along(x), x.dtype)) : (x) => np.where(along(x).less(2), x, x.shape[axis]),
      a,
    );
  },
  random(s, a) {
    const sample = s.pick(functionsOf(random, "bits uniform normal bernoulli"));
    return callStep((x, seed) => sample(random.key(seed), { shape: x.shape }), a, s.operand("uint32", []));
  },
  effect(s, a) {
    s.require(s.chance(0.5));
    const check = (x) => checkNumerics(x, "not finite");
    const assert = (x) => np.where(debug.assert(x.notEqual(17), "17"), x, x);
    return callStep(s.pick([check, assert, (x) => debug.print("x", x), (x) => debug.printGradient("dx", x)]), a);
  },
};

/** Elementwise steps whose results are finite for any small operands. Only `finiteTheme` uses them. */
export const WELL_BEHAVED = {
  ring(s, a) {
    const f = s.pick(functionsOf(np, "add subtract multiply maximum"));
    return callStep(f, ...s.shuffled([a, s.chance(0.2) ? s.between(-1, 2) : s.broadcastOperand(a, a.dtype)]));
  },
  activation: (s, a) => callStep(s.pick([nn.relu, nn.gelu, nn.sigmoid, np.tanh, np.sin, np.cos]), a),
  integers(s, a) {
    const dtype = s.pick(["int32", "int64", "int8", "uint8", "int16", "uint16"]);
    const f = s.pick(functionsOf(np, "add multiply floorDivide remainder bitwiseXor minimum"));
    const integer = (x) => cast(x, "int32").astype(dtype);
    return callStep((x, y) => np.remainder(f(integer(x), integer(y)), 7).astype("float32"), a, s.broadcastOperand(a));
  },
  logic(s, a) {
    const f = s.pick(functionsOf(np, "logicalAnd logicalOr equal"));
    return callStep(
      (x, y) => f(x.less(1), np.logicalNot(y.greaterEqual(0))).astype("float32"),
      a,
      s.broadcastOperand(a),
    );
  },
};
