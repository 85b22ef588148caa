import { type DType, isFloat } from "../../../../compiler/ir/dtype.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { dequantize, isNarrowInteger } from "../../../../library/primitives/dequantize.ts";
import { checkBroadcastable, reshape } from "../../../../library/primitives/views.ts";
import { tryKnown } from "../../../imported/known.ts";
import { biasOf, PACKED_TYPES, type PackedLayout, packingOf } from "../../packed.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axisOf } from "../operands.ts";
import {
  blockedShape,
  byteScalar,
  checkParameterShape,
  dequantizeBlocks,
  dequantizePacked,
  repeatOverBlocks,
  unpack,
  widenPacked,
} from "./blocks.ts";

/** Integers that stand for `(values - zero) * scale`. */
export interface Quantized {
  readonly values: Tensor;
  readonly scale: Tensor;
  readonly zero?: Tensor;
}

/** Reads the values, scale and zero point of a quantized operand from three inputs, starting at `first`. */
export function quantizedAt(inputs: readonly Tensor[], first: number): Quantized {
  const [values, scale, zero] = inputs.slice(first);
  return { values, scale, zero };
}

/** The zero point, or `undefined` if it is known to be all zeros. */
const nonZeroOffset = (zero: Tensor | undefined): Tensor | undefined =>
  zero && !tryKnown(zero)?.every((element) => element === 0) ? zero : undefined;

/** Reshapes a scale or zero point for broadcasting: to a scalar if it has one element, and else along `axis` of `rank`. */
export function alongAxis(parameter: Tensor, axis: number, rank: number): Tensor {
  if (parameter.size === 1) return reshape(parameter, []);
  return parameter.ndim === 1 && axis < rank
    ? reshape(parameter, [parameter.size, ...Array(rank - axis - 1).fill(1)])
    : parameter;
}

/** `x - zero` in `dtype`. `place` gives `zero` a shape that broadcasts. */
export function centred(
  x: Tensor,
  zero: Tensor | undefined,
  dtype: DType,
  place = (p: Tensor) => alongAxis(p, 0, 1),
): Tensor {
  const offset = nonZeroOffset(zero);
  if (!offset) return x.astype(dtype);
  return x.astype(dtype).sub(checkBroadcastable("Quantization", "a zero point", place(offset), x.shape).astype(dtype));
}

/** Rounds `steps` half to even, adds the zero point, and converts to `dtype` with saturation. */
export function requantized(steps: Tensor, zero: Tensor | undefined, dtype: DType): Tensor {
  const whole = steps.round();
  return (zero ? whole.add(zero.astype(whole.dtype)) : whole).astype(dtype);
}

/** Quantizes `x` to uint8 over a range that includes 0. Returns the values, the scale and the zero point. */
export function dynamicallyQuantized(x: Tensor): [Tensor, Tensor, Tensor] {
  const low = x.min({ initial: 0 });
  const high = x.max({ initial: 0 });
  const scale = np.where(high.equal(low), 1, high.sub(low).div(255));
  const zero = requantized(low.neg().div(scale), undefined, "uint8");
  return [requantized(x.div(scale), zero, "uint8"), scale, zero];
}

/** Reshapes a per-tensor, per-axis or per-block scale or zero point so that it broadcasts against `x`. */
function broadcastParameter(parameter: Tensor, x: Pick<Tensor, "shape">, node: OnnxNode): Tensor {
  if (parameter.size === 1) return reshape(parameter, []);
  const axis = axisOf(node, x.shape.length, 1);
  const block = node.int("block_size", 0);
  checkParameterShape(parameter.shape, block > 0 ? blockedShape(x.shape, axis, block) : [x.shape[axis]], x.shape);
  return block > 0 ? repeatOverBlocks(parameter, x.shape, axis, block) : alongAxis(parameter, axis, x.shape.length);
}

/** The dtype in an attribute, where 0 means the fallback. */
const dtypeAttribute = (node: OnnxNode, name: string, fallback: DType): DType =>
  node.int(name, 0) ? node.dtype(name) : fallback;

