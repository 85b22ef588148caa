import { addDims, ceilDivDims, type Dim, mulDims, subDims } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { axesOf, range } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import {
  checkAxes,
  checkAxis,
  checkChoice,
  checkCount,
  checkFlag,
  checkOptions,
  checkPositives,
} from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { cast } from "../core/operands.ts";
import { checkAboveZero } from "../core/ranges.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { fft, pad } from "../np/index.ts";
import { op, toFloat, toScalar } from "../primitives/pointwise.ts";
import { meanKeepdims, toWorkingDType } from "../primitives/reduce.ts";
import { broadcast, iota, moveAxis, narrow, padAxis, reshape, transpose } from "../primitives/views.ts";
import { jitWhenLarge } from "../transforms/large-calls.ts";
import { type Window, windowOf } from "./windows.ts";

interface SegmentOptions {
  /** The sampling frequency, which gives the frequencies and times their unit. The default is 1. */
  readonly fs?: TensorLike;
  /** The default is "hann". */
  readonly window?: Window;
  /** The length of a segment. For `stft` the default is 256, or that of the window; for `istft` it follows from the bins. */
  readonly nperseg?: number | null;
  /** How many samples a segment shares with the next. The default is half of them. */
  readonly noverlap?: number | null;
  /** The length of the transform, to which each segment is padded with zeros. */
  readonly nfft?: number | null;
}

export interface StftOptions extends SegmentOptions {
  /** What to subtract from each segment: nothing, the default, its mean, or the line that fits it best. */
  readonly detrend?: false | "constant" | "linear";
  /** Whether a real signal returns only the frequencies that are not negative. The default is true. */
  readonly returnOnesided?: boolean;
  /** How to extend both ends by half a segment, so that the first is centred on the first sample. The default is "zeros". */
  readonly boundary?: "zeros" | "even" | "odd" | "constant" | null;
  /** Whether to append zeros until the last segment is complete. The default is true. */
  readonly padded?: boolean;
  /** The axis of time. The default is the last. */
  readonly axis?: number;
}

export interface IstftOptions extends SegmentOptions {
  /** Whether the spectra are one-sided, and the signal real. The default is true. */
  readonly inputOnesided?: boolean;
  /** Whether `stft` extended the ends, in which case they are removed. The default is true. */
  readonly boundary?: boolean;
  /** The default is the last axis. */
  readonly timeAxis?: number;
  /** The default is the second-to-last axis. */
  readonly freqAxis?: number;
}

interface Framing {
  readonly length: number;
  readonly hop: number;
  readonly nfft: number;
  readonly isOnesided: boolean;
}

function framingOf(caller: string, length: number, { noverlap, nfft }: SegmentOptions, isOnesided: boolean): Framing {
  const overlap = checkCount(caller, "noverlap", noverlap ?? Math.floor(length / 2));
  const size = checkCount(caller, "nfft", nfft ?? length);
  if (overlap >= length)
    fail(
      "invalid-option",
      `The noverlap of ${caller} must be less than the ${length} samples of a segment, but is ${overlap}.`,
    );
  if (size < length)
    fail(
      "invalid-option",
      `The nfft of ${caller} must be at least the ${length} samples of a segment, but is ${size}.`,
    );
  return { length, hop: length - overlap, nfft: size, isOnesided };
}

const realTypeOf = ({ dtype }: Tensor): DType => (dtype === "float64" ? dtype : "float32");
const counting = (count: Dim, dtype: DType): Tensor => cast(iota([count], 0), dtype);

function samplingRate(caller: string, fs: TensorLike, dtype: DType): Tensor {
  checkAboveZero(caller, "fs", fs);
  return toScalar(caller, "fs", fs, dtype);
}

/** Extends the last axis of `x` by `count` samples at each end. */
function extended(x: Tensor, count: number, boundary: NonNullable<StftOptions["boundary"]>): Tensor {
  const widths = x.shape.map((_, axis) => (axis === x.ndim - 1 ? [count, count] : [0, 0]));
  if (boundary === "zeros") return pad(x, widths);
  if (boundary === "constant") return pad(x, widths, { mode: "edge" });
  return pad(x, widths, { mode: "reflect", reflectType: boundary });
}

