import type { DType } from "../../../../compiler/ir/dtype.ts";
import { range } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { nn, np } from "../../../../library/namespaces.ts";
import { dequantize } from "../../../../library/primitives/dequantize.ts";
import { mayMatch, narrow, reshape } from "../../../../library/primitives/views.ts";
import { broadcasting, where } from "../../../imported/broadcasting.ts";
import { requireInputs } from "../../../imported/required-inputs.ts";
import { addBias } from "../math/products.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axisOf, checkShapes, WINDOW_ATTRIBUTES } from "../operands.ts";
import { POOLS } from "../vision/pools.ts";
import { toChannelsFirst, toChannelsLast } from "../vision/spatial.ts";
import { ENCODING_OF_BITS } from "./blocks.ts";
import { sortedByGroup } from "./group-index.ts";
import { centred, requantized } from "./quantization.ts";

// The ops that ONNX Runtime's quantizers write. Each is a float op between a dequantization and a quantization.

/** Dequantizes the operand whose values, scale and zero point are three inputs, starting at `first`. */
const floatsAt = (inputs: readonly Tensor[], first: number): Tensor =>
  centred(inputs[first], inputs[first + 2], "float32").mul(reshape(inputs[first + 1], []));

const quantized = (x: Tensor, [scale, zero]: readonly Tensor[], dtype: DType): Tensor =>
  requantized(x.div(reshape(scale, [])), zero && reshape(zero, []), zero?.dtype ?? dtype);

const unary =
  (f: (x: Tensor, node: OnnxNode) => Tensor): OnnxOp =>
  (inputs, node) =>
    quantized(f(floatsAt(inputs, 0), node), inputs.slice(3), inputs[0].dtype);

const binary =
  (f: (a: Tensor, b: Tensor) => Tensor): OnnxOp =>
  (inputs) =>
    quantized(broadcasting(f)(floatsAt(inputs, 0), floatsAt(inputs, 3)), inputs.slice(6), inputs[0].dtype);

const pool = (name: string): OnnxOp =>
  unary((x, node) => {
    const pooled = (image: Tensor): Tensor => [POOLS[name].run([image], { ...node, opset: 19 })].flat()[0] as Tensor;
    return node.int("channels_last", 0) ? toChannelsLast(pooled(toChannelsFirst(x))) : pooled(x);
  });

function softmax(x: Tensor, node: OnnxNode): Tensor {
  const axis = axisOf(node, x.ndim, -1);
  return nn.softmax(x, { axis: node.int("opset") < 13 ? range(axis, x.ndim) : axis });
}

const concat: OnnxOp = (inputs, node) => {
  const firsts = range(0, Math.ceil((inputs.length - 2) / 3)).map((i) => 2 + 3 * i);
  for (const first of firsts) requireInputs(inputs, [first, first + 1]);
  const parts = firsts.map((first) => floatsAt(inputs, first));
  return quantized(np.concatenate(parts, { axis: node.int("axis") }), inputs, inputs[2].dtype);
};

// The `accuracy_level` at which activations may be int8. The others allow 16-bit floats, which would be no faster.
const INT8_ACCURACY = 4;

/** The product with weights of a few bits each, which have a scale for each block of a column. */
const matMulNBits: OnnxOp = ([a, packed, scales, zeros, groups, bias], node) => {
  const inner = node.int("K");
  const columns = node.int("N");
  const bits = node.int("bits", 4);
  const block = node.int("block_size");
  const encoding = ENCODING_OF_BITS[bits] ?? node.refuse(`Weights of ${bits} bits are not supported.`);
  if (node.int("weight_prepacked", 0)) node.refuse("Weights that are prepacked for a GPU are not supported.");
  const blocks = Math.ceil(inner / block);
  const byBlock = (x: Tensor): Tensor => x.reshape(columns, blocks, 1);
  const unpacked = (bytes: Tensor): Tensor => narrow(dequantize(bytes.reshape(columns, -1), encoding), 1, 0, blocks);
  const middle = np.full([], 2 ** (bits - 1), { dtype: "uint8" });
  const zero = zeros ? byBlock(zeros.dtype === "uint8" ? unpacked(zeros) : zeros) : middle;
  const options = node.int("accuracy_level", 0) === INT8_ACCURACY ? ({ activations: "int8" } as const) : {};
  if (groups) {
    checkShapes(node, mayMatch(a.shape.slice(-1), [inner]), `an input whose last size is ${inner}`, a);
    const sorted = sortedByGroup(node, packed, groups);
    const ofBlocks = (x: Tensor): Tensor => (x.ndim === 0 ? x : np.take(x, sorted.groups, { axis: 1 }));
    // The rows that pad a block read an extra column of zeros.
    const zeroColumn = np.zeros(a.shape.with(-1, 1), { dtype: a.dtype });
    const activations = np.take(np.concatenate([a, zeroColumn], { axis: -1 }), sorted.rows, { axis: -1 });
    const weights = dequantize(sorted.packed, encoding, ofBlocks(zero), ofBlocks(byBlock(scales)), options);
    return addBias(activations.matmul(weights.reshape(columns, -1).T), bias);
  }
  const values = packed.reshape(columns, blocks, (block * bits) / 8);
  const weights = dequantize(values, encoding, zero, byBlock(scales), options);
  return addBias(a.matmul(narrow(weights.reshape(columns, -1), 1, 0, inner).T), bias);
};

