import { type Graph, type Operation, typesOf, type Value } from "../../ir/graph.ts";
import { hasOperation, isStandalone } from "../../ir/operations.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { decodesStored, dequantizeBehind, isHalfWidening, skipLayoutOps } from "../../ops/primitives/dequantize.ts";
import { buildRegion } from "../../ops/regions.ts";
import { inline, rebuild, withoutDeadCode } from "../../ops/walk.ts";

// SinkDequantize: fusion stops at a loop or a branch, and stores every value that crosses one, even a decoded weight.
// To prevent that, this pass gives each reader its own `dequantize`, inside regions too:
//
//   %w = dequantize %codes, …
//   repeat (%w) { matmul %x, %w }     ->     repeat (%codes, …) { matmul %x, (dequantize %codes, …) }
//
// The same goes for a `convert` that widens 16-bit floats.

export const isDecoding = (op: Operation): boolean => op.kind === "dequantize" || isHalfWidening(op);

function isDecodedWeight(value: Value): boolean {
  const op = dequantizeBehind(value) ?? skipLayoutOps(value).producer;
  return op !== undefined && isDecoding(op) && decodesStored(op);
}

/** The op behind `value`, if it is part of a decoding and costs nothing to repeat. */
function clonableProducer(value: Value): Operation | undefined {
  const op = value.producer;
  return op && (isDecoding(op) || op.traits.layout || literalOf(value)?.data.length === 1) ? op : undefined;
}

const sourcesOf = (value: Value): Value[] => clonableProducer(value)?.inputs.flatMap(sourcesOf) ?? [value];

/** Emits the decoding of `value` again. `source` returns the value to use for each of its inputs. */
function cloneDecoding(b: Emitter, value: Value, source: (value: Value) => Value): Value {
  const op = clonableProducer(value);
  if (!op) return source(value);
  const inputs = op.inputs.map((input) => cloneDecoding(b, input, source));
  return b.clone(op, inputs)[0];
}

function sinkIntoRegions(b: Emitter, op: Operation, inputs: readonly Value[]): Value[] {
  const isBranch = op.traits.control === "branch";
  const selector = inputs.slice(0, isBranch ? 1 : 0);
  const fixed = inputs.slice(selector.length, isBranch ? undefined : (op.attributes.constants as number));
  const state = inputs.slice(selector.length + fixed.length);
  const passed = [...new Set(fixed.flatMap((value) => (isDecodedWeight(value) ? sourcesOf(value) : value)))];
  const regions = op.regions.map((region) => {
    const stateTypes = typesOf(region.parameters.slice(fixed.length));
    const widened = buildRegion(region, [typesOf(passed), stateTypes], (inner, given, carried) => {
      const parameter = (value: Value): Value => given[passed.indexOf(value)];
      const operands = fixed.map((value) =>
        isDecodedWeight(value) ? cloneDecoding(inner, value, parameter) : parameter(value),
      );
      return inline(inner, region, [...operands, ...carried]);
    });
    return sinkDequantize(widened);
  });
  const attributes = isBranch ? op.attributes : { ...op.attributes, constants: passed.length };
  return b.emit(op.kind, [...selector, ...passed, ...state], attributes, regions);
}

const interruptsFusion = (op: Operation): boolean => op.traits.control !== undefined || isStandalone(op);

/** Returns `graph` with each decoding of a weight right before the op that reads it. */
export function sinkDequantize(graph: Graph): Graph {
  if (!graph.operations.some(interruptsFusion) || !hasOperation(graph, isDecoding)) return graph;
  const sunk = rebuild(graph, (b, op, inputs) => {
    if (op.traits.control) return sinkIntoRegions(b, op, inputs);
    if (op.traits.layout) return b.clone(op, inputs);
    const near = inputs.map((input) => (isDecodedWeight(input) ? cloneDecoding(b, input, (source) => source) : input));
    return b.clone(op, near);
  });
  return withoutDeadCode(sunk);
}