function detrended(segments: Tensor, length: number, trend: StftOptions["detrend"]): Tensor {
  if (!trend) return segments;
  const last = [segments.ndim - 1];
  const centred = segments.sub(meanKeepdims(segments, last));
  if (trend === "constant" || length === 1) return centred;
  const ramp = counting(length, realTypeOf(segments)).sub((length - 1) / 2);
  return centred.sub(ramp.mul(meanKeepdims(centred.mul(ramp), last).div((length ** 2 - 1) / 12)));
}

type Analysis = Framing & Required<Pick<StftOptions, "detrend" | "boundary" | "padded" | "axis">>;

const analyse = jitWhenLarge(({ x, window }: Record<"x" | "window", Tensor>, settings: Analysis) => {
  const { length, hop, nfft, isOnesided, detrend, boundary, padded, axis } = settings;
  const last = x.ndim - 1;
  let samples = moveAxis(x, axis, last);
  if (boundary) samples = extended(samples, Math.floor(length / 2), boundary);
  if (padded) {
    const beyondFirst = subDims(samples.shape[last], length);
    const missing = subDims(mulDims(ceilDivDims(beyondFirst, hop), hop), beyondFirst);
    samples = padAxis("signal.stft", samples, last, 0, missing);
  }
  const ones = x.shape.map(() => 1);
  const windows = apply("windows", [samples], {
    window: ones.with(last, length),
    strides: ones.with(last, hop),
    dilation: ones,
  });
  const segments = detrended(reshape(windows, [...windows.shape.slice(0, x.ndim), length]), length, detrend);
  const tapered = segments.mul(window.div(window.sum().abs()));
  return moveAxis((isOnesided ? fft.rfft : fft.fft)(tapered, { n: nfft }), x.ndim, axis);
});

/**
 * Returns the short-time Fourier transform. In the spectra, the frequencies replace the time axis, and the segments are
 * a new last axis. Each spectrum is divided by the sum of the window.
 */
export function stft(x: TensorLike, options?: StftOptions): [frequencies: Tensor, times: Tensor, spectra: Tensor] {
  const caller = "signal.stft";
  const settings = checkOptions(caller, options, [
    "fs",
    "window",
    "nperseg",
    "noverlap",
    "nfft",
    "detrend",
    "returnOnesided",
    "boundary",
    "padded",
    "axis",
  ]);
  const {
    fs = 1,
    window = "hann",
    nperseg,
    detrend = false,
    returnOnesided = true,
    boundary = "zeros",
    padded = true,
  } = settings;
  if (detrend !== false) checkChoice(caller, "detrend", detrend, ["constant", "linear"]);
  if (boundary !== null) checkChoice(caller, "boundary", boundary, ["zeros", "even", "odd", "constant"]);
  checkFlag(caller, "padded", padded);
  const samples = toWorkingDType(toFloat(caller, x));
  const dtype = realTypeOf(samples);
  const rate = samplingRate(caller, fs, dtype);
  const axis = checkAxis(caller, settings.axis ?? -1, samples.ndim);
  const size = samples.type.shape[axis];
  const asked = nperseg === undefined || nperseg === null ? undefined : checkPositives(caller, "nperseg", [nperseg])[0];
  // As in SciPy, a named window shrinks to a short signal.
  const longest = typeof size === "number" ? Math.max(size, 1) : Infinity;
  const taper = windowOf(caller, window, typeof window === "string" ? Math.min(asked ?? 256, longest) : asked, dtype);
  if (typeof size === "number" && size < taper.size)
    shapeMismatch(caller, `a signal of ${taper.size} or more samples`, [samples.shape]);
  const isOnesided = checkFlag(caller, "returnOnesided", returnOnesided) && samples.dtype !== "complex64";
  const framing = framingOf(caller, taper.size, settings, isOnesided);
  const { length, hop, nfft } = framing;

  const work = mulDims(samples.size, Math.ceil(nfft / hop));
  const spectra = analyse(work, { x: samples, window: taper }, { ...framing, detrend, boundary, padded, axis });
  const bins = counting(spectra.shape[axis], dtype);
  const signed = isOnesided ? bins : op("select", bins.less(nfft / 2), bins, bins.sub(nfft));
  const centres = counting(spectra.shape[samples.ndim], dtype)
    .mul(hop)
    .add(boundary ? 0 : length / 2);
  return [signed.mul(rate.div(nfft)), centres.div(rate), spectra];
}

