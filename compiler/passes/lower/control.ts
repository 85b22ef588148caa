import { subDims } from "../../ir/dim.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { Emitter } from "../../ops/emitter.ts";
import { newBuilder } from "../../ops/index.ts";
import { splitList } from "../../ops/masks.ts";
import type { ScanAttributes } from "../../ops/primitives/control/scan-form.ts";
import { rebuild, walkAndEmit } from "../../ops/walk.ts";

// LowerControl: a `scan` becomes a counted loop, which reads its xs by a counter and fills its ys in place:
//
//   %c, %ys = scan %c0, %xs { body }     ->     repeat (i = 0, %c = %c0, %ys = empty) {
//                                                 %c, %y = body(%c, take_row %xs, i)
//                                                 %ys = put_row %ys, %y, i
//                                               }

function lowerScan(b: Emitter, { attributes, regions: [step], results }: Operation, inputs: readonly Value[]): Value[] {
  const { constants, carries, length, reverse } = attributes as ScanAttributes;
  const [fixed, initial, xs] = splitList(inputs, constants, carries);
  const ys = results.slice(carries).map(({ type }) => b.op("empty", [], { ...type }));
  const start = b.size(reverse ? subDims(length, 1) : 0);

  const inner = new Emitter(newBuilder(step.name));
  inner.origin = b.origin;
  const [captured, sources, [counter], state, stacks] = [fixed, xs, [start], initial, ys].map((values) =>
    values.map(({ type }) => inner.builder.addParameter(type)),
  );
  const rows = sources.map((source) => inner.op("take_row", [source, counter]));
  const outputs = walkAndEmit(inner, step, [...captured, ...state, ...rows], lowerOperation);
  const filled = stacks.map((stack, i) => inner.op("put_row", [stack, outputs[carries + i], counter]));
  const body = inner.builder.finalize([inner.add(counter, reverse ? -1 : 1), ...outputs.slice(0, carries), ...filled]);
  const loop = { constants: constants + xs.length, trips: length };
  return b.emit("repeat", [...fixed, ...xs, start, ...initial, ...ys], loop, [body]).slice(1);
}

function lowerOperation(b: Emitter, op: Operation, inputs: Value[]): Value[] {
  if (op.kind === "scan") return lowerScan(b, op, inputs);
  if (op.kind === "composite") return b.clone(op, inputs);
  const results = b.clone(op, inputs, lowerControl);
  // A check returns its operand. Its readers use that operand directly, so that they can fuse with its producer. The
  // check still runs in its place, since it is an effect.
  return op.traits.effect ? inputs.slice(0, 1) : results;
}

/** Leaves `repeat`, `while` and `cond` as the only loops and branches, and the results of checks unused. */
export const lowerControl = (graph: Graph): Graph =>
  graph.operations.some((op) => op.regions.length > 0 || op.traits.effect) ? rebuild(graph, lowerOperation) : graph;
