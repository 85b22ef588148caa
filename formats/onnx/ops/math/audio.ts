import { fail } from "../../../../compiler/ir/location.ts";
import { formatShape, range } from "../../../../compiler/ir/types.ts";
import { binsOf } from "../../../../compiler/ops/primitives/fourier/transforms.ts";
import { checkAxis } from "../../../../library/core/arguments.ts";
import { apply } from "../../../../library/core/dispatch.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, np } from "../../../../library/namespaces.ts";
import {
  asSignal,
  fftOfParts,
  inverseFftOfParts,
  irfftOfParts,
  type RealOrComplex,
  rfftToParts,
  transformAlong,
} from "../../../../library/primitives/fourier.ts";
import { iota, narrow, reshape } from "../../../../library/primitives/views.ts";
import { scalarNumberOf, scalarSizeOf, sizeTensor, tryKnown } from "../../../imported/known.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";

/** Splits a signal into its real and imaginary parts. Converting it to complex64 would lose the precision of float64. */
function partsOf(x: Tensor): RealOrComplex {
  const count = x.shape[x.ndim - 1];
  if (x.ndim < 2 || (count !== 1 && count !== 2)) {
    fail("shape-mismatch", `A signal needs a last axis of size 1 or 2, but it has the shape ${formatShape(x.shape)}.`);
  }
  return np.unstack(x, { axis: -1 });
}

function positive(value: Tensor, what: string, node: OnnxNode): number {
  const count = scalarNumberOf(value, what);
  return count >= 1 ? count : node.refuse(`It needs ${what} to be at least 1, but that is ${count}.`);
}

/** The spectrum along the last axis. */
function spectrum(parts: RealOrComplex, onesided: number, node: OnnxNode): RealOrComplex {
  if (onesided && parts.length > 1) node.refuse("A complex signal has no one-sided spectrum.");
  return onesided ? rfftToParts(parts[0]) : fftOfParts(asSignal(parts));
}

const dft: OnnxOp = ([x, given, axisInput], node) => {
  const parts = partsOf(x);
  let asked = -2;
  if (node.opset < 20) asked = node.int("axis", 1);
  else if (axisInput) asked = scalarNumberOf(axisInput, "axis");
  const axis = checkAxis("DFT", asked, x.ndim);
  if (axis === x.ndim - 1) {
    fail("invalid-axis", "The last axis holds the parts of each number, and is no axis of the signal.");
  }
  const inverse = node.int("inverse", 0);
  const onesided = node.int("onesided", 0);
  const size = positive(given ?? sizeTensor(x.shape[axis]), "the length of the transform", node);
  const length = inverse && onesided && !given ? 2 * (size - 1) : size;
  const result = transformAlong("DFT", parts, axis, inverse && onesided ? binsOf(length) : length, (lines) => {
    if (!inverse) return spectrum(lines, onesided, node);
    const sums = onesided ? [irfftOfParts(asSignal(lines), length)] : inverseFftOfParts(asSignal(lines));
    return sums.map((sum) => sum.div(length));
  });
  return np.stack(result, { axis: -1 });
};

/**
 * Adds a tiny value, far below the frame's rounding error, to two kinds of bins. Vocoders need this for their phases.
 *
 * - A bin that is exactly 0 in a frame that is not silent. Terms can cancel exactly here, where another FFT would leave
 *   rounding noise. A vocoder that computes `atan(im / re)` relies on that noise to avoid 0 / 0.
 * - A bin on the negative real axis. PyTorch gives it the phase π, but the exported `atan2` adds π only if `im > 0`, and
 *   would give -π. The first bin is always real, and with the wrong phase there a voice comes out a fifth too quiet.
 */
function withoutExactZeros([re, im]: RealOrComplex): RealOrComplex {
  const loudest = lax.stopGradient(re.abs().max({ axis: -1, keepdims: true }));
  const floor = loudest.mul(re.dtype === "float64" ? 2 ** -70 : 2 ** -40);
  const isReal = np.logicalAnd(im.equal(0), np.isfinite(loudest));
  const lifted = (part: Tensor, where: Tensor): Tensor => np.where(np.logicalAnd(isReal, where), part.add(floor), part);
  return [lifted(re, re.equal(0)), lifted(im, re.less(0))];
}

const stft: OnnxOp = ([signal, frameStep, window, frameLength], node) => {
  // PyTorch's exporter leaves out the last axis of a real signal.
  const parts = signal.ndim === 2 ? [signal] : partsOf(signal);
  if (parts[0].ndim !== 2) {
    fail("shape-mismatch", `The signal must have 3 axes, but it has ${formatShape(signal.shape)}.`);
  }
  const step = positive(frameStep, "frame_step", node);
  const length = positive(frameLength ?? sizeTensor(window ? window.size : signal.shape[1]), "frame_length", node);
  if (window && window.size !== length) node.refuse(`Its window has ${window.size} points, but a frame has ${length}.`);
  const frames = parts.map((part) => {
    const all = apply("windows", [part], { window: [1, length], strides: [1, step], dilation: [1, 1] });
    const cut = reshape(all, all.shape.toSpliced(2, 1));
    return window ? cut.mul(window) : cut;
  });
  return np.stack(withoutExactZeros(spectrum(frames, node.int("onesided", 1), node)), { axis: -1 });
};

