import type { TypedArray } from "../../runtime/arrays.ts";
import { halfBits } from "../ir/half.ts";
import { type Expr, type LoadExpr, reachable } from "../loops/expr.ts";
import { strideOf, type Variable } from "../loops/index-math.ts";
import { type Encoding, expand } from "./expand.ts";
import { type BufferLocation, expressionsOf, factorsOf, type Kernel, type Program } from "./kernel.ts";

// Quantizing comes after fusion, so it sees weights as they are after folding, and which way a product runs through them.
// The kernels do not change: they get the rounded weights as float32.

/** A weight as the weights file holds it. */
export interface QuantizedWeight {
  readonly encoding: Encoding;
  readonly bytes: Uint8Array;
  /** The norm of what rounding changed, over the norm of the weight. */
  readonly error: number;
}

// A smaller weight saves too little to be worth its error.
const LEAST_WEIGHTS = 1024;
// A table with shorter rows is more likely to hold exact data, such as coordinates, than embeddings.
const LEAST_EMBEDDING = 32;
const INT8_STEPS = 127;

type Channels = Omit<Extract<Encoding, { kind: "int8" }>, "kind">;

/** Gives each output channel its own scale. It is the finest axis of the weight that the product does not sum along. */
function channelsOf({ outer, inner }: Kernel, { index }: LoadExpr, length: number): Channels {
  const strides = (variables: readonly Variable[]): number[] =>
    variables
      .map((variable) => strideOf(index, variable))
      .flatMap((stride) => (typeof stride === "number" && stride !== 0 ? Math.abs(stride) : []));
  const run = Math.min(length, ...strides(outer));
  const period = Math.min(length, ...strides(inner).filter((stride) => stride > run));
  return { channels: Math.ceil(period / run), run };
}

/** The length of a row, if `load` looks up long rows by ids. */
function embeddingWidth({ index }: LoadExpr): number | undefined {
  const [id, ...others] = index.terms.filter(({ atom }) => atom.kind === "computed");
  return others.length === 0 && typeof id?.scale === "number" && id.scale >= LEAST_EMBEDDING ? id.scale : undefined;
}

function asInt8(data: Float32Array, channels: number, run: number): Uint8Array {
  const bytes = new Uint8Array(4 * channels + data.length);
  const [scales, steps] = [new Float32Array(bytes.buffer, 0, channels), new Int8Array(bytes.buffer, 4 * channels)];
  const channelOf = (i: number): number => Math.floor(i / run) % channels;
  for (let i = 0; i < data.length; i++) {
    const channel = channelOf(i);
    scales[channel] = Math.max(scales[channel], Math.abs(data[i]) / INT8_STEPS);
  }
  for (let i = 0; i < data.length; i++) {
    steps[i] = Math.max(Math.min(Math.round(data[i] / scales[channelOf(i)]), INT8_STEPS), -INT8_STEPS);
  }
  return bytes;
}

/** Nothing if a value is beyond the range of float16. */
function asFloat16(data: Float32Array): Uint8Array | undefined {
  const halves = new Uint16Array(data.length);
  for (let i = 0; i < data.length; i++) halves[i] = halfBits("float16", data[i]);
  return halves.some((bits) => (bits & 0x7c00) === 0x7c00) ? undefined : new Uint8Array(halves.buffer);
}

function relativeError(exact: Float32Array, rounded: Float32Array): number {
  let [changed, total] = [0, 0];
  for (let i = 0; i < exact.length; i++) {
    changed += (rounded[i] - exact[i]) ** 2;
    total += exact[i] ** 2;
  }
  return changed === 0 ? 0 : Math.sqrt(changed / total);
}

/** The location of `data` when it is rounded, unless `encoding` cannot hold its values or would save nothing. */
function quantizedHome(exact: Float32Array, encoding: Encoding): BufferLocation | undefined {
  const bytes = encoding.kind === "int8" ? asInt8(exact, encoding.channels, encoding.run) : asFloat16(exact);
  if (!bytes || bytes.length >= exact.byteLength) return undefined;
  const data = new Float32Array(exact.length);
  expand(bytes, encoding, data);
  const error = relativeError(exact, data);
  if (!Number.isFinite(error)) return undefined;
  return { kind: "constant", data, quantized: { encoding, bytes, error } };
}

/** `program` with each large float32 constant that a product multiplies by, or that embeds ids, rounded to `kind`. */
export function quantizeWeights(program: Program, kind: Encoding["kind"]): Program {
  const rounded = new Map<TypedArray, BufferLocation | undefined>();
  const round = ({ buffer }: LoadExpr, channelsIn: (length: number) => Channels): void => {
    const location = program.locations.get(buffer);
    if (location?.kind !== "constant" || buffer.dtype !== "float32") return;
    const { data } = location;
    if (data.length < LEAST_WEIGHTS || rounded.has(data)) return;
    rounded.set(
      data,
      quantizedHome(data as Float32Array, kind === "int8" ? { kind, ...channelsIn(data.length) } : { kind }),
    );
  };
  for (const kernel of program.kernels) {
    const loads = (expressions: readonly Expr[]): LoadExpr[] => expressions.filter((expr) => expr.op === "load");
    for (const load of loads(reachable(factorsOf(kernel)))) {
      round(load, (length) => channelsOf(kernel, load, length));
    }
    if (!kernel.ops.some((op) => op.kind === "gather")) continue;
    for (const load of loads(expressionsOf(kernel))) {
      const run = embeddingWidth(load);
      if (run) round(load, (length) => ({ channels: Math.ceil(length / run), run }));
    }
  }
  const homeFor = (location: BufferLocation): BufferLocation =>
    (location.kind === "constant" && rounded.get(location.data)) || location;
  return {
    ...program,
    locations: new Map([...program.locations].map(([buffer, location]) => [buffer, homeFor(location)])),
  };
}

/** The weights of `programs` that are quantized, by their rounded values. */
export const quantizedWeightsOf = (programs: readonly Program[]): Map<TypedArray, QuantizedWeight> =>
  new Map(
    programs
      .flatMap((program) => [...program.locations.values()])
      .flatMap((location) =>
        location.kind === "constant" && location.quantized ? [[location.data, location.quantized] as const] : [],
      ),
  );

/** What quantizing did to the weights of a function. */
export interface QuantizationReport {
  /** How many tensors were rounded. */
  readonly tensors: number;
  /** Their size as float32, and in the weights file. */
  readonly bytesBefore: number;
  readonly bytesAfter: number;
  /** The largest relative error of one of them: the norm of its change, over its norm. */
  readonly error: number;
}

export function quantizationReport(program: Program): QuantizationReport {
  const weights = [...quantizedWeightsOf([program])];
  return {
    tensors: weights.length,
    bytesBefore: weights.reduce((sum, [data]) => sum + data.byteLength, 0),
    bytesAfter: weights.reduce((sum, [, { bytes }]) => sum + bytes.length, 0),
    error: weights.reduce((most, [, { error }]) => Math.max(most, error), 0),
  };
}
