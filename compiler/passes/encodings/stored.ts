import type { TypedArray } from "../../../runtime/arrays.ts";
import type { DType } from "../../ir/dtype.ts";
import type { Graph, Value } from "../../ir/graph.ts";
import type { Emitter } from "../../ops/emitter.ts";
import type { Literal } from "../../ops/primitives/constants.ts";
import { decode } from "../../ops/primitives/dequantize.ts";
import type { EncodingName } from "../../ops/primitives/encodings.ts";
import { applyPatterns } from "../rewriter.ts";
import type { Channels } from "./channels.ts";

/** A smaller constant saves too little to be worth decoding. */
export const LEAST_ENCODED = 1024;

/** A constant in an encoding: a code for each element, in the same order, and perhaps a scale for each channel. */
export interface EncodedWeight extends Channels {
  readonly encoding: EncodingName;
  readonly dtype: DType;
  readonly codes: Int8Array | Int16Array;
  readonly scales?: Float32Array;
}

// Rows are transposed a few at a time, so that both sides stay in the cache.
const STRETCH = 64;

function transposed<T extends EncodedWeight["codes"]>(codes: T, columns: number): T {
  const result = codes.slice() as T;
  const rows = codes.length / columns;
  for (let first = 0; first < rows; first += STRETCH) {
    const end = Math.min(first + STRETCH, rows);
    for (let column = 0; column < columns; column++) {
      for (let row = first; row < end; row++) result[column * rows + row] = codes[row * columns + column];
    }
  }
  return result;
}

/** Gives what emits the values of `weight`, as a view of a `dequantize`. */
function decoder(weight: EncodedWeight): (b: Emitter, dtype: DType) => Value {
  const { encoding, codes, scales, channels, run, interleaved } = weight;
  // A matrix is stored channel by channel, so that a product with one row reads it as a single stream.
  const data = interleaved ? transposed(codes, channels) : codes;
  const shape = interleaved ? [channels, codes.length / channels] : [codes.length / (channels * run), channels, run];
  return (b, dtype) => {
    const stored = b.op("const", [], { dtype: weight.dtype, shape, data });
    const scale = scales && b.op("const", [], { dtype, shape: [channels, 1], data: scales });
    const values = decode(b, stored, { encoding, dtype, scale });
    return interleaved ? b.transpose(values, [1, 0]) : values;
  };
}

/** `graph` with a `dequantize` in the place of each constant whose data `encoded` has an entry for. */
export function withEncodedWeights(graph: Graph, encoded: ReadonlyMap<TypedArray, EncodedWeight>): Graph {
  const decoders = new Map([...encoded].map(([data, weight]) => [data, decoder(weight)]));
  return applyPatterns(graph, [
    {
      name: "DecodeWeight",
      kinds: ["const", "arith.constant"],
      rewrite(b, { attributes }) {
        const { data, dtype, shape } = attributes as unknown as Literal;
        // A constant of 16-bit floats may share its data with one of float32, whose scales are not for it.
        const emit = dtype === "float32" || !encoded.get(data)?.scales ? decoders.get(data) : undefined;
        return emit && [b.reshape(emit(b, dtype), shape)];
      },
    },
  ]);
}