/** A matmul with the 4-bit floats of bitsandbytes, whose blocks may cross from one row of the weights to the next. */
const matMulBnb4: OnnxOp = ([a, packed, scales], node) => {
  const rows = node.int("N");
  const columns = node.int("K");
  const block = node.int("block_size");
  const type = node.int("quant_type");
  const encoding = (["fp4", "nf4"] as const)[type] ?? node.refuse(`Its quant_type is ${type}, and not 0 or 1.`);
  if (!node.int("transB", 1)) node.refuse("A transB of 0, which only backward passes have, is not supported.");
  if (block < 2 || block % 2 !== 0) node.refuse(`Its block_size is ${block}, which is no whole number of bytes.`);
  const blocks = Math.ceil((rows * columns) / block);
  const bytes = Math.ceil((rows * columns) / 2);
  checkShapes(
    node,
    packed.size === bytes && scales.size === blocks,
    `${bytes} bytes and ${blocks} scales`,
    packed,
    scales,
  );
  const missing = (blocks * block) / 2 - bytes;
  const whole = missing > 0 ? np.pad(packed.reshape(-1), [[0, missing]]) : packed;
  const values = dequantize(whole.reshape(blocks, block / 2), encoding, undefined, scales.reshape(blocks, 1));
  const weights = narrow(values.reshape(-1), 0, 0, rows * columns).reshape(rows, columns);
  return a.matmul(weights.T);
};

export const QUANTIZED_LAYERS: OnnxOps = {
  "com.microsoft.MatMulBnb4": {
    opsets: [1, 1],
    attributes: ["K", "N", "block_size", "quant_type", "transB"],
    // It only makes ONNX Runtime keep values for a backward pass.
    ignoredAttributes: ["training_mode"],
    requiredInputs: [0, 1, 2],
    run: matMulBnb4,
  },
  "com.microsoft.MatMulNBits": {
    opsets: [1, 1],
    attributes: ["K", "N", "bits", "block_size", "weight_prepacked", "accuracy_level"],
    requiredInputs: [0, 1, 2],
    run: matMulNBits,
  },
  "com.microsoft.QLinearAdd": { opsets: [1, 1], requiredInputs: [0, 1, 3, 4, 6], run: binary((a, b) => a.add(b)) },
  "com.microsoft.QLinearAveragePool": {
    opsets: [1, 1],
    attributes: [...WINDOW_ATTRIBUTES, "ceil_mode", "count_include_pad", "channels_last"],
    requiredInputs: [0, 1, 3],
    run: pool("AveragePool"),
  },
  "com.microsoft.QLinearConcat": { opsets: [1, 1], attributes: ["axis"], requiredInputs: [0, 2, 3], run: concat },
  "com.microsoft.QLinearGlobalAveragePool": {
    opsets: [1, 1],
    attributes: ["channels_last"],
    requiredInputs: [0, 1, 3],
    run: pool("GlobalAveragePool"),
  },
  "com.microsoft.QLinearLeakyRelu": {
    opsets: [1, 1],
    attributes: ["alpha"],
    requiredInputs: [0, 1, 3],
    run: unary((x, node) => nn.leakyRelu(x, { negativeSlope: node.float("alpha", 0.01) })),
  },
  "com.microsoft.QLinearMul": { opsets: [1, 1], requiredInputs: [0, 1, 3, 4, 6], run: binary((a, b) => a.mul(b)) },
  "com.microsoft.QLinearSigmoid": { opsets: [1, 1], requiredInputs: [0, 1, 3], run: unary((x) => nn.sigmoid(x)) },
  "com.microsoft.QLinearSoftmax": {
    opsets: [1, 1],
    attributes: ["axis", "opset"],
    requiredInputs: [0, 1, 3],
    run: unary(softmax),
  },
  "com.microsoft.QLinearWhere": {
    opsets: [1, 1],
    requiredInputs: [0, 1, 2, 4, 5, 7],
    run: (inputs) =>
      quantized(where(inputs[0], floatsAt(inputs, 1), floatsAt(inputs, 4)), inputs.slice(7), inputs[1].dtype),
  },
};