/** A result of under 8 bits is clipped to its range and stored as int8 or uint8. */
const quantizeLinear: OnnxOp = ([x, scale, givenZero], node) => {
  const zero = widenPacked(givenZero);
  const named = PACKED_TYPES[node.int("output_dtype", 0)];
  const packedDType = named?.signed ? "int8" : "uint8";
  const dtype = named ? packedDType : dtypeAttribute(node, "output_dtype", zero?.dtype ?? "uint8");
  if (isFloat(dtype) || (zero && zero.dtype !== dtype)) {
    node.refuse(`It cannot quantize to ${dtype} with this zero point.`);
  }
  const precision = dtypeAttribute(node, "precision", isFloat(scale.dtype) ? scale.dtype : "float64");
  const steps = x.astype(precision).div(broadcastParameter(scale, x, node).astype(precision));
  const offset = nonZeroOffset(zero);
  const y = requantized(steps, offset && broadcastParameter(offset, x, node), dtype);
  const packed = named ?? packingOf(givenZero);
  return packed ? np.clip(y, 0 - biasOf(packed), 2 ** packed.bits - 1 - biasOf(packed)) : y;
};

/** DequantizeLinear of a constant of under 8 bits. */
function dequantizeConstant(
  bytes: Tensor,
  packing: PackedLayout,
  scale: Tensor,
  zeros: Tensor | undefined,
  node: OnnxNode,
) {
  const zeroPacking = packingOf(zeros);
  if (zeros && (zeroPacking?.bits !== packing.bits || zeroPacking.signed !== packing.signed)) {
    node.refuse("Its input and its zero point must have one type.");
  }
  // The integers and their zero points are stored with the same bias, which cancels.
  const zero = zeros && zeroPacking ? unpack({ bytes: zeros, ...zeroPacking }) : byteScalar(biasOf(packing));
  const x = { bytes, ...packing };
  const block = node.int("block_size", 0);
  if (block <= 0 || scale.size === 1) {
    return dequantizePacked(x, broadcastParameter(zero, x, node), broadcastParameter(scale, x, node));
  }
  const axis = axisOf(node, x.shape.length, 1);
  for (const { shape } of zeros ? [zero, scale] : [scale]) {
    checkParameterShape(shape, blockedShape(x.shape, axis, block), x.shape);
  }
  return dequantizeBlocks(x, zero, scale, axis, block);
}

const dequantizeLinear: OnnxOp = ([x, scale, givenZero], node) => {
  const dtype = dtypeAttribute(node, "output_dtype", scale.dtype);
  const packing = packingOf(x);
  if (packing) return dequantizeConstant(x, packing, scale, givenZero, node).astype(dtype);
  const zero = widenPacked(givenZero);
  const place = (parameter: Tensor): Tensor => broadcastParameter(parameter, x, node);
  const offset = nonZeroOffset(zero);
  // float32 holds every difference of narrower integers, but not of int32.
  const y = isNarrowInteger(x)
    ? dequantize(x, "integer", offset && place(offset), place(scale))
    : centred(x, zero, x.dtype, place).astype("float32").mul(place(scale).astype("float32"));
  return y.astype(dtype);
};

// ONNX Runtime's domain has these two as well.
const DEQUANTIZE_LINEAR = {
  attributes: ["axis", "block_size", "output_dtype"],
  requiredInputs: [0, 1],
  unwidenedInputs: [1],
  dtypesFrom: [],
  packedInputs: [0, 2],
  run: dequantizeLinear,
};

const QUANTIZE_LINEAR = {
  attributes: ["axis", "block_size", "output_dtype", "precision"],
  requiredInputs: [0, 1],
  packedInputs: [2],
  run: quantizeLinear,
};

export const QUANTIZATION: OnnxOps = {
  DequantizeLinear: { ...DEQUANTIZE_LINEAR, opsets: [10, 27] },
  DynamicQuantizeLinear: { opsets: [11, 29], run: ([x]) => dynamicallyQuantized(x) },
  // `saturate` applies only to 8-bit floats, which are not supported.
  QuantizeLinear: { ...QUANTIZE_LINEAR, opsets: [10, 27], ignoredAttributes: ["saturate"] },
  "com.microsoft.DequantizeLinear": { ...DEQUANTIZE_LINEAR, opsets: [1, 1] },
  "com.microsoft.QuantizeLinear": { ...QUANTIZE_LINEAR, opsets: [1, 1] },
};