/** Returns the sum of `[..., count, length]` segments, each placed `hop` after the one before. */
function overlapAdd(segments: Tensor, { length, hop }: Framing): Tensor {
  const axis = segments.ndim - 2;
  const batch = segments.shape.slice(0, axis);
  const count = segments.shape[axis];
  // Split each segment into blocks of one hop. Block j of segment i is then added to block i + j of the result.
  const blocks = Math.ceil(length / hop);
  const whole = padAxis("signal.istft", segments, axis + 1, 0, blocks * hop - length);
  const shifted = range(0, blocks).map((j) =>
    padAxis("signal.istft", narrow(whole, axis + 1, j * hop, hop), axis, j, blocks - 1 - j),
  );
  const sums = reshape(
    shifted.reduce((sum, block) => sum.add(block)),
    [...batch, mulDims(addDims(count, blocks - 1), hop)],
  );
  return narrow(sums, axis, 0, addDims(mulDims(subDims(count, 1), hop), length));
}

type Synthesis = Framing & { readonly boundary: boolean; readonly timeAxis: number; readonly freqAxis: number };

const synthesize = jitWhenLarge(({ spectra, window }: Record<"spectra" | "window", Tensor>, settings: Synthesis) => {
  const { length, nfft, isOnesided, boundary, timeAxis, freqAxis } = settings;
  const batch = axesOf(spectra.shape).filter((axis) => axis !== timeAxis && axis !== freqAxis);
  const last = batch.length;
  const inverses = (isOnesided ? fft.irfft : fft.ifft)(transpose(spectra, [...batch, timeAxis, freqAxis]), { n: nfft });
  const sums = overlapAdd(narrow(inverses, last + 1, 0, length).mul(window.mul(window.sum())), settings);
  const weights = overlapAdd(broadcast(window.square(), [spectra.shape[timeAxis], length]), settings);
  const samples = sums.div(op("select", weights.greater(1e-10), weights, 1));
  const margin = boundary ? Math.floor(length / 2) : 0;
  const inner = narrow(samples, last, margin, subDims(samples.shape[last], 2 * margin));
  return moveAxis(inner, last, freqAxis < timeAxis ? timeAxis - 1 : timeAxis);
});

/** Returns the inverse of `stft` with the same options. The signal includes the zeros that `stft` added to its end. */
export function istft(Zxx: TensorLike, options?: IstftOptions): [times: Tensor, x: Tensor] {
  const caller = "signal.istft";
  const settings = checkOptions(caller, options, [
    "fs",
    "window",
    "nperseg",
    "noverlap",
    "nfft",
    "inputOnesided",
    "boundary",
    "timeAxis",
    "freqAxis",
  ]);
  const { fs = 1, window = "hann", nperseg, noverlap, inputOnesided = true, boundary = true } = settings;
  checkFlag(caller, "boundary", boundary);
  const isOnesided = checkFlag(caller, "inputOnesided", inputOnesided);
  const rate = samplingRate(caller, fs, "float32");
  const spectra = cast(toFloat(caller, Zxx), "complex64");
  const { shape } = spectra.type;
  if (shape.length < 2) shapeMismatch(caller, "an axis of frequencies and one of segments", [shape]);
  const [timeAxis, freqAxis] = checkAxes(caller, [settings.timeAxis ?? -1, settings.freqAxis ?? -2], shape.length);
  const bins = shape[freqAxis];
  if (typeof bins !== "number" || bins === 0 || shape[timeAxis] === 0) {
    return shapeMismatch(caller, "a fixed number of frequencies, and at least one segment", [shape]);
  }
  const natural = isOnesided ? 2 * (bins - 1) : bins;
  const [length] = checkPositives(caller, "nperseg", [nperseg ?? natural]);
  // One-sided spectra of an odd length have as many bins as those of the even length below.
  const nfft = settings.nfft ?? (isOnesided && length === natural + 1 ? length : natural);
  const framing = framingOf(caller, length, { noverlap, nfft }, isOnesided);
  const operands = { spectra, window: windowOf(caller, window, length, "float32") };
  const x = synthesize(spectra.size, operands, { ...framing, boundary, timeAxis, freqAxis });
  return [counting(x.shape[freqAxis < timeAxis ? timeAxis - 1 : timeAxis], "float32").div(rate), x];
}
