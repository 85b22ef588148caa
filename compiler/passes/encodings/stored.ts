import type { TypedArray } from "../../../runtime/arrays.ts";
import type { DType } from "../../ir/dtype.ts";
import type { Graph, Value } from "../../ir/graph.ts";
import type { Emitter } from "../../ops/emitter.ts";
import type { Literal } from "../../ops/primitives/constants.ts";
import { decode } from "../../ops/primitives/dequantize.ts";
import type { EncodingName } from "../../ops/primitives/encodings.ts";
import { applyPatterns } from "../rewriter.ts";
import { BLOCK_SIZE, type BlockWeight } from "./blocks.ts";
import type { ChannelLayout } from "./channels.ts";

// Replaces constants by their encoded data and a `dequantize`. QuantizeWeights and EncodeHalves share this.

/** A smaller constant saves too little to be worth decoding. */
export const MIN_ENCODED_ELEMENTS = 1024;

/** A constant in an encoding: a code for each element, in the same order, and perhaps a scale for each channel. */
export interface ChannelWeight extends ChannelLayout {
  readonly encoding: Exclude<EncodingName, "uint4">;
  readonly dtype: DType;
  readonly codes: Int8Array | Int16Array;
  readonly scales?: Float32Array;
}

export type EncodedWeight = ChannelWeight | BlockWeight;

// Rows are transposed a few at a time, so that both sides stay in the cache.
const TRANSPOSE_ROWS = 64;

function transposed<T extends ChannelWeight["codes"]>(codes: T, columns: number): T {
  const result = codes.slice() as T;
  const rows = codes.length / columns;
  for (let first = 0; first < rows; first += TRANSPOSE_ROWS) {
    const end = Math.min(first + TRANSPOSE_ROWS, rows);
    for (let column = 0; column < columns; column++) {
      for (let row = first; row < end; row++) result[column * rows + row] = codes[row * columns + column];
    }
  }
  return result;
}

/** Emits the values of `weight` as the importer of MatMulNBits does, so that the same kernels serve both. */
function decodeBlocks(b: Emitter, weight: BlockWeight): Value {
  const { encoding, channels, terms, interleaved } = weight;
  const blocks = weight.scales.length / channels;
  const byBlock = (dtype: DType, data: TypedArray): Value =>
    b.op("const", [], { dtype, shape: [channels, blocks, data.length / (channels * blocks)], data });
  const stored = byBlock("uint8", weight.codes);
  const zero = byBlock("uint8", weight.zeros);
  const scale = byBlock("float32", weight.scales);
  const decoded = decode(b, stored, { encoding, dtype: "float32", zero, scale });
  const padded = b.reshape(decoded, [channels, blocks * BLOCK_SIZE]);
  const values = b.narrow(padded, 1, 0, terms);
  return interleaved ? b.transpose(values, [1, 0]) : values;
}

/** Returns a function that emits the values of `weight`, as a view of a `dequantize`. */
function decoder(weight: EncodedWeight): (b: Emitter, dtype: DType) => Value {
  if (weight.encoding === "uint4") return (b) => decodeBlocks(b, weight);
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

/** Returns `graph` with a `dequantize` in the place of each constant whose data `encoded` has an entry for. */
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
