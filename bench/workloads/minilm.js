// The MiniLM-L6 encoder as PyTorch exports it at opset 14: layer norm, GELU and attention are spelled out, and the
// shape of each reshape is computed in the graph.

import { DTYPE, encodeModel, int64Scalar } from "../engines/onnxruntime/encode.js";
import { randomArrays } from "./arrays.js";

export const VOCABULARY = 30_522;
const LAYERS = 6;
const WIDTH = 384;
const HEADS = 12;
const HIDDEN = 1536;
const POSITIONS = 512;
const DEPTH = WIDTH / HEADS;
const LOWEST_FLOAT = -3.4028234663852886e38;

function network(op, { input_ids, attention_mask, token_type_ids }, { lookUp, multiply }) {
  const { uniform, weights } = randomArrays();
  const add = (a, b) => op("Add", [a, b]);
  const sizeAlong = (x, axis) => op("Unsqueeze", [op("Gather", [op("Shape", [x]), int64Scalar(axis)]), [0]]);
  const transpose = (x, ...perm) => op("Transpose", [x], { perm });
  const dense = (x, from, to) => add(uniform([to], -0.1), multiply(x, weights([from, to])));
  const gelu = (x) => op("Mul", [op("Mul", [x, add(op("Erf", [op("Div", [x, Math.SQRT2])]), 1)]), 0.5]);

  function reshapeTokens(x, ...sizes) {
    const shape = op("Concat", [sizeAlong(x, 0), sizeAlong(x, 1), ...sizes.map((size) => [size])], { axis: 0 });
    return op("Reshape", [x, shape]);
  }

  function layerNorm(x) {
    const mean = (value) => op("ReduceMean", [value], { axes: [-1] });
    const centred = op("Sub", [x, mean(x)]);
    const normal = op("Div", [centred, op("Sqrt", [add(mean(op("Pow", [centred, 2])), 1e-12)])]);
    return add(op("Mul", [normal, uniform([WIDTH], 0.5, 1.5)]), uniform([WIDTH], -0.1));
  }

  function attend(x, mask) {
    const heads = (...perm) => transpose(reshapeTokens(dense(x, WIDTH, WIDTH), HEADS, DEPTH), ...perm);
    const q = heads(0, 2, 1, 3);
    const k = heads(0, 2, 3, 1);
    const v = heads(0, 2, 1, 3);
    const scores = add(op("Div", [op("MatMul", [q, k]), Math.sqrt(DEPTH)]), mask);
    const mixed = op("MatMul", [op("Softmax", [scores], { axis: -1 }), v]);
    return dense(reshapeTokens(transpose(mixed, 0, 2, 1, 3), WIDTH), WIDTH, WIDTH);
  }

  const embed = (rows, indices) => lookUp(uniform([rows, WIDTH]), indices);
  const allPositions = { data: new BigInt64Array(POSITIONS).map((_, i) => BigInt(i)), shape: [1, POSITIONS] };
  const positions = op("Slice", [allPositions, [0], sizeAlong(input_ids, 1), [1], [1]]);
  const visible = op("Unsqueeze", [op("Unsqueeze", [attention_mask, [1]]), [2]]);
  const mask = op("Mul", [op("Sub", [1, op("Cast", [visible], { to: DTYPE.Float32Array })]), LOWEST_FLOAT]);

  let x = layerNorm(add(add(embed(VOCABULARY, input_ids), embed(2, token_type_ids)), embed(POSITIONS, positions)));
  for (let layer = 0; layer < LAYERS; layer++) {
    x = layerNorm(add(attend(x, mask), x));
    x = layerNorm(add(dense(gelu(dense(x, WIDTH, HIDDEN)), HIDDEN, WIDTH), x));
  }
  return x;
}

/** The bytes of an ONNX file with seeded random weights. `layers` is `floatLayers` or `quantizedLayers`. */
export function encodeMiniLm(layers) {
  const tokens = { data: new BigInt64Array(), shape: ["batch", "tokens"] };
  const inputs = { input_ids: tokens, attention_mask: tokens, token_type_ids: tokens };
  return encodeModel({ inputs, opset: 14 }, (op, values) => ({ last_hidden_state: network(op, values, layers(op)) }));
}
