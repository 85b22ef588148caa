import { productOf } from "../../../../compiler/ir/dim.ts";
import { range, type Shape } from "../../../../compiler/ir/types.ts";
import type { OnnxBuilder } from "../builder.ts";
import type { Wire } from "../wires.ts";
import type { Rule, Rules } from "./rule.ts";

const lengthOf = (shape: Shape): number => shape.at(-1) as number;

/** The real and imaginary parts of the first `bins` of a DFT. `parts` has one entry for a real signal, and else two. */
function transform(b: OnnxBuilder, parts: readonly Wire[], shape: Shape, bins = lengthOf(shape)): Wire[] {
  const { dtype } = parts[0];
  const length = lengthOf(shape);
  const batch = shape.slice(0, -1);
  if (length === 1) return [parts[0], parts[1] ?? b.expand(b.scalar(0, dtype), shape)];
  const columns = parts.map((part) => b.reshape(part, [productOf(batch), length, 1]));
  // If the length is not a power of two, ONNX Runtime's float32 DFT loses several digits.
  const signal = b.cast(b.op("Concat", columns, { axis: 2 }), Number.isInteger(Math.log2(length)) ? dtype : "float64");
  const spectrum = b.cast(b.narrow(b.op("DFT", [signal], { axis: 1 }), 1, 0, bins), dtype);
  return [0, 1].map((part) => b.reshape(b.narrow(spectrum, 2, part, part + 1), [...batch, bins]));
}

/** Zeroes the imaginary part of the DC and Nyquist bins, which are real for any real signal of `length`. */
function zeroDcAndNyquist(b: OnnxBuilder, im: Wire, length: number): Wire {
  const data = Uint8Array.from(range(0, Math.floor(length / 2) + 1), (bin) => +((2 * bin) % length === 0));
  return b.where(b.constant({ dtype: "bool", shape: [data.length], data }), 0, im);
}

const rfft: Rule = (b, [x], { shape, types: [signal] }) => {
  const [re, im] = transform(b, [x], signal.shape, lengthOf(shape));
  return [re, zeroDcAndNyquist(b, im, lengthOf(signal.shape))];
};

/** Rebuilds the whole spectrum by symmetry, and takes the forward transform of its conjugate. */
const irfft: Rule = (b, [re, given], { shape }) => {
  const length = lengthOf(shape);
  const axis = shape.length - 1;
  const mirror = b.sizes(range(Math.floor(length / 2) + 1, length).map((bin) => length - bin));
  const whole = (half: Wire, source: Wire): Wire =>
    b.op("Concat", [half, b.op("Gather", [source, mirror], { axis })], { axis });
  const im = zeroDcAndNyquist(b, given, length);
  return transform(b, [whole(re, re), whole(b.op("Neg", [im]), im)], shape)[0];
};

export const FOURIER: Rules = { fft: (b, parts, { shape }) => transform(b, parts, shape), rfft, irfft };
