import { addDims, type Dim, namedDim } from "../ir/dim.ts";
import { Graph, type Value } from "../ir/graph.ts";
import { NameSupply } from "../ir/names.ts";
import { signatureOf } from "../ir/signature.ts";
import type { Shape } from "../ir/types.ts";
import type { Emitter } from "../ops/emitter.ts";
import { buildReplacement, walkAndEmit } from "../ops/walk.ts";
import type { Append } from "./appends.ts";

// A cache that grows becomes a buffer with room to spare, whose start is the cache:
//
//   func @step(%keys: f32[past, 64], …)            func @step(%buffer: f32[capacity, 64], …, %length: f32[past, 0])
//     %all = concatenate %keys, %new          →      %next = dynamic_update_slice %buffer, %new, past, 0
//     return %all                                    %all = slice %next : f32[n + past, 64]
//                                                    return %next
//
// That is an ordinary update, which the buffer plan makes in place. The empty parameter is there to name the length.

/** A parameter that is to become a prefix of a buffer. */
export interface GrowingParameter {
  readonly axis: number;
  /** The named size that the buffer has along `axis`. */
  readonly capacity: string;
  /** The result that becomes the next value of the buffer. */
  readonly result?: number;
  /** Set if that result only adds entries. Otherwise the whole result is written to the buffer. */
  readonly append?: Append;
  /** Set if the host zeroes the padding before the call, so that the function writes only the new entries. */
  readonly hostClears?: boolean;
}

/** Writes `parts` into `buffer` one after another along `axis`, from `start` on. */
function writeAt(b: Emitter, buffer: Value, parts: readonly Value[], axis: number, start: Dim): Value {
  let result = buffer;
  let next = start;
  for (const part of parts) {
    const starts = part.type.shape.map((_, i) => b.size(i === axis ? next : 0));
    result = b.op("dynamic_update_slice", [result, part, ...starts]);
    next = addDims(next, part.type.shape[axis]);
  }
  return result;
}

/** Writes `fresh`, of `[batch, heads, tokens, size]`, into each example of `buffer` from its own start on. */
function writeByExample(b: Emitter, buffer: Value, fresh: Value, starts: Value): Value {
  const [batch, , tokens] = fresh.type.shape;
  const shape = [batch, tokens];
  const positions = b.add(b.iota(shape, 1), b.reshape(starts, [batch, 1]));
  const operands = [buffer, b.transpose(fresh, [0, 2, 1, 3]), b.iota(shape, 0), positions];
  return b.op("scatter", operands, { axes: [0, 2], combine: "set" });
}

/**
 * Writes the new entries of a cache into `buffer`. `operands` are those of its append op, and `change` is applied to
 * each.
 */
function writeAppended(
  b: Emitter,
  buffer: Value,
  { axis, append, hostClears }: GrowingParameter,
  [past, ...operands]: readonly Value[],
  change = (entries: Value): Value => entries,
): Value {
  const length = past.type.shape[axis];
  if (!append?.starts) return writeAt(b, buffer, operands.map(change), axis, length);
  const [fresh, ownStarts] = operands;
  // A padded example's new entries stop short of the new end, and the rest must be zero.
  const cleared = hostClears ? buffer : writeAt(b, buffer, [b.zeros(fresh.type)], axis, length);
  return writeByExample(b, cleared, change(fresh), ownStarts);
}

/** Adds an empty parameter whose only purpose is to pass `sizes` in its shape. */
export const addSizeParameter = (b: Emitter, sizes: Shape): Value =>
  b.builder.addParameter({ dtype: "float32", shape: [...sizes, 0] }, "length");

/** Adds a parameter like `original`, or the buffer that replaces it if it is a `cache`. */
function addBufferParameter(b: Emitter, { type, name }: Value, cache: GrowingParameter | undefined): Value {
  if (!cache) return b.builder.addParameter(type, name);
  // 16-bit floats are stored as float32, so the memory is the same.
  const dtype = cache.append?.widened ? "float32" : type.dtype;
  return b.builder.addParameter({ dtype, shape: type.shape.with(cache.axis, namedDim(cache.capacity)) }, name);
}

/** Emits the parameters and the body of the rewritten `graph`, and returns its results. */
function emitWithBuffers(b: Emitter, graph: Graph, caches: ReadonlyMap<number, GrowingParameter>): Value[] {
  const { parameters } = graph;
  const lengthOf = (parameter: number, { axis }: GrowingParameter): Dim => parameters[parameter].type.shape[axis];
  const buffers = parameters.map((parameter, i) => addBufferParameter(b, parameter, caches.get(i)));
  addSizeParameter(b, [...new Set([...caches].map(([i, cache]) => lengthOf(i, cache)))]);

  /** Reads a parameter from the latest value of its buffer. Reading an earlier value would force the update to copy. */
  function currentValue(parameter: number): Value {
    const cache = caches.get(parameter);
    if (!cache) return buffers[parameter];
    const prefix = b.narrow(buffers[parameter], cache.axis, 0, lengthOf(parameter, cache));
    return b.convert(prefix, parameters[parameter].type.dtype);
  }

  // Copy the body, and replace each append with an update of its buffer.
  const appends = new Map([...caches.values()].flatMap(({ append }) => (append ? [[append.op, append]] : [])));
  const appendOperands = new Map<Append, Value[]>();
  const inputs = parameters.map((_, i) => currentValue(i));
  const replacements = new Map<Value, Value>();
  const latest = (value: Value): Value => replacements.get(value) ?? value;
  const results = walkAndEmit(b, graph, inputs, (_, op, given) => {
    const operands = given.map(latest);
    const append = appends.get(op);
    if (!append) return b.clone(op, operands);
    const { parameter, axis } = append;
    buffers[parameter] = writeAppended(b, buffers[parameter], caches.get(parameter) as GrowingParameter, operands);
    appendOperands.set(append, operands);
    replacements.set(inputs[parameter], currentValue(parameter));
    return [b.narrow(buffers[parameter], axis, 0, op.results[0].type.shape[axis])];
  }).map(latest);

  // Return each buffer in place of its cache.
  for (const [parameter, cache] of caches) {
    const { axis, result, append } = cache;
    if (result === undefined) continue;
    const buffer = buffers[parameter];
    if (!append) {
      results[result] = writeAt(b, buffer, [results[result]], axis, 0);
    } else if (append.widened) {
      // The call has used its new entries as float32. Write them again, rounded to 16 bits, for later calls.
      const round = (x: Value): Value => b.convert(b.convert(x, parameters[parameter].type.dtype), "float32");
      results[result] = writeAppended(b, buffer, cache, appendOperands.get(append) as Value[], round);
    } else {
      results[result] = buffer;
    }
  }
  return results;
}

/**
 * Rewrites `graph` with a buffer for each of `caches`, which are keyed by parameter index. The added parameter avoids
 * the names in `taken`.
 */
export function withBuffers(
  graph: Graph,
  caches: ReadonlyMap<number, GrowingParameter>,
  taken: Iterable<string> = [],
): Graph {
  const remade = buildReplacement(graph, (b) => emitWithBuffers(b, graph, caches));
  const supply = new NameSupply();
  for (const name of taken) supply.take(name);
  const signature = signatureOf(graph);
  const added = { name: supply.take("length"), structure: graph.parameters.length };
  return new Graph({ ...remade, signature: { ...signature, parameters: [...signature.parameters, added] } });
}
