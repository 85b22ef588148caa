import type { TypedArray } from "../../../runtime/arrays.ts";
import { isDataCondition } from "../../ir/data-sizes.ts";
import { Graph, type Operation, typesOf, type Value } from "../../ir/graph.ts";
import { hasOperation, isControl } from "../../ir/operations.ts";
import type { TensorType } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { splitList } from "../../ops/masks.ts";
import { broadcastLiteralOf, splatValueOf } from "../../ops/primitives/constants.ts";
import { branchAt } from "../../ops/primitives/control/cond.ts";
import { invariantPart } from "../../ops/primitives/control/residuals.ts";
import { buildRegion } from "../../ops/regions.ts";
import { inline, rebuild, walkAndEmit } from "../../ops/walk.ts";

// SimplifyRegions: moves scalar literals into loops and branches, where they can be folded. It hoists loop-invariant
// code, and inlines a `cond` whose index is a constant. What it leaves unused is removed by EliminateDeadCode.

/** A view at fixed positions costs nothing where it is read, and would take memory if it were hoisted. */
const isFixedView = ({ traits: { view, moves = 0 }, inputs }: Operation): boolean =>
  view === true && inputs.length <= moves;

/** Returns the regions of `op` with splat operands inlined, and with duplicate operands replaced by the first of them. */
function sinkOperands(op: Operation, inputs: readonly Value[]): readonly Graph[] {
  const operands = op.kind === "cond" ? inputs.slice(1) : inputs;
  const { constants = operands.length, carries = operands.length } = op.attributes as Record<string, number>;
  const isState = (i: number): boolean => i >= constants && i < constants + carries;
  const fills = operands.map((operand, i) =>
    isState(i) || splatValueOf(operand) === undefined ? undefined : broadcastLiteralOf(operand)?.data,
  );
  const firsts = operands.map((operand, i) =>
    isState(i) ? i : operands.indexOf(operand, i < constants ? 0 : constants + carries),
  );
  if (operands.every((_, i) => fills[i] === undefined && firsts[i] === i)) return op.regions;
  const literal = (b: Emitter, { dtype, shape }: TensorType, data: TypedArray): Value =>
    b.broadcast(b.op("const", [], { dtype, shape: [], data }), shape);
  return op.regions.map((region) =>
    buildRegion(region, [typesOf(region.parameters)], (b, parameters) => {
      const passed = fills.map((fill, i) =>
        fill === undefined ? parameters[firsts[i]] : literal(b, parameters[i].type, fill),
      );
      return inline(b, region, passed);
    }),
  );
}

/** Emits the loop-invariant ops of the body, which is the last of `regions`, and then the loop without them. */
function hoistInvariants(b: Emitter, op: Operation, inputs: readonly Value[], regions: readonly Graph[]): Value[] {
  const constants = op.attributes.constants as number;
  const body = regions[regions.length - 1];
  const invariant = invariantPart(body, constants);
  const moved = invariant.operations.filter((inner) => !isFixedView(inner));
  if (moved.length === 0) return b.emit(op.kind, inputs, op.attributes, regions);
  const values = moved.flatMap(({ results }) => results);
  const hoisted = inline(b, new Graph({ ...invariant, results: values }), inputs);
  const positions = new Map(values.map((value, i) => [value, i]));
  const slimmer = regions.map((region) =>
    buildRegion(region, [typesOf(values), typesOf(region.parameters)], (r, given, parameters) => {
      for (const condition of region.conditions.filter(isDataCondition)) r.builder.sizes.assume(condition);
      return walkAndEmit(r, region, parameters, (_, inner, operands) =>
        region === body && positions.has(inner.results[0])
          ? inner.results.map((result) => given[positions.get(result) as number])
          : r.clone(inner, operands),
      );
    }),
  );
  return b.emit(op.kind, [...hoisted, ...inputs], { ...op.attributes, constants: constants + values.length }, slimmer);
}

/** Returns the results of a loop. State that never changes is replaced by its initial value, and equal outputs by the first. */
function forwardResults(op: Operation, inputs: readonly Value[], body: Graph, results: readonly Value[]): Value[] {
  const { constants, carries = results.length } = op.attributes as Record<string, number>;
  const [, state] = splitList(body.parameters, constants, carries);
  return body.results.map((result, i) => {
    if (i >= carries) return results[body.results.indexOf(result, carries)];
    return result === state[i] ? inputs[constants + i] : results[i];
  });
}

export function simplifyRegions(graph: Graph): Graph {
  if (!hasOperation(graph, isControl)) return graph;
  return rebuild(graph, (b, op, inputs) => {
    if (!isControl(op)) return b.clone(op, inputs, simplifyRegions);
    const regions = sinkOperands(op, inputs).map(simplifyRegions);
    if (op.kind !== "cond") {
      return forwardResults(op, inputs, regions[regions.length - 1], hoistInvariants(b, op, inputs, regions));
    }
    const index = splatValueOf(inputs[0]);
    if (index === undefined) return b.emit(op.kind, inputs, op.attributes, regions);
    return inline(b, branchAt(regions, index), inputs.slice(1));
  });
}
