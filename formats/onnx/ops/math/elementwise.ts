import { DTYPE_NAMES, isFloat, isInexact } from "../../../../compiler/ir/dtype.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np, special } from "../../../../library/namespaces.ts";
import { reshape } from "../../../../library/primitives/views.ts";
import { add, broadcasting, broadcastOperands, where } from "../../../imported/broadcasting.ts";
import { tryKnown } from "../../../imported/known.ts";
import { mean } from "../../../imported/reductions.ts";
import { TensorProto_DataType as DataType } from "../../../schemas/onnx/onnx_pb.ts";
import { ONNX_TYPES } from "../../dtypes.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axisOf, checkSameDType, choiceOf, scalar, unary } from "../operands.ts";
import { widenPacked } from "../quantized/blocks.ts";

type Binary = (x: Tensor, y: Tensor) => Tensor;

/** Broadcasting before opset 7: the axes of `y` line up with those of `x` from the attribute `axis` on. */
function alignLegacyBroadcast(node: OnnxNode, x: Tensor, y: Tensor): Tensor {
  if (node.opset >= 7 || !node.int("broadcast", 0) || !node.has("axis") || y.size === 1) return y;
  const after = x.ndim - axisOf(node, x.ndim) - y.ndim;
  if (after < 0) {
    fail("shape-mismatch", `An operand of rank ${y.ndim} does not fit one of rank ${x.ndim} from that axis on.`);
  }
  return reshape(y, [...y.shape, ...Array(after).fill(1)]);
}

const binary =
  (f: Binary): OnnxOp =>
  (inputs, node) => {
    const [x, y] = checkSameDType(node, inputs);
    return broadcasting(f)(x, alignLegacyBroadcast(node, x, y));
  };

const variadic =
  (f: Binary): OnnxOp =>
  (inputs, node) =>
    checkSameDType(node, inputs).reduce(broadcasting(f));

/** Up to this exponent, repeated multiplication is faster than `pow` and as accurate. */
const MAX_MULTIPLIED_EXPONENT = 4;

/** A power of integers. The result is truncated, and is exact if the exponent is a whole number. */
function integerPower(x: Tensor, y: Tensor): Tensor {
  const exact = np.power(x, y.abs().astype(x.dtype));
  const whole = np.where(np.logicalOr(y.greaterEqual(0), x.abs().equal(1)), exact, 0);
  if (!isInexact(y.dtype)) return whole;
  return np.where(y.equal(y.floor()), whole, np.power(x.astype("float64"), y).astype(x.dtype));
}

function power(x: Tensor, y: Tensor): Tensor {
  const [known] = (y.size === 1 && y.ndim <= x.ndim && tryKnown(y)) || [];
  if (typeof known === "number" && Number.isInteger(known) && known >= 0 && known <= MAX_MULTIPLIED_EXPONENT) {
    return np.power(x, known);
  }
  if (!isInexact(x.dtype)) return integerPower(x, y);
  return np.power(x, y).astype(x.dtype);
}

const average: OnnxOp = (inputs, node) =>
  isInexact(checkSameDType(node, inputs)[0].dtype)
    ? inputs.reduce(add).div(inputs.length)
    : mean(np.stack(np.broadcastArrays(...broadcastOperands(inputs))), { axis: [0], keepdims: false });

const clip: OnnxOp = ([x, low, high], node) => {
  const bound = (name: string, input?: Tensor): Tensor | number | undefined => {
    if (input) return scalar(input);
    return node.has(name) ? node.float(name) : undefined;
  };
  const min = bound("min", low);
  const max = bound("max", high);
  const raised = min === undefined ? x : np.maximum(x, min);
  return max === undefined ? raised : np.minimum(raised, max);
};

const isInf: OnnxOp = ([x], node) => {
  const negative = node.int("detect_negative", 1);
  const positive = node.int("detect_positive", 1);
  if (negative) return positive ? np.isinf(x) : np.isneginf(x);
  return positive ? np.isposinf(x) : np.zeros(x.shape, { dtype: "bool" });
};

const bitCast: OnnxOp = ([x], node) => {
  const to = node.dtype("to");
  const bits = lax.bitcastConvertType(x.dtype === "bool" ? x.astype("uint8") : x, to === "bool" ? "uint8" : to);
  if (bits.ndim !== x.ndim) node.refuse(`${x.dtype} and ${to} do not have the same number of bits.`);
  return bits.astype(to);
};

const FLOAT_TYPES: readonly number[] = DTYPE_NAMES.filter(isFloat).map((dtype) => ONNX_TYPES[dtype]);

/** The attributes that `alignLegacyBroadcast` reads. */
const LEGACY_BROADCAST = [
  { name: "axis", before: 7 },
  { name: "broadcast", before: 7 },
];

