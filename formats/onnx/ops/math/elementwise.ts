import { isInexact } from "../../../../compiler/ir/dtype.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np, special } from "../../../../library/namespaces.ts";
import { reshape } from "../../../../library/primitives/views.ts";
import { add, broadcasting, broadcastOperands, where } from "../../../imported/broadcasting.ts";
import { tryKnown } from "../../../imported/known.ts";
import { mean } from "../../../imported/reductions.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axisOf, choiceOf, ofOneType, scalar, unary } from "../operands.ts";

type Binary = (x: Tensor, y: Tensor) => Tensor;

/** Before opset 7, the second operand may line up with the axes of the first from `axis` on. */
function linedUp(node: OnnxNode, x: Tensor, y: Tensor): Tensor {
  if (node.opset >= 7 || !node.int("broadcast", 0) || !node.has("axis") || y.size === 1) return y;
  const after = x.ndim - axisOf(node, x.ndim) - y.ndim;
  if (after < 0) node.refuse(`An operand of rank ${y.ndim} does not fit one of rank ${x.ndim} from that axis on.`);
  return reshape(y, [...y.shape, ...Array(after).fill(1)]);
}

const binary =
  (f: Binary): OnnxOp =>
  (inputs, node) => {
    const [x, y] = ofOneType(node, inputs);
    return broadcasting(f)(x, linedUp(node, x, y));
  };

const combining =
  (f: Binary): OnnxOp =>
  (inputs, node) =>
    ofOneType(node, inputs).reduce(broadcasting(f));

/** Up to here, multiplying is faster than a power and as accurate. */
const MOST_FACTORS = 4;

/** The result is truncated, and exact for a whole exponent. */
function integerPower(x: Tensor, y: Tensor): Tensor {
  const exact = np.power(x, y.abs().astype(x.dtype));
  const whole = np.where(np.logicalOr(y.greaterEqual(0), x.abs().equal(1)), exact, 0);
  if (!isInexact(y.dtype)) return whole;
  return np.where(y.equal(y.floor()), whole, np.power(x.astype("float64"), y).astype(x.dtype));
}

function power(x: Tensor, y: Tensor): Tensor {
  const [known] = (y.size === 1 && y.ndim <= x.ndim && tryKnown(y)) || [];
  if (typeof known === "number" && Number.isInteger(known) && known >= 0 && known <= MOST_FACTORS) {
    return np.power(x, known);
  }
  if (!isInexact(x.dtype)) return integerPower(x, y);
  return np.power(x, y).astype(x.dtype);
}

const average: OnnxOp = (inputs, node) =>
  isInexact(ofOneType(node, inputs)[0].dtype)
    ? inputs.reduce(add).div(inputs.length)
    : mean(np.stack(np.broadcastArrays(...broadcastOperands(inputs))), { axis: [0], keepdims: false });

const clip: OnnxOp = ([x, low, high], node) => {
  const bound = (name: string, input?: Tensor) =>
    input ? scalar(input) : node.has(name) ? node.float(name) : undefined;
  const [min, max] = [bound("min", low), bound("max", high)];
  const raised = min === undefined ? x : np.maximum(x, min);
  return max === undefined ? raised : np.minimum(raised, max);
};

const isInf: OnnxOp = ([x], node) => {
  const [negative, positive] = [node.int("detect_negative", 1), node.int("detect_positive", 1)];
  if (negative) return positive ? np.isinf(x) : np.isneginf(x);
  return positive ? np.isposinf(x) : np.zeros(x.shape, { dtype: "bool" });
};

const bitCast: OnnxOp = ([x], node) => {
  const to = node.dtype("to");
  const bits = lax.bitcastConvertType(x.dtype === "bool" ? x.astype("uint8") : x, to === "bool" ? "uint8" : to);
  if (bits.ndim !== x.ndim) node.refuse(`${x.dtype} and ${to} do not have the same number of bits.`);
  return bits.astype(to);
};

export const ELEMENTWISE: OnnxOps = {
  Abs: unary(np.abs),
  Acos: unary(np.acos),
  Acosh: unary(np.acosh),
  Add: binary(np.add),
  And: binary(np.logicalAnd),
  Asin: unary(np.asin),
  Asinh: unary(np.asinh),
  Atan: unary(np.atan),
  Atanh: unary(np.atanh),
  BitCast: bitCast,
  BitShift: (inputs, node) =>
    binary(choiceOf(node, "direction", ["LEFT", "RIGHT"]) === "LEFT" ? np.leftShift : np.rightShift)(inputs, node),
  BitwiseAnd: binary(np.bitwiseAnd),
  BitwiseNot: unary(np.invert),
  BitwiseOr: binary(np.bitwiseOr),
  BitwiseXor: binary(np.bitwiseXor),
  Cast: ([x], node) => x.astype(node.dtype("to")),
  CastLike: ([x, like]) => x.astype(like.dtype),
  Ceil: unary(np.ceil),
  Clip: clip,
  Cos: unary(np.cos),
  Cosh: unary(np.cosh),
  Div: binary(lax.div),
  Equal: binary(np.equal),
  Erf: ([x]) => special.erf(x).astype(x.dtype),
  Exp: unary(np.exp),
  Floor: unary(np.floor),
  Greater: binary(np.greater),
  GreaterOrEqual: binary(np.greaterEqual),
  IsInf: isInf,
  IsNaN: unary(np.isnan),
  Less: binary(np.less),
  LessOrEqual: binary(np.lessEqual),
  Log: unary(np.log),
  Max: combining(np.maximum),
  Mean: average,
  Min: combining(np.minimum),
  Mod: (inputs, node) => binary(node.int("fmod", 0) ? lax.rem : np.remainder)(inputs, node),
  Mul: binary(np.multiply),
  Neg: unary(np.negative),
  Not: unary(np.logicalNot),
  Or: binary(np.logicalOr),
  Pow: ([x, y], node) => broadcasting(power)(x, linedUp(node, x, y)),
  Reciprocal: unary(np.reciprocal),
  Round: unary(np.round),
  Sign: unary(np.sign),
  Sin: unary(np.sin),
  Sinh: unary(np.sinh),
  Sqrt: unary(np.sqrt),
  Sub: binary(np.subtract),
  Sum: combining(np.add),
  Tan: unary(np.tan),
  Tanh: unary(np.tanh),
  Where: ([condition, ...choices], node) => {
    const [x, y] = ofOneType(node, choices);
    return where(condition, x, y);
  },
  Xor: binary(np.logicalXor),
};
