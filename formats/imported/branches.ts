import { allOf, type Condition, formatCondition } from "../../compiler/ir/conditions.ts";
import { dependsOnData, isDataCondition, newDataSize } from "../../compiler/ir/data-sizes.ts";
import { addDims, type Dim, lowerBound, namedDim, subDims, substituteDim } from "../../compiler/ir/dim.ts";
import { typesOf } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { obtain } from "../../compiler/ir/maps.ts";
import { formatType, type Shape, type TensorType } from "../../compiler/ir/types.ts";
import { decide, typicalValue } from "../../compiler/tracing/guards.ts";
import { apply, currentContext } from "../../library/core/dispatch.ts";
import { readFlag } from "../../library/core/flags.ts";
import { replay } from "../../library/core/replay.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { closeRegions, type Region, traceRegion } from "../../library/lax/control/region.ts";
import { debug } from "../../library/namespaces.ts";
import { mayMatch, slice } from "../../library/primitives/views.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { settle, sizeTensor, valueNow } from "./known.ts";
import type { NodeLabel } from "./nodes.ts";
import { withOwnSizes } from "./size-algebra.ts";

// A branch or a loop body that does not run must not constrain sizes, as it does not when the model runs eagerly.

export interface Branch<T> {
  readonly name: string;
  run(): readonly T[];
}

/** Whether `error` says that a subgraph cannot run on these shapes, in any engine. */
export const isMisfit = (error: unknown): error is TracefuseError =>
  error instanceof TracefuseError &&
  ["shape-mismatch", "invalid-axis", "invalid-index", "invalid-argument"].includes(error.code);

/** Why a subgraph that needs `conditions` cannot run on the sizes that this trace serves, if it cannot. */
export function unmetConditions(conditions: readonly Condition[]): string | undefined {
  // A subgraph checks its conditions on data sizes itself, if it runs.
  const onEntry = conditions.filter((condition) => !isDataCondition(condition));
  if (decide(allOf(onEntry), true, true)) return undefined;
  return `It needs ${onEntry.map(formatCondition).join(" and ")}.`;
}

/** Fails the call unless `skipped` is true, for a subgraph that does not fit for `reason`. */
export function assertSkipped({ name, op }: NodeLabel, subgraph: string, skipped: Tensor, reason: string): void {
  const message = `The node "${name}" (${op}) took its ${subgraph}, which does not fit the inputs. ${reason}`;
  debug.assert(skipped, message.replace(/[{}]/g, ""));
}

function traceBranch(run: () => Tensor[]): Region | TracefuseError {
  try {
    return withOwnSizes(() => traceRegion("branch", [], run));
  } catch (error) {
    if (error instanceof TracefuseError) return error;
    throw error;
  }
}

/** Why `run`, the ops of a subgraph, cannot run on the sizes that this trace serves, if they cannot. */
export function misfitOf(run: () => Tensor[]): string | undefined {
  return misfitIn(traceBranch(run));
}

function misfitIn(traced: Region | TracefuseError): string | undefined {
  if (!(traced instanceof Error)) return unmetConditions(traced.graph.conditions);
  if (isMisfit(traced as unknown)) return traced.reason;
  throw traced;
}

function applyCond(index: Tensor, regions: readonly Region[]): Tensor[] {
  const { captures, graphs } = closeRegions("If", regions);
  return currentContext().apply("cond", [index, ...captures], { regions: graphs });
}

/** Whether one `cond` over `traced` is right for every size. */
function areAlike(traced: readonly (Region | TracefuseError)[]): traced is Region[] {
  const summaries = traced.map((region) =>
    region instanceof Error || !region.graph.conditions.every(isDataCondition)
      ? undefined
      : typesOf(region.graph.results).map(formatType).join(),
  );
  return summaries.every((summary) => summary !== undefined && summary === summaries[0]);
}

/** False if two shapes are sure to differ in any call that has no empty axis, as `[past + n]` and `[n]` are. */
function canBeEqual(a: Shape, b: Shape): boolean {
  const exceeds = (left: Dim, right: Dim): boolean =>
    lowerBound(substituteDim(subDims(left, right), (name) => addDims(namedDim(name), 1))) > 0;
  return mayMatch(a, b) && !a.some((size, axis) => exceeds(size, b[axis]) || exceeds(b[axis], size));
}

const isRegion = (traced: Region | TracefuseError): traced is Region => !(traced instanceof Error);

function differInShape(traced: readonly (Region | TracefuseError)[]): boolean {
  const regions = traced.filter(isRegion);
  return new Set(regions.map(({ graph }) => typesOf(graph.results).map(formatType).join())).size > 1;
}

const shapesOf = ({ graph }: Region): Shape[] => graph.results.map(({ type }) => type.shape);

