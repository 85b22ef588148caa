import type { TypedArray } from "../../../runtime/arrays.ts";
import type { Graph } from "../../ir/graph.ts";
import { ENCODINGS } from "../../ops/primitives/encodings.ts";
import { asBlocks, blockValue } from "./blocks.ts";
import { type ChannelLayout, findWeights, type WeightChannels } from "./channels.ts";
import { asHalves } from "./halves.ts";
import { type EncodedWeight, MIN_ENCODED_ELEMENTS, withEncodedWeights } from "./stored.ts";

// QuantizeWeights, for the option `quantize`: rounds large weights to fewer bits.
//
//   %w = const : f32[512, 64]     ->     %w = transpose (dequantize (const : i8[64, 512]), 0, (const : f32[64, 1]))

/** What the large weights can be stored as. */
export type Quantization = "int4" | "int8" | "float16";

/** What quantizing did to the weights of a function. */
export interface QuantizationReport {
  /** How many tensors were rounded. */
  readonly tensors: number;
  /** Their size as float32, and as they are stored now. */
  readonly bytesBefore: number;
  readonly bytesAfter: number;
  /** The largest relative error of one of them: the norm of its change, over its norm. */
  readonly error: number;
}

const INT8_STEPS = 127;

const channelOf = ({ channels, run }: ChannelLayout, position: number): number => Math.floor(position / run) % channels;

function asInt8(exact: TypedArray, channels: ChannelLayout): EncodedWeight {
  const scales = new Float32Array(channels.channels);
  const codes = new Int8Array(exact.length);
  for (let i = 0; i < exact.length; i++) {
    const channel = channelOf(channels, i);
    scales[channel] = Math.max(scales[channel], Math.abs(exact[i]) / INT8_STEPS);
  }
  for (let i = 0; i < exact.length; i++) {
    codes[i] = Math.max(Math.min(Math.round(exact[i] / scales[channelOf(channels, i)]), INT8_STEPS), -INT8_STEPS);
  }
  return { ...channels, encoding: "integer", dtype: "int8", codes, scales };
}

const QUANTIZERS: Record<Quantization, (exact: TypedArray, channels: ChannelLayout) => EncodedWeight | undefined> = {
  // Embeddings, which are often the output layer too, and the filters of convolutions lose too much in 4 bits.
  int4: (exact, channels) => asBlocks(exact, channels) ?? asInt8(exact, channels),
  int8: asInt8,
  float16: (exact, channels) => asHalves(exact, "float16", channels),
};

/** Returns a function that decodes `weight` at a position. */
function valuesOf(weight: EncodedWeight): (position: number) => number {
  if (weight.encoding === "uint4") return (position) => blockValue(weight, position);
  const { codes, scales } = weight;
  const { evaluate } = ENCODINGS[weight.encoding];
  return (position) => evaluate(codes[position], 0) * (scales ? scales[channelOf(weight, position)] : 1);
}

/** The norm of the change, over the norm of the values. It is not finite if the encoding cannot hold some value. */
function relativeError(exact: TypedArray, weight: EncodedWeight): number {
  const valueAt = valuesOf(weight);
  let changed = 0;
  let total = 0;
  for (let i = 0; i < exact.length; i++) {
    changed += (Math.fround(valueAt(i)) - exact[i]) ** 2;
    total += exact[i] ** 2;
  }
  return changed === 0 ? 0 : Math.sqrt(changed / total);
}

/** Returns `graph` with each large float32 constant that a product multiplies by, or that embeds ids, rounded to `kind`. */
export function quantizeWeights(
  graph: Graph,
  kind: Quantization,
  known: WeightChannels,
  onQuantized?: (report: QuantizationReport) => void,
): Graph {
  const encoded = new Map<TypedArray, EncodedWeight>();
  const report = { tensors: 0, bytesBefore: 0, bytesAfter: 0, error: 0 };
  for (const [data, { dtype, channels }] of findWeights(graph, known)) {
    const weight = dtype === "float32" && data.length >= MIN_ENCODED_ELEMENTS && QUANTIZERS[kind](data, channels);
    if (!weight) continue;
    const zeroBytes = weight.encoding === "uint4" ? weight.zeros.byteLength : 0;
    const bytes = weight.codes.byteLength + (weight.scales?.byteLength ?? 0) + zeroBytes;
    const error = relativeError(data, weight);
    if (bytes >= data.byteLength || !Number.isFinite(error)) continue;
    encoded.set(data, weight);
    report.tensors++;
    report.bytesBefore += data.byteLength;
    report.bytesAfter += bytes;
    report.error = Math.max(report.error, error);
  }
  onQuantized?.(report);
  return withEncodedWeights(graph, encoded);
}
