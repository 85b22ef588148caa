import { isHalf } from "../ir/dtype.ts";
import type { Graph, Operation, Value } from "../ir/graph.ts";
import { labelOf } from "../ir/names.ts";

// Finds the results of a graph that extend one of its parameters, as a step of a decoder extends its key-value cache.

/** A result of a graph that is one of its parameters with further entries along one axis. */
export interface Append {
  readonly parameter: number;
  readonly result: number;
  readonly axis: number;
  /** A `concatenate`, or the composite `update_cache`. Its first input is the parameter. */
  readonly op: Operation;
  /** For `update_cache`: where the new entries of each example go. That is before the end if the example has padding. */
  readonly starts?: Value;
  /** Set if `op` works on a float32 copy of a 16-bit parameter, as in imported models. Only the result is rounded. */
  readonly widened: boolean;
}

/** `update_cache(past, fresh, starts)` works on `[batch, heads, length, size]`. */
const UPDATE_AXIS = 2;

const convertedFrom = ({ producer }: Value): Value | undefined =>
  producer?.kind === "convert" ? producer.inputs[0] : undefined;

/** If `value` rounds a float32 to 16 bits, returns that float32. Otherwise returns `value`. */
function beforeRounding(value: Value): Value {
  const source = convertedFrom(value);
  return source?.type.dtype === "float32" && isHalf(value.type.dtype) ? source : value;
}

/** If `value` widens a 16-bit float to float32, returns that 16-bit float. Otherwise returns `value`. */
function beforeWidening(value: Value): Value {
  const source = convertedFrom(value);
  return source && isHalf(source.type.dtype) && value.type.dtype === "float32" ? source : value;
}

/**
 * Returns the index of the parameter that `value` is or widens, if that has the dtype of `result`. Otherwise returns
 * -1.
 */
function parameterBehind(graph: Graph, value: Value, result: Value): number {
  const source = beforeWidening(value);
  const { dtype } = source.type;
  return dtype === result.type.dtype && dtype !== "complex64" ? graph.parameters.indexOf(source) : -1;
}

function isReadOnce({ operations, results }: Graph, value: Value): boolean {
  let reads = results.includes(value) ? 1 : 0;
  for (const { inputs } of operations) for (const input of inputs) if (input === value) reads++;
  return reads === 1;
}

/** How the result at `position` extends a parameter, if it does. */
export function appendOf(graph: Graph, position: number): Append | undefined {
  const result = graph.results[position];
  const op = beforeRounding(result).producer;
  const isUpdate = op?.kind === "composite" && labelOf(op) === "update_cache";
  if (!op || !(isUpdate || op.kind === "concatenate")) return undefined;
  const [past] = op.inputs;
  const parameter = parameterBehind(graph, past, result);
  if (parameter < 0) return undefined;
  const append = { parameter, result: position, op, widened: past !== graph.parameters[parameter] };
  if (!isUpdate) return { ...append, axis: op.attributes.axis as number };
  // `update_cache` may overwrite padding in place, which any other reader of the past would see.
  if (!isReadOnce(graph, past) || !isReadOnce(graph, graph.parameters[parameter])) return undefined;
  return { ...append, axis: UPDATE_AXIS, starts: op.inputs[2] };
}

/** The position of the parameter that the result at `position` equals, or -1. */
export function passedThrough(graph: Graph, position: number): number {
  const result = graph.results[position];
  return parameterBehind(graph, beforeRounding(result), result);
}