/** The types of a result that has different ranks in two of `regions`, if there is one. */
function rankConflict([first, ...others]: readonly Region[]): TensorType[] | undefined {
  return others
    .flatMap(({ graph }) => first.graph.results.map(({ type }, i) => [type, graph.results[i]?.type ?? type]))
    .find(([a, b]) => a.shape.length !== b.shape.length);
}

/** Whether the results of `regions` have the same shapes, at the sizes that this trace serves. */
function haveSameShapes([first, ...others]: readonly Region[]): boolean {
  const pairs = others.flatMap((other) => shapesOf(first).map((shape, i) => [shape, shapesOf(other)[i] ?? shape]));
  if (!pairs.every(([a, b]) => canBeEqual(a, b))) return false;
  const conditions = pairs
    .flatMap(([a, b]) => a.map((left, axis): Condition => ({ left, relation: "==", right: b[axis] })))
    .filter(({ left, right }) => left !== right);
  return !conditions.some(isDataCondition) && decide(allOf(conditions), true, true);
}

/** `regions`, each of which ends by binding the same new size for every axis on which their results differ. */
function withCommonSizes(regions: readonly Region[]): Region[] {
  const all = regions.map(shapesOf);
  // Axes that differ in the same way share a size.
  const open = new Map<string, { readonly size: Dim; readonly values: Dim[] }>();
  const common = all[0].map((shape, i) =>
    shape.map((size, axis) => {
      const values = all.map((shapes) => shapes[i][axis]);
      if (values.every((value) => value === size)) return size;
      return obtain(open, values.join(";"), () => ({ size: newDataSize(), values })).size;
    }),
  );
  if (open.size === 0) return [...regions];
  const sizes = [...open.values()].map(({ size }) => size);
  return regions.map(({ graph, captures }, position) =>
    traceRegion("branch", [], () => {
      const results = replay(graph, captures);
      const scalars = [...open.values()].map(({ values }) => sizeTensor(values[position]));
      apply("bind_size", scalars, { sizes, what: "the shape that a branch gives" });
      return results.map((x, i) =>
        slice(
          x,
          common[i].map(() => 0),
          common[i],
        ),
      );
    }),
  );
}

/** The position that `index`, which depends on sizes alone, has in this trace. */
function decidePosition(index: Dim, count: number): number {
  for (let position = count - 1; position > 0; position--) {
    if (settle({ left: index, relation: "==", right: position }, typicalValue(index) === position)) return position;
  }
  return 0;
}

/**
 * Runs the one of `branches` that the int32 scalar `index` picks. `toTensors` refuses results that a `cond` cannot give.
 * `flag` is the bool that `index` was made from. If it is an argument, branches of different shapes each get a variant.
 */
export function runBranch<T>(
  node: NodeLabel,
  index: Tensor,
  branches: readonly Branch<T>[],
  toTensors: (results: readonly T[]) => Tensor[],
  flag?: Tensor,
): readonly (T | Tensor)[] {
  const known = valueNow(index);
  if (typeof known === "number") return branches[known].run();
  const traced = branches.map(({ run }) => traceBranch(() => toTensors(run())));
  if (areAlike(traced)) return applyCond(index, traced);
  // No variant can serve a data size, so the program takes the branch, unless that would decide a rank.
  const isDecided = known !== undefined && (!dependsOnData(known) || rankConflict(traced.filter(isRegion)));
  if (isDecided) return branches[decidePosition(known, branches.length)].run();
  const value = flag && differInShape(traced) ? readFlag(flag) : undefined;
  if (value !== undefined) {
    // `jit` and an artefact's method pick the variant by the flag. A prepared call is told its value, and may be given the other.
    const message = `The node "${node.name}" (${node.op}) was prepared for a condition that is ${value}, but got ${!value}.`;
    debug.assert(index.equal(Number(value)), message.replace(/[{}]/g, ""));
    return branches[Number(value)].run();
  }

  const fitting = traced.map((region, position) => {
    const reason = misfitIn(region);
    if (reason === undefined) return region as Region;
    assertSkipped(node, branches[position].name, index.notEqual(position), reason);
    return undefined;
  });
  const [first, ...others] = fitting.filter((region) => region !== undefined);
  if (!first) return branches[branches.length - 1].run();
  if (others.length === 0) return replay(first.graph, first.captures);
  const conflict = rankConflict([first, ...others])?.map(formatType);
  if (conflict) {
    const advice = "Fix what it comes from: an input as a concrete tensor (--const), or the sizes (--dim, --spec).";
    fail(
      "traced-value",
      `One branch gives ${conflict[0]} and the other ${conflict[1]}, so the condition must be known to compile it, but it depends on data. ${advice}`,
    );
  }
  const regions = fitting.map((region) => region ?? first);
  return applyCond(index, haveSameShapes(regions) ? regions : withCommonSizes(regions));
}
