import { fail } from "../../../compiler/ir/location.ts";
import { formatShape, range } from "../../../compiler/ir/types.ts";
import { binsOf } from "../../../compiler/ops/fourier/transforms.ts";
import { checkAxis } from "../../../library/core/arguments.ts";
import { apply } from "../../../library/core/dispatch.ts";
import {
  along,
  asSignal,
  backward,
  backwardToReal,
  forward,
  forwardFromReal,
  type Parts,
} from "../../../library/core/fourier.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { iota, reshape } from "../../../library/core/views.ts";
import { np } from "../../../library/namespaces.ts";
import { numbersOf, sizesOf, sizeTensor } from "../../imported/known.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "./node.ts";
import { widened } from "./operands.ts";

/** Unlike complex64, separate parts keep the precision of float64. */
function partsOf(x: Tensor): Parts {
  const count = x.shape[x.ndim - 1];
  if (x.ndim < 2 || (count !== 1 && count !== 2)) {
    fail("shape-mismatch", `A signal needs a last axis of size 1 or 2, but it has the shape ${formatShape(x.shape)}.`);
  }
  return np.unstack(widened(x), { axis: -1 });
}

function positive(value: Tensor, what: string, node: OnnxNode): number {
  const [count] = numbersOf(value, what);
  return count >= 1 ? count : node.refuse(`It needs ${what} to be at least 1, but that is ${count}.`);
}

/** The spectrum along the last axis. */
function spectrum(parts: Parts, onesided: number, node: OnnxNode): Parts {
  if (onesided && parts.length > 1) node.refuse("A complex signal has no one-sided spectrum.");
  return onesided ? forwardFromReal(parts[0]) : forward(asSignal(parts));
}

const dft: OnnxOp = ([x, given, axisInput], node) => {
  const parts = partsOf(x);
  const asked = node.opset < 20 ? node.int("axis", 1) : axisInput ? numbersOf(axisInput, "axis")[0] : -2;
  const axis = checkAxis("DFT", asked, x.ndim);
  if (axis === x.ndim - 1)
    fail("invalid-axis", "The last axis holds the parts of each number, and is no axis of the signal.");
  const [inverse, onesided] = [node.int("inverse", 0), node.int("onesided", 0)];
  const size = positive(given ?? sizeTensor(x.shape[axis]), "the length of the transform", node);
  const length = inverse && onesided && !given ? 2 * (size - 1) : size;
  const result = along("DFT", parts, axis, inverse && onesided ? binsOf(length) : length, (lines) => {
    if (!inverse) return spectrum(lines, onesided, node);
    const sums = onesided ? [backwardToReal(asSignal(lines), length)] : backward(asSignal(lines));
    return sums.map((sum) => sum.div(length));
  });
  return np.stack(result, { axis: -1 }).astype(x.dtype);
};

const stft: OnnxOp = ([signal, frameStep, window, frameLength], node) => {
  // PyTorch's exporter leaves out the last axis of a real signal.
  const parts = signal.ndim === 2 ? [widened(signal)] : partsOf(signal);
  if (parts[0].ndim !== 2)
    fail("shape-mismatch", `The signal must have 3 axes, but it has ${formatShape(signal.shape)}.`);
  const step = positive(frameStep, "frame_step", node);
  const length = positive(frameLength ?? sizeTensor(window ? window.size : signal.shape[1]), "frame_length", node);
  if (window && window.size !== length) node.refuse(`Its window has ${window.size} points, but a frame has ${length}.`);
  const frames = parts.map((part) => {
    const all = apply("windows", [part], { window: [1, length], strides: [1, step], dilation: [1, 1] });
    const cut = reshape(all, all.shape.toSpliced(2, 1));
    return window ? cut.mul(widened(window)) : cut;
  });
  return np.stack(spectrum(frames, node.int("onesided", 1), node), { axis: -1 }).astype(signal.dtype);
};

/** The window whose `k`th weight multiplies the cosine of `k` turns over its length. */
const cosineWindow =
  (...weights: number[]): OnnxOp =>
  ([given], node) => {
    const [size] = sizesOf(given, "the size of the window");
    const [dtype, shorter] = [node.dtype("output_datatype", "float32"), node.int("periodic", 1) ? 0 : 1];
    if (typeof size === "number") {
      if (size < 0) node.refuse(`Its size is ${size}.`);
      const at = (i: number): number =>
        weights.reduce((sum, weight, k) => sum + weight * Math.cos((2 * Math.PI * k * i) / (size - shorter)), 0);
      return np.array(Float64Array.from(range(0, size), at), { dtype });
    }
    const wide = dtype === "float64" ? dtype : "float32";
    const turns = iota([size], 0).astype(wide).div(sizeTensor(size, wide).sub(shorter));
    const waves = weights.map((weight, k) =>
      turns
        .mul(2 * Math.PI * k)
        .cos()
        .mul(weight),
    );
    return waves.reduce((sum, wave) => sum.add(wave)).astype(dtype);
  };

const toMel = (hertz: number): number => 2595 * Math.log10(1 + hertz / 700);
const toHertz = (mel: number): number => 700 * (10 ** (mel / 2595) - 1);

const melWeightMatrix: OnnxOp = (inputs, node) => {
  const [bands, length, rate] = ["num_mel_bins", "dft_length", "sample_rate"].map((name, i) =>
    positive(inputs[i], name, node),
  );
  const [low, high] = ["lower_edge_hertz", "upper_edge_hertz"].map((name, i) =>
    toMel(numbersOf(inputs[3 + i], name)[0]),
  );
  const edges = range(0, bands + 2).map((i) =>
    Math.floor(((length + 1) * toHertz(low + (i * (high - low)) / (bands + 2))) / rate),
  );
  const bins = binsOf(length);
  if (!edges.every((edge) => edge >= 0 && edge < bins))
    node.refuse("Its edges must lie between 0 and half the sample rate.");
  const weights = new Float64Array(bins * bands);
  for (const band of range(0, bands)) {
    const [left, centre, right] = edges.slice(band);
    for (let bin = left; bin < centre; bin++) weights[bin * bands + band] = (bin - left) / (centre - left);
    weights[centre * bands + band] = 1;
    for (let bin = centre; bin < right; bin++) weights[bin * bands + band] = (right - bin) / (right - centre);
  }
  return np.array(weights, { shape: [bins, bands], dtype: node.dtype("output_datatype", "float32") });
};

export const AUDIO: OnnxOps = {
  BlackmanWindow: cosineWindow(0.42, -0.5, 0.08),
  DFT: dft,
  HammingWindow: cosineWindow(25 / 46, -21 / 46),
  HannWindow: cosineWindow(0.5, -0.5),
  MelWeightMatrix: melWeightMatrix,
  STFT: stft,
};
