import type { TypedArray } from "../../../runtime/arrays.ts";
import type { Graph, Value } from "../../ir/graph.ts";
import { halfValue } from "../../ir/half.ts";
import type { Shape } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { decode } from "../../ops/primitives/dequantize.ts";
import type { Pattern } from "../pattern.ts";
import { applyPatterns } from "../rewriter.ts";
import { type Channels, findWeights } from "./channels.ts";
import { HALF_BITS, LEAST_ENCODED } from "./halves.ts";

/** What the large weights can be stored as. */
export type Quantization = "int8" | "float16";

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

/** A weight in a smaller encoding. */
interface Rounded {
  readonly bytes: number;
  valueAt(position: number): number;
  emit(b: Emitter, shape: Shape): Value;
}

const INT8_STEPS = 127;

function asInt8(exact: Float32Array, { channels, run }: Channels): Rounded {
  const scales = new Float32Array(channels);
  const steps = new Int8Array(exact.length);
  const channelOf = (i: number): number => Math.floor(i / run) % channels;
  for (let i = 0; i < exact.length; i++) {
    const channel = channelOf(i);
    scales[channel] = Math.max(scales[channel], Math.abs(exact[i]) / INT8_STEPS);
  }
  for (let i = 0; i < exact.length; i++) {
    steps[i] = Math.max(Math.min(Math.round(exact[i] / scales[channelOf(i)]), INT8_STEPS), -INT8_STEPS);
  }
  return {
    bytes: steps.byteLength + scales.byteLength,
    valueAt: (i) => Math.fround(steps[i] * scales[channelOf(i)]),
    emit(b, shape) {
      const byChannel = [exact.length / (channels * run), channels, run];
      const stored = b.op("const", [], { dtype: "int8", shape: byChannel, data: steps });
      const scale = b.op("const", [], { dtype: "float32", shape: [channels, 1], data: scales });
      return b.reshape(decode(b, stored, { encoding: "integer", dtype: "float32", scale }), shape);
    },
  };
}

function asFloat16(exact: Float32Array): Rounded {
  const data = HALF_BITS.float16(exact);
  return {
    bytes: data.byteLength,
    valueAt: (i) => halfValue("float16", data[i]),
    emit: (b, shape) =>
      decode(b, b.op("const", [], { dtype: "uint16", shape, data }), { encoding: "float16", dtype: "float32" }),
  };
}

const ROUNDINGS: Record<Quantization, (exact: Float32Array, channels: Channels) => Rounded> = {
  int8: asInt8,
  float16: asFloat16,
};

/** It is not finite if the encoding cannot hold some value. */
function relativeError(exact: Float32Array, rounded: Rounded): number {
  let changed = 0;
  let total = 0;
  for (let i = 0; i < exact.length; i++) {
    changed += (rounded.valueAt(i) - exact[i]) ** 2;
    total += exact[i] ** 2;
  }
  return changed === 0 ? 0 : Math.sqrt(changed / total);
}

/** `graph` with each large float32 constant that a product multiplies by, or that embeds ids, rounded to `kind`. */
export function quantizeWeights(
  graph: Graph,
  kind: Quantization,
  onQuantized?: (report: QuantizationReport) => void,
): Graph {
  const replaced = new Map<TypedArray, Rounded>();
  const report = { tensors: 0, bytesBefore: 0, bytesAfter: 0, error: 0 };
  for (const [data, channels] of findWeights(graph)) {
    if (data.length < LEAST_ENCODED) continue;
    const rounded = ROUNDINGS[kind](data as Float32Array, channels);
    const error = relativeError(data as Float32Array, rounded);
    if (rounded.bytes >= data.byteLength || !Number.isFinite(error)) continue;
    replaced.set(data, rounded);
    report.tensors++;
    report.bytesBefore += data.byteLength;
    report.bytesAfter += rounded.bytes;
    report.error = Math.max(report.error, error);
  }
  onQuantized?.(report);
  const replace: Pattern = {
    name: "QuantizeWeights",
    kinds: ["const", "arith.constant"],
    rewrite(b, { attributes: { data, dtype, shape } }) {
      const rounded = dtype === "float32" ? replaced.get(data as TypedArray) : undefined;
      return rounded && [rounded.emit(b, shape as Shape)];
    },
  };
  return applyPatterns(graph, [replace]);
}