/** A cosine-sum window: the sum over `k` of `weights[k] * cos(2πki / length)`. */
const cosineWindow =
  (...weights: number[]): OnnxOp =>
  ([given], node) => {
    const size = scalarSizeOf(given, "the size of the window");
    const dtype = node.dtype("output_datatype", "float32");
    const shorter = node.int("periodic", 1) ? 0 : 1;
    if (typeof size === "number") {
      if (size < 0) node.refuse(`Its size is ${size}.`);
      const at = (i: number): number =>
        weights.reduce((sum, weight, k) => sum + weight * Math.cos((2 * Math.PI * k * i) / (size - shorter)), 0);
      return np.array(Float64Array.from(range(0, size), at), { dtype });
    }
    const wide = dtype === "float64" ? dtype : "float32";
    const turns = iota([size], 0).astype(wide).div(sizeTensor(size, wide).sub(shorter));
    const wave = (k: number): Tensor => turns.mul(2 * Math.PI * k).cos();
    const waves = weights.map((weight, k) => wave(k).mul(weight));
    return waves.reduce((sum, wave) => sum.add(wave)).astype(dtype);
  };

/** Mels are proportional to `log(1 + hertz / MEL_BREAK)`. */
const MEL_BREAK = 700;

/** The bins of `count` points that are evenly spaced in mels. They are computed in float64 if `limits` are known. */
function melEdges(count: number, length: number, limits: readonly Tensor[], node: OnnxNode): Tensor {
  const known = limits.map((limit) => tryKnown(limit)?.[0]);
  if (!known.every((limit) => typeof limit === "number")) {
    const [rate, ...ends] = limits.map((limit) => limit.astype("float32"));
    const [low, high] = ends.map((hertz) => hertz.div(MEL_BREAK).log1p());
    const mels = np.arange(count, { dtype: "float32" }).mul(high.sub(low).div(count)).add(low);
    const scaled = mels.expm1().mul(MEL_BREAK * (length + 1));
    return scaled.div(rate).floor();
  }
  const [rate, ...ends] = known;
  const [low, high] = ends.map((hertz) => Math.log1p(hertz / MEL_BREAK));
  const hertz = range(0, count).map((i) => MEL_BREAK * Math.expm1(low + (i * (high - low)) / count));
  const edges = hertz.map((frequency) => Math.floor(((length + 1) * frequency) / rate));
  if (!edges.every((edge) => edge >= 0 && edge < binsOf(length))) {
    node.refuse("Its edges must lie between 0 and half the sample rate.");
  }
  return np.array(edges);
}

const melWeightMatrix: OnnxOp = (inputs, node) => {
  const bands = positive(inputs[0], "num_mel_bins", node);
  const length = positive(inputs[1], "dft_length", node);
  const dtype = node.dtype("output_datatype", "float32");
  const edges = melEdges(bands + 2, length, inputs.slice(2), node).astype(dtype === "float64" ? dtype : "float32");
  const [left, centre, right] = [0, 1, 2].map((first) => narrow(edges, 0, first, bands));
  const bin = iota([binsOf(length), 1], 0).astype(edges.dtype);
  const foot = np.where(bin.less(centre), left, right);
  const width = np.maximum(centre.sub(foot).abs(), 1);
  const height = np.maximum(width.sub(bin.sub(centre).abs()), 0);
  return height.div(width).astype(dtype);
};

export const AUDIO: OnnxOps = {
  BlackmanWindow: {
    opsets: [17, 29],
    attributes: ["output_datatype", "periodic"],
    shapeInputs: [0],
    run: cosineWindow(0.42, -0.5, 0.08),
  },
  DFT: {
    opsets: [17, 29],
    attributes: [{ name: "axis", before: 20 }, "inverse", "onesided"],
    shapeInputs: [1, 2],
    run: dft,
  },
  HammingWindow: {
    opsets: [17, 28],
    attributes: ["output_datatype", "periodic"],
    shapeInputs: [0],
    run: cosineWindow(25 / 46, -21 / 46),
  },
  HannWindow: {
    opsets: [17, 29],
    attributes: ["output_datatype", "periodic"],
    shapeInputs: [0],
    run: cosineWindow(0.5, -0.5),
  },
  MelWeightMatrix: {
    opsets: [17, 29],
    attributes: ["output_datatype"],
    requiredInputs: [0, 1, 2, 3, 4],
    shapeInputs: [0, 1],
    settingInputs: [3, 4],
    dtypesFrom: [],
    run: melWeightMatrix,
  },
  STFT: { opsets: [17, 29], attributes: ["onesided"], requiredInputs: [0, 1], shapeInputs: [1, 3], run: stft },
};
