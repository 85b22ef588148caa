import type { Tensor } from "../../../../library/core/tensor.ts";
import { matmul } from "../../../imported/broadcasting.ts";
import { requireInputs } from "../../../imported/required-inputs.ts";
import { addBias, scaled, transposedIf } from "../math/products.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { WINDOW_ATTRIBUTES } from "../operands.ts";
import { convolve } from "../vision/convolutions.ts";
import { alongAxis, centred, dynamicallyQuantized, type Quantized, quantizedAt, requantized } from "./quantization.ts";

// Products of quantized operands are summed exactly in int32, and then scaled in the same order as in ONNX Runtime.

type Integers = Omit<Quantized, "scale">;

const byRow = (parameter: Tensor): Tensor => alongAxis(parameter, 0, 2);
const byColumn = (parameter: Tensor): Tensor => alongAxis(parameter, 1, 2);

const integerProduct = (a: Integers, b: Integers): Tensor =>
  matmul(centred(a.values, a.zero, "int32", byRow), centred(b.values, b.zero, "int32", byColumn));

const productScale = (a: Quantized, b: Quantized): Tensor => byRow(a.scale).mul(byColumn(b.scale));

/** The product of two quantized matrices, as floats. */
export const floatProduct = (a: Quantized, b: Quantized): Tensor =>
  integerProduct(a, b).astype("float32").mul(productScale(a, b));

/** Quantizes the floats `a`, and multiplies them by a quantized matrix. */
export const dynamicProduct = (a: Tensor, b: Quantized): Tensor =>
  floatProduct(quantizedAt(dynamicallyQuantized(a), 0), b);

/** Requantizes int32 `sums`, whose scale is `unit`, to the result's `scale` and `zero` point. */
const rescaled = (sums: Tensor, unit: Tensor, scale: Tensor, zero: Tensor): Tensor =>
  requantized(sums.astype("float32").mul(unit.div(byColumn(scale))), byColumn(zero), zero.dtype);

function integerConvolution(node: OnnxNode, x: Integers, w: Integers, bias?: Tensor): Tensor {
  if (x.zero && x.zero.size !== 1) node.refuse("Its input must have one zero point.");
  const kernel = centred(w.values, w.zero, "int32", (zero) => alongAxis(zero, 0, w.values.ndim));
  return convolve(node, centred(x.values, x.zero, "int32"), kernel, bias);
}

const qLinearConv: OnnxOp = (inputs, node) => {
  const x = quantizedAt(inputs, 0);
  const w = quantizedAt(inputs, 3);
  const [scale, zero, bias] = inputs.slice(6);
  if ([x.scale, scale, zero].some(({ size }) => size !== 1)) {
    node.refuse("Its input and its result must each have one scale.");
  }
  const sums = integerConvolution(node, x, w, bias);
  return rescaled(sums, byColumn(x.scale).mul(alongAxis(w.scale, 1, sums.ndim)), scale, zero);
};

const qLinearMatMul: OnnxOp = (inputs) => {
  const a = quantizedAt(inputs, 0);
  const b = quantizedAt(inputs, 3);
  return rescaled(integerProduct(a, b), productScale(a, b), inputs[6], inputs[7]);
};

const qGemm: OnnxOp = (inputs, node) => {
  const [a, b] = ["transA", "transB"].map((name, i) => ({
    ...quantizedAt(inputs, 3 * i),
    values: transposedIf(inputs[3 * i], node.int(name, 0)),
  }));
  const [bias, scale, zero] = inputs.slice(6);
  if (scale) requireInputs(inputs, [8]);
  const sums = addBias(integerProduct(a, b), bias);
  const unit = productScale({ ...a, scale: scaled(a.scale, node.float("alpha", 1)) }, b);
  return scale ? rescaled(sums, unit, scale, zero) : sums.astype("float32").mul(unit);
};

export const INTEGER_PRODUCTS: OnnxOps = {
  ConvInteger: {
    opsets: [10, 29],
    attributes: [...WINDOW_ATTRIBUTES, "group"],
    requiredInputs: [0, 1],
    run: ([x, w, xZero, wZero], node) =>
      integerConvolution(node, { values: x, zero: xZero }, { values: w, zero: wZero }),
  },
  MatMulInteger: {
    opsets: [10, 29],
    requiredInputs: [0, 1],
    run: ([a, b, aZero, bZero]) => integerProduct({ values: a, zero: aZero }, { values: b, zero: bZero }),
  },
  QLinearConv: {
    opsets: [10, 29],
    attributes: [...WINDOW_ATTRIBUTES, "group"],
    requiredInputs: [0, 1, 3, 4, 6, 7],
    run: qLinearConv,
  },
  QLinearMatMul: { opsets: [10, 29], requiredInputs: [0, 1, 3, 4, 6, 7], run: qLinearMatMul },
  "com.microsoft.DynamicQuantizeMatMul": {
    opsets: [1, 1],
    requiredInputs: [0, 1, 2],
    run: (inputs) => addBias(dynamicProduct(inputs[0], quantizedAt(inputs, 1)), inputs[4]),
  },
  "com.microsoft.MatMulIntegerToFloat": {
    opsets: [1, 1],
    requiredInputs: [0, 1, 2, 3],
    run([a, b, aScale, bScale, aZero, bZero, bias]) {
      const y = floatProduct({ values: a, scale: aScale, zero: aZero }, { values: b, scale: bScale, zero: bZero });
      return addBias(y, bias);
    },
  },
  "com.microsoft.QGemm": {
    opsets: [1, 1],
    attributes: ["alpha", "transA", "transB"],
    requiredInputs: [0, 1, 3, 4],
    run: qGemm,
  },
};
