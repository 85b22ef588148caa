import { productOf } from "../../../../compiler/ir/dim.ts";
import { range, type Shape } from "../../../../compiler/ir/types.ts";
import type { Builder } from "../builder.ts";
import type { Wire } from "../wires.ts";
import type { Rule, Rules } from "./rule.ts";

const lengthOf = (shape: Shape): number => shape.at(-1) as number;

/** Both parts of the first `bins` of the transform of `parts`, which are of `shape`: one if the signal is real. */
function transform(b: Builder, parts: readonly Wire[], shape: Shape, bins = lengthOf(shape)): Wire[] {
  const { dtype } = parts[0];
  const length = lengthOf(shape);
  const batch = shape.slice(0, -1);
  if (length === 1) return [parts[0], parts[1] ?? b.expand(b.scalar(0, dtype), shape)];
  const columns = parts.map((part) => b.reshape(part, [productOf(batch), length, 1]));
  // For a length that is no power of two, ONNX Runtime's float32 loses several digits.
  const signal = b.cast(b.op("Concat", columns, { axis: 2 }), Number.isInteger(Math.log2(length)) ? dtype : "float64");
  const spectrum = b.cast(b.narrow(b.op("DFT", [signal], { axis: 1 }), 1, 0, bins), dtype);
  return [0, 1].map((part) => b.reshape(b.narrow(spectrum, 2, part, part + 1), [...batch, bins]));
}

/** `im` with 0 in the bins that are real in the transform of any real signal of `length`. */
function realAtEnds(b: Builder, im: Wire, length: number): Wire {
  const data = Uint8Array.from(range(0, Math.floor(length / 2) + 1), (bin) => +((2 * bin) % length === 0));
  return b.where(b.constant({ dtype: "bool", shape: [data.length], data }), 0, im);
}

const rfft: Rule = (b, [x], { shape, types: [signal] }) => {
  const [re, im] = transform(b, [x], signal.shape, lengthOf(shape));
  return [re, realAtEnds(b, im, lengthOf(signal.shape))];
};

/** The forward transform of the conjugate of the whole spectrum. */
const irfft: Rule = (b, [re, given], { shape }) => {
  const length = lengthOf(shape);
  const axis = shape.length - 1;
  const mirror = b.sizes(range(Math.floor(length / 2) + 1, length).map((bin) => length - bin));
  const whole = (half: Wire, source: Wire): Wire =>
    b.op("Concat", [half, b.op("Gather", [source, mirror], { axis })], { axis });
  const im = realAtEnds(b, given, length);
  return transform(b, [whole(re, re), whole(b.op("Neg", [im]), im)], shape)[0];
};

export const FOURIER: Rules = { fft: (b, parts, { shape }) => transform(b, parts, shape), rfft, irfft };
