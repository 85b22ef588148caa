import { checkNumerics, DTYPES, debug, dequantize, lax, nn, np, random, special } from "../compiler.js";
import { use } from "../program.js";

/** The functions of `namespace` that `names` lists. */
export const listed = (namespace, names) => names.split(/\s+/).map((name) => namespace[name]);

const EXACT = [
  ...listed(np, "abs negative sign floor ceil trunc round rint square sqrt reciprocal isnan isfinite isinf signbit"),
  ...listed(np, "invert logicalNot nanToNum real imag conj"),
  ...listed(nn, "relu relu6 hardTanh hardSigmoid leakyRelu softSign"),
  ...listed(lax, "clz populationCount stopGradient"),
];

const SMOOTH = [
  ...listed(np, "exp expm1 log log1p sin cos tanh"),
  ...listed(nn, "sigmoid gelu silu softplus"),
  ...listed(special, "erf erfc erfinv"),
  lax.rsqrt,
];

const FORMULAS = [
  ...listed(np, "exp2 log2 log10 cbrt tan arcsin arccos arctan sinh cosh arcsinh arccosh arctanh sinc angle"),
  ...listed(nn, "elu celu selu mish logSigmoid log1mexp squareplus hardSilu sparsePlus"),
  ...listed(special, "gammaln digamma logit ndtr ndtri logNdtr"),
];

const BINARY = [
  ...listed(np, "power floorDivide remainder fmod fmax fmin copysign heaviside hypot arctan2 logaddexp isclose"),
  ...listed(np, "logicalAnd logicalOr logicalXor"),
  ...listed(lax, "div rem complex"),
  ...listed(special, "xlogy betaln"),
];

const COMPARISONS = listed(np, "equal notEqual less lessEqual greater greaterEqual");
const BITWISE = [
  ...listed(np, "bitwiseAnd bitwiseOr bitwiseXor"),
  ...listed(lax, "shiftLeft shiftRightLogical shiftRightArithmetic"),
];

const LITERALS = [0, 1, -1, 2, 3, 4, 7, 8, -2, 31, 32, 0.5, -0, 0.1, Infinity];

const either = (s, a) => s.shuffled([a, s.chance(0.3) ? s.pick(LITERALS) : s.mate(a)]);

/** `x` in another dtype. A complex value loses its imaginary part. */
export const cast = (x, dtype) => (x.dtype === "complex64" && dtype !== x.dtype ? np.real(x) : x).astype(dtype);

export const ELEMENTWISE = {
  arithmetic: (s, a) =>
    use(s.pick(listed(np, "add add subtract multiply multiply divide minimum maximum")), ...either(s, a)),
  unary: (s, a) => use(s.pick(EXACT), a),
  smooth: (s, a) => use(s.pick(SMOOTH), a),
  formula: (s, a) => use(s.pick(FORMULAS), a),
  binary: (s, a) => use(s.pick(BINARY), ...either(s, a)),
  compare: (s, a) => use(s.pick(COMPARISONS), ...either(s, a)),
  integerPow: (s, a) => use(lax.integerPow, a, s.between(-2, 5)),
  clip: (s, a) => use(np.clip, a, s.mate(a), s.flip() ? s.pick(LITERALS) : s.mate(a)),
  bitwise(s, a) {
    const f = s.pick(BITWISE);
    const dtype = a.dtype.includes("int") ? a.dtype : "int32";
    return use((x, y) => f(cast(x, dtype), y), a, s.flip() ? s.pick(LITERALS) : s.mate(a, dtype));
  },
  select(s, a) {
    const compare = s.pick(COMPARISONS);
    if (s.flip()) return use(np.where, s.mate(a, "bool"), ...either(s, a));
    return use((x, y, z) => np.where(compare(x, y), x, z), a, s.mate(a), s.mate(a));
  },
  convert(s, a) {
    const dtype = s.dtype();
    return use((x) => cast(x, dtype), a);
  },
  bitcast(s, a) {
    const alike = Object.keys(DTYPES).filter((dtype) => DTYPES[dtype].bits === DTYPES[a.dtype].bits);
    const dtype = s.flip() ? s.pick(alike) : s.dtype();
    return use((x) => lax.bitcastConvertType(x, dtype), a);
  },
  dequantize(s, a) {
    const dtype = s.pick(["int8", "uint8", "int16", "uint16"]);
    const inHalves = (x) => dequantize(cast(x, "uint8"), "uint4");
    if (a.shape.length > 0 && s.chance(0.3)) return use(inHalves, a);
    const decode = (x, zero, scale) => dequantize(cast(x, dtype), "integer", zero, scale);
    return use(decode, a, s.mate(a, dtype), s.mate(a, "float32"));
  },
  iota(s, a) {
    const axis = s.axis(a);
    const along = (x) => lax.broadcastInDim(lax.iota("int32", x.shape[axis]), x.shape, [axis]);
    return use(
      s.flip() ? (x) => x.add(cast(along(x), x.dtype)) : (x) => np.where(along(x).less(2), x, x.shape[axis]),
      a,
    );
  },
  random(s, a) {
    const sample = s.pick(listed(random, "bits uniform normal bernoulli"));
    return use((x, seed) => sample(random.key(seed), { shape: x.shape }), a, s.operand("uint32", []));
  },
  effect(s, a) {
    s.require(s.chance(0.5));
    const check = (x) => checkNumerics(x, "not finite");
    const assert = (x) => np.where(debug.assert(x.notEqual(17), "17"), x, x);
    return use(s.pick([check, assert, (x) => debug.print("x", x), (x) => debug.printGradient("dx", x)]), a);
  },
};
