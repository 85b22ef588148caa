// How a layer reads its weights: in float32, or as ONNX Runtime's `quantize_dynamic` leaves it by default.

import { DTYPE } from "../engines/onnxruntime/encode.js";

export const floatLayers = (op) => ({
  lookUp: (table, indices) => op("Gather", [table, indices]),
  multiply: (x, weights) => op("MatMul", [x, weights]),
});

/** One scale for the whole array, with zero in the middle of the range of `Type`. */
function quantize({ data, shape }, Type) {
  const zero = Type === Uint8Array ? 128 : 0;
  let largest = 0;
  for (let i = 0; i < data.length; i++) largest = Math.max(largest, Math.abs(data[i]));
  const scale = largest / 127;
  const levels = new Type(data.length);
  for (let i = 0; i < data.length; i++) levels[i] = zero + Math.round(data[i] / scale);
  return { levels: { data: levels, shape }, scale, zero: { data: Type.of(zero), shape: [] } };
}

/** Tables are uint8 and weights int8. An activation is quantised at run time, once for all of its products. */
export function quantizedLayers(op) {
  const activations = new Map();
  return {
    lookUp(table, indices) {
      const { levels, scale, zero } = quantize(table, Uint8Array);
      return op("DequantizeLinear", [op("Gather", [levels, indices]), scale, zero]);
    },
    multiply(x, weights) {
      if (!activations.has(x)) activations.set(x, op.several(3, "DynamicQuantizeLinear", [x]));
      const [xLevels, xScale, xZero] = activations.get(x);
      const { levels, scale, zero } = quantize(weights, Int8Array);
      const sums = op("MatMulInteger", [xLevels, levels, xZero, zero]);
      return op("Mul", [op("Cast", [sums], { to: DTYPE.Float32Array }), op("Mul", [xScale, scale])]);
    },
  };
}