export const ELEMENTWISE: OnnxOps = {
  Abs: { opsets: [1, 29], run: unary(np.abs) },
  Acos: { opsets: [7, 29], run: unary(np.acos) },
  Acosh: { opsets: [9, 29], run: unary(np.acosh) },
  Add: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(np.add) },
  And: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(np.logicalAnd) },
  Asin: { opsets: [7, 29], run: unary(np.asin) },
  Asinh: { opsets: [9, 29], run: unary(np.asinh) },
  Atan: { opsets: [7, 29], run: unary(np.atan) },
  Atanh: { opsets: [9, 29], run: unary(np.atanh) },
  BitCast: { opsets: [26, 29], attributes: ["to"], unwidenedInputs: [0], dtypesFrom: [], run: bitCast },
  BitShift: {
    opsets: [11, 27],
    attributes: ["direction"],
    requiredInputs: [0, 1],
    run: (inputs, node) =>
      binary(choiceOf(node, "direction", ["LEFT", "RIGHT"]) === "LEFT" ? np.leftShift : np.rightShift)(inputs, node),
  },
  BitwiseAnd: { opsets: [18, 29], requiredInputs: [0, 1], run: binary(np.bitwiseAnd) },
  BitwiseNot: { opsets: [18, 29], run: unary(np.invert) },
  BitwiseOr: { opsets: [18, 29], requiredInputs: [0, 1], run: binary(np.bitwiseOr) },
  BitwiseXor: { opsets: [18, 29], requiredInputs: [0, 1], run: binary(np.bitwiseXor) },
  Cast: {
    opsets: [1, 27],
    attributes: ["to"],
    // These apply only to 8-bit floats, which are not supported.
    ignoredAttributes: ["round_mode", "saturate"],
    // A float that becomes an integer may be a size.
    settingInputs: (node) => (FLOAT_TYPES.includes(node.int("to")) ? [] : [0]),
    dtypesFrom: [],
    packedInputs: [0],
    run: ([x], node) => widenPacked(x).astype(node.int("to") === DataType.UINT64 ? "int64" : node.dtype("to")),
  },
  CastLike: {
    opsets: [15, 29],
    // These apply only to 8-bit floats, which are not supported.
    ignoredAttributes: ["round_mode", "saturate"],
    requiredInputs: [0, 1],
    unwidenedInputs: [1],
    dtypesFrom: [],
    run: ([x, like]) => x.astype(like.dtype),
  },
  Ceil: { opsets: [1, 29], run: unary(np.ceil) },
  Clip: { opsets: [1, 29], attributes: ["max", "min"], settingInputs: [1, 2], run: clip },
  Cos: { opsets: [7, 29], run: unary(np.cos) },
  Cosh: { opsets: [9, 29], run: unary(np.cosh) },
  Div: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(lax.div) },
  Equal: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(np.equal) },
  Erf: { opsets: [9, 29], run: ([x]) => special.erf(x).astype(x.dtype) },
  Exp: { opsets: [1, 29], run: unary(np.exp) },
  Floor: { opsets: [1, 29], run: unary(np.floor) },
  Greater: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(np.greater) },
  GreaterOrEqual: { opsets: [12, 29], requiredInputs: [0, 1], run: binary(np.greaterEqual) },
  IsInf: { opsets: [10, 29], attributes: ["detect_negative", "detect_positive"], run: isInf },
  IsNaN: { opsets: [9, 29], run: unary(np.isnan) },
  Less: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(np.less) },
  LessOrEqual: { opsets: [12, 29], requiredInputs: [0, 1], run: binary(np.lessEqual) },
  Log: { opsets: [1, 29], run: unary(np.log) },
  Max: { opsets: [1, 29], requiredInputs: "all", run: variadic(np.maximum) },
  Mean: { opsets: [1, 29], requiredInputs: "all", run: average },
  Min: { opsets: [1, 29], requiredInputs: "all", run: variadic(np.minimum) },
  Mod: {
    opsets: [10, 27],
    attributes: ["fmod"],
    requiredInputs: [0, 1],
    run: (inputs, node) => binary(node.int("fmod", 0) ? lax.rem : np.remainder)(inputs, node),
  },
  Mul: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(np.multiply) },
  Neg: { opsets: [1, 29], run: unary(np.negative) },
  Not: { opsets: [1, 29], run: unary(np.logicalNot) },
  Or: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(np.logicalOr) },
  Pow: {
    opsets: [1, 29],
    attributes: LEGACY_BROADCAST,
    requiredInputs: [0, 1],
    settingInputs: [1],
    run: ([x, y], node) => broadcasting(power)(x, alignLegacyBroadcast(node, x, y)),
  },
  Reciprocal: { opsets: [1, 29], run: unary(np.reciprocal) },
  Round: { opsets: [11, 29], run: unary(np.round) },
  Sign: { opsets: [9, 29], run: unary(np.sign) },
  Sin: { opsets: [7, 29], run: unary(np.sin) },
  Sinh: { opsets: [9, 29], run: unary(np.sinh) },
  Sqrt: { opsets: [1, 29], run: unary(np.sqrt) },
  Sub: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(np.subtract) },
  Sum: { opsets: [1, 29], requiredInputs: "all", run: variadic(np.add) },
  Tan: { opsets: [7, 29], run: unary(np.tan) },
  Tanh: { opsets: [1, 29], run: unary(np.tanh) },
  Where: {
    opsets: [9, 29],
    requiredInputs: [0, 1, 2],
    run: ([condition, ...choices], node) => {
      const [x, y] = checkSameDType(node, choices);
      return where(condition, x, y);
    },
  },
  Xor: { opsets: [1, 29], attributes: LEGACY_BROADCAST, requiredInputs: [0, 1], run: binary(np.logicalXor) },
};
