// MobileNetV2 as PyTorch exports it for inference: each batch norm is folded into its convolution.

import { encodeModel } from "../engines/onnxruntime/encode.js";
import { randomArrays } from "./arrays.js";

const STAGES = [
  { expansion: 1, channels: 16, blocks: 1, stride: 1 },
  { expansion: 6, channels: 24, blocks: 2, stride: 2 },
  { expansion: 6, channels: 32, blocks: 3, stride: 2 },
  { expansion: 6, channels: 64, blocks: 4, stride: 2 },
  { expansion: 6, channels: 96, blocks: 3, stride: 1 },
  { expansion: 6, channels: 160, blocks: 3, stride: 2 },
  { expansion: 6, channels: 320, blocks: 1, stride: 1 },
];
const STEM = 32;
const FEATURES = 1280;
const CLASSES = 1000;

function network(op, image) {
  const { uniform } = randomArrays();

  /** The weights keep the variance of the signal, so that the logits depend on every layer. */
  function convolve(x, from, to, { side = 1, stride = 1, group = 1, linear = false } = {}) {
    const bound = Math.sqrt((linear ? 3 : 6) / ((from / group) * side * side));
    const y = op("Conv", [x, uniform([to, from / group, side, side], -bound), uniform([to], -0.1)], {
      dilations: [1, 1],
      group,
      kernel_shape: [side, side],
      pads: Array(4).fill(side >> 1),
      strides: [stride, stride],
    });
    return linear ? y : op("Clip", [y, 0, 6]);
  }

  function invertedResidual(x, from, to, expansion, stride) {
    const hidden = from * expansion;
    const expanded = expansion === 1 ? x : convolve(x, from, hidden);
    const filtered = convolve(expanded, hidden, hidden, { side: 3, stride, group: hidden });
    const projected = convolve(filtered, hidden, to, { linear: true });
    return stride === 1 && from === to ? op("Add", [x, projected]) : projected;
  }

  let x = convolve(image, 3, STEM, { side: 3, stride: 2 });
  let width = STEM;
  for (const { expansion, channels, blocks, stride } of STAGES) {
    for (let block = 0; block < blocks; block++) {
      x = invertedResidual(x, width, channels, expansion, block === 0 ? stride : 1);
      width = channels;
    }
  }
  const features = op("Flatten", [op("GlobalAveragePool", [convolve(x, width, FEATURES)])], { axis: 1 });
  const weights = uniform([CLASSES, FEATURES], -Math.sqrt(3 / FEATURES));
  return op("Gemm", [features, weights, uniform([CLASSES], -0.1)], { transB: 1 });
}

/** The bytes of an ONNX file with seeded random weights. */
export function encodeMobileNet() {
  const image = { data: new Float32Array(), shape: ["batch", 3, "height", "width"] };
  return encodeModel({ inputs: { image }, opset: 14 }, (op, { image }) => ({ logits: network(op, image) }));
}
