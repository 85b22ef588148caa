import { attribute } from "../../../ir/attributes.ts";
import type { Value } from "../../../ir/graph.ts";
import type { OpKind } from "../../../ir/kinds.ts";
import { fail } from "../../../ir/location.ts";
import type { Emitter } from "../../emitter.ts";
import { multiPrimitive, type Primitive, type Tangent } from "../../primitive.ts";
import { allBatched } from "../../rules/batching.ts";
import { allocate } from "../../rules/strided.ts";
import { forEachLine, lineType } from "./lines.ts";
import { newLine, swapped, transformOfLength } from "./reference.ts";

// The Fourier ops as they are traced. None scales its result. The pass `LowerFourier` turns them into the ops of
// `stages.ts`.

/** How many bins of the spectrum of `length` real values are independent. The rest are their conjugates. */
export const binsOf = (length: number): number => Math.floor(length / 2) + 1;

/** Materializes the symbolic zeros among `tangents`, which all have one type. */
function withZeros(b: Emitter, tangents: readonly Tangent[]): Value[] {
  const { type } = tangents.find(Boolean) as Value;
  return tangents.map((tangent) => tangent ?? b.zeros(type));
}

const linearAlongLines = (name: OpKind): Pick<Primitive, "name" | "jvp" | "batch" | "lower"> => ({
  name,
  jvp: (b, { primal, tangents, attributes }) => ({
    outputs: primal(),
    tangents: b.emit(name, withZeros(b, tangents), attributes),
  }),
  batch: (b, op) => {
    const outputs = b.emit(name, allBatched(b, op), op.attributes);
    return { outputs, batched: outputs.map(() => true) };
  },
  lower: null,
});

/** Half of a spectrum of `length`, with the bins that also stand for their mirror images multiplied by `factor`. */
export function weighMirrored(b: Emitter, parts: readonly Value[], length: number, factor: number): Value[] {
  const bin = b.iota([binsOf(length)], 0);
  const mirrored = b.op("and", [b.op("lt", [0, bin]), b.op("lt", [bin, Math.ceil(length / 2)])]);
  const weights = b.select(mirrored, b.scalar(factor, parts[0].type.dtype), 1);
  return parts.map((part) => b.mul(part, weights));
}

/** The discrete Fourier transform along the last axis, from real and imaginary parts to real and imaginary parts. */
export const fft = multiPrimitive({
  ...linearAlongLines("fft"),
  arity: 2,
  attributes: {},
  infer(parts, _, { sizes }) {
    lineType("fft", parts, sizes);
    return [parts[0], parts[0]];
  },
  evaluate(parts, _, { outputs }) {
    const length = parts[0].shape.at(-1) as number;
    const transform = transformOfLength(length);
    const results = outputs.map(allocate);
    forEachLine(parts, (line, row) => {
      for (const [i, part] of transform(line).entries()) results[i].set(part, row * length);
    });
    return results;
  },
  transpose: (b, { cotangents }) => b.emit("fft", withZeros(b, cotangents).reverse()).toReversed(),
});

/** The first half of the spectrum of real values. */
export const rfft = multiPrimitive({
  ...linearAlongLines("rfft"),
  arity: 1,
  attributes: {},
  infer(inputs, _, { sizes }) {
    const { dtype, batch, length } = lineType("rfft", inputs, sizes);
    const part = { dtype, shape: [...batch, binsOf(length)] };
    return [part, part];
  },
  evaluate(inputs, _, { outputs }) {
    const length = inputs[0].shape.at(-1) as number;
    const transform = transformOfLength(length);
    const results = outputs.map(allocate);
    const bins = binsOf(length);
    forEachLine(inputs, (line, row) => {
      const spectrum = transform(line);
      spectrum[1][0] = 0;
      if (length % 2 === 0) spectrum[1][bins - 1] = 0;
      for (const [i, part] of spectrum.entries()) results[i].set(part.subarray(0, bins), row * bins);
    });
    return results;
  },
  transpose(b, { types: [x], cotangents }) {
    const length = x.shape.at(-1) as number;
    return b.emit("irfft", weighMirrored(b, withZeros(b, cotangents), length, 0.5), { length });
  },
});

/**
 * The inverse of `rfft`, multiplied by `length`. It ignores the imaginary parts that are always 0 in a real signal's
 * spectrum.
 */
export const irfft = multiPrimitive<{ length: number }>({
  ...linearAlongLines("irfft"),
  arity: 2,
  attributes: { length: attribute.positive },
  infer(parts, { length }, { sizes }) {
    const { dtype, batch, length: bins } = lineType("irfft", parts, sizes);
    if (bins !== binsOf(length)) {
      fail("shape-mismatch", `irfft needs ${binsOf(length)} bins for a length of ${length}, but got ${bins}.`);
    }
    return [{ dtype, shape: [...batch, length] }];
  },
  evaluate(parts, { length }, { outputs }) {
    const transform = transformOfLength(length);
    const result = allocate(outputs[0]);
    const whole = newLine(length);
    forEachLine(parts, ([re, im], row) => {
      whole[0].set(re);
      for (let bin = 1; 2 * bin < length; bin++) {
        whole[0][length - bin] = re[bin];
        whole[1][bin] = im[bin];
        whole[1][length - bin] = -im[bin];
      }
      result.set(transform(swapped(whole))[1], row * length);
    });
    return [result];
  },
  transpose: (b, { cotangents, attributes: { length } }) =>
    weighMirrored(b, b.emit("rfft", withZeros(b, cotangents)), length, 2),
});
