import { isHalf, isInexact } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { lax, nn, np, special, tf } from "../../../library/namespaces.ts";
import { broadcasting, where } from "../../imported/broadcasting.ts";
import type { TfOp, TfOps } from "./node.ts";

const unary =
  (f: (x: Tensor) => Tensor): TfOp =>
  ([x]) =>
    f(x);
const binary =
  (f: (x: Tensor, y: Tensor) => Tensor): TfOp =>
  ([x, y]) =>
    broadcasting(f)(x, y);

/** `f(x, y)`, but 0 where `y` is 0, with no NaN in the derivative there. */
const unlessZero = (f: (x: Tensor, y: Tensor) => Tensor): TfOp =>
  binary((x, y) => {
    const zero = y.equal(0);
    return np.where(zero, 0, f(x, np.where(zero, 1, y)));
  });

/** Unlike `SelectV2`, it lines a vector of conditions up with the first axis. */
const select: TfOp = ([condition, x, y]) =>
  np.where(condition.reshape([...condition.shape, ...x.shape.slice(condition.ndim).map(() => 1)]), x, y);

const convert: TfOp = ([x], node) => {
  const from = node.dtype("SrcT", x.dtype);
  const to = node.dtype("DstT");
  const dropsBits = isInexact(from) && isInexact(to) && (from === "float64" || isHalf(to)) && from !== to;
  if (dropsBits && node.bool("Truncate", false)) fail("unsupported", "A cast that truncates floats is not supported.");
  return x.astype(to);
};

export const ELEMENTWISE: TfOps = {
  Abs: unary(np.abs),
  Acos: unary(np.acos),
  Acosh: unary(np.acosh),
  Add: binary(np.add),
  AddN: (terms) => terms.reduce((sum, term) => sum.add(term)),
  AddV2: binary(np.add),
  Asin: unary(np.asin),
  Asinh: unary(np.asinh),
  Atan: unary(np.atan),
  Atan2: binary(np.atan2),
  Atanh: unary(np.atanh),
  BitwiseAnd: binary(np.bitwiseAnd),
  BitwiseOr: binary(np.bitwiseOr),
  BitwiseXor: binary(np.bitwiseXor),
  Cast: convert,
  Ceil: unary(np.ceil),
  ClipByValue: ([x, low, high]) => np.maximum(np.minimum(x, high), low),
  Complex: binary(lax.complex),
  ComplexAbs: unary(np.abs),
  Conj: unary(np.conj),
  Cos: unary(np.cos),
  Cosh: unary(np.cosh),
  Digamma: unary(special.digamma),
  Div: binary(lax.div),
  DivNoNan: unlessZero(np.divide),
  Elu: unary(nn.elu),
  Equal: binary(np.equal),
  Erf: unary(special.erf),
  Erfc: unary(special.erfc),
  Erfinv: unary(special.erfinv),
  Exp: unary(np.exp),
  Expm1: unary(np.expm1),
  Floor: unary(np.floor),
  // For floats this is the floor of the rounded quotient: 1 / 0.1 gives 10, where NumPy gives 9.
  FloorDiv: binary((x, y) => (isInexact(x.dtype) ? x.div(y).floor() : np.floorDivide(x, y))),
  FloorMod: binary(np.remainder),
  Greater: binary(np.greater),
  GreaterEqual: binary(np.greaterEqual),
  Imag: unary(np.imag),
  Inv: unary(np.reciprocal),
  Invert: unary(np.invert),
  IsFinite: unary(np.isfinite),
  IsInf: unary(np.isinf),
  IsNan: unary(np.isnan),
  LeakyRelu: ([x], node) => np.where(x.greater(0), x, x.mul(node.float("alpha", 0.2))),
  LeftShift: binary((x, y) => lax.shiftLeft(x, shiftCount(y))),
  Less: binary(np.less),
  LessEqual: binary(np.lessEqual),
  Lgamma: unary(special.gammaln),
  Log: unary(np.log),
  Log1p: unary(np.log1p),
  LogicalAnd: binary(np.logicalAnd),
  LogicalNot: unary(np.logicalNot),
  LogicalOr: binary(np.logicalOr),
  Maximum: binary(np.maximum),
  Minimum: binary(np.minimum),
  Mod: binary(lax.rem),
  Mul: binary(np.multiply),
  MulNoNan: unlessZero(np.multiply),
  Neg: unary(np.negative),
  NotEqual: binary(np.notEqual),
  Pow: binary(np.power),
  Real: unary(np.real),
  RealDiv: binary(lax.div),
  Reciprocal: unary(np.reciprocal),
  Relu: unary(nn.relu),
  ReluGrad: binary(tf.ReluGrad),
  Relu6: unary(nn.relu6),
  RightShift: binary((x, y) => np.rightShift(x, shiftCount(y))),
  Rint: unary(np.round),
  Round: unary(np.round),
  Rsqrt: unary(lax.rsqrt),
  Select: select,
  SelectV2: ([condition, x, y]) => where(condition, x, y),
  Selu: unary(nn.selu),
  Sigmoid: unary(nn.sigmoid),
  Sign: unary(np.sign),
  Sin: unary(np.sin),
  Sinh: unary(np.sinh),
  Softplus: unary(nn.softplus),
  Softsign: unary(nn.softSign),
  Sqrt: unary(np.sqrt),
  Square: unary(np.square),
  SquaredDifference: binary((x, y) => (x.dtype === "complex64" ? x.sub(y).mul(np.conj(x.sub(y))) : x.sub(y).square())),
  Sub: binary(np.subtract),
  Tan: unary(np.tan),
  Tanh: unary(np.tanh),
  TruncateDiv: binary((x, y) => (isInexact(x.dtype) ? np.trunc(x.div(y)) : lax.div(x, y))),
  TruncateMod: binary(lax.rem),
  Xlog1py: binary(special.xlog1py),
  Xlogy: binary(special.xlogy),
};

/** TensorFlow clamps the count of a shift to the bits that the dtype has. */
function shiftCount(count: Tensor): Tensor {
  return np.clip(count, 0, Number(count.dtype.replace(/\D/g, "")) - 1);
}
