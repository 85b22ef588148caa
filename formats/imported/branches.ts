import { allOf, type Condition, formatCondition } from "../../compiler/ir/conditions.ts";
import { dependsOnData, isDataCondition, newDataSize } from "../../compiler/ir/data-sizes.ts";
import { addDims, type Dim, lowerBound, namedDim, subDims, substituteDim } from "../../compiler/ir/dim.ts";
import { typesOf } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { getOrCompute } from "../../compiler/ir/maps.ts";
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
import { sizeTensor, specializeOn, valueNow } from "./known.ts";
import type { NodeLabel } from "./nodes.ts";
import { withSizeScope } from "./size-algebra.ts";

// Imports a conditional (ONNX's If, TensorFlow's If and Case). When a model runs eagerly, a branch that is not taken
// may have shapes that make no sense. A compiled model must allow that too, so such a branch fails only if it runs.

export interface Branch<T> {
  readonly name: string;
  run(): readonly T[];
}

/** Whether `error` says that a subgraph is invalid for these shapes, so that no engine could run it. */
export const isShapeError = (error: unknown): error is TracefuseError =>
  error instanceof TracefuseError &&
  ["shape-mismatch", "invalid-axis", "invalid-index", "invalid-argument"].includes(error.code);

/** The reason, if any, why a subgraph that requires `conditions` cannot run on the sizes of this variant. */
export function unmetConditions(conditions: readonly Condition[]): string | undefined {
  // A subgraph checks its conditions on data sizes itself, if it runs.
  const onEntry = conditions.filter((condition) => !isDataCondition(condition));
  if (decide(allOf(onEntry), true, true)) return undefined;
  return `It needs ${onEntry.map(formatCondition).join(" and ")}.`;
}

/** Emits a check that `skipped` is true, for a subgraph that cannot run on these shapes because of `reason`. */
export function assertSkipped({ name, op }: NodeLabel, subgraph: string, skipped: Tensor, reason: string): void {
  const message = `The node "${name}" (${op}) took its ${subgraph}, which does not fit the inputs. ${reason}`;
  debug.assert(skipped, withoutBraces(message));
}

/** A traced branch, or the error that tracing it threw. */
type TracedBranch = Region | TracefuseError;

const isRegion = (traced: TracedBranch): traced is Region => !(traced instanceof Error);
const shapesOf = ({ graph }: Region): Shape[] => graph.results.map(({ type }) => type.shape);
const formatResultTypes = ({ graph }: Region): string => typesOf(graph.results).map(formatType).join();

function traceBranch(run: () => Tensor[]): TracedBranch {
  try {
    return withSizeScope(() => traceRegion("branch", [], run));
  } catch (error) {
    if (error instanceof TracefuseError) return error;
    throw error;
  }
}

/** Traces a subgraph, and returns the reason, if any, why it cannot run on the sizes of this variant. */
export function whySubgraphCannotRun(run: () => Tensor[]): string | undefined {
  return whyBranchCannotRun(traceBranch(run));
}

function whyBranchCannotRun(traced: TracedBranch): string | undefined {
  if (isRegion(traced)) return unmetConditions(traced.graph.conditions);
  if (isShapeError(traced as unknown)) return traced.reason;
  throw traced;
}

function applyCond(index: Tensor, regions: readonly Region[]): Tensor[] {
  const { captures, graphs } = closeRegions("If", regions);
  return currentContext().apply("cond", [index, ...captures], { regions: graphs });
}

/** Whether a plain `cond` is right for every size: the branches return the same types and constrain no input size. */
function fitPlainCond(traced: readonly TracedBranch[]): traced is Region[] {
  if (!traced.every(isRegion)) return false;
  const resultTypes = formatResultTypes(traced[0]);
  return traced.every(
    (region) => region.graph.conditions.every(isDataCondition) && formatResultTypes(region) === resultTypes,
  );
}

/** False if the shapes always differ unless an axis is empty, as `[past + n]` and `[n]` do. */
function canBeEqual(a: Shape, b: Shape): boolean {
  const exceeds = (left: Dim, right: Dim): boolean =>
    lowerBound(substituteDim(subDims(left, right), (name) => addDims(namedDim(name), 1))) > 0;
  return mayMatch(a, b) && !a.some((size, axis) => exceeds(size, b[axis]) || exceeds(b[axis], size));
}

const differInShape = (regions: readonly Region[]): boolean => new Set(regions.map(formatResultTypes)).size > 1;

/** The types of a result that has different ranks in two of `regions`, if there is one. */
function rankConflict([first, ...others]: readonly Region[]): TensorType[] | undefined {
  return others
    .flatMap(({ graph }) => first.graph.results.map(({ type }, i) => [type, graph.results[i]?.type ?? type]))
    .find(([a, b]) => a.shape.length !== b.shape.length);
}

/** Whether the results of `regions` have the same shapes in this variant. */
function haveSameShapes([first, ...others]: readonly Region[]): boolean {
  const pairs = others.flatMap((other) => shapesOf(first).map((shape, i) => [shape, shapesOf(other)[i] ?? shape]));
  if (!pairs.every(([a, b]) => canBeEqual(a, b))) return false;
  const conditions = pairs
    .flatMap(([a, b]) => a.map((left, axis): Condition => ({ left, relation: "==", right: b[axis] })))
    .filter(({ left, right }) => left !== right);
  return !conditions.some(isDataCondition) && decide(allOf(conditions), true, true);
}

/**
 * Gives branches of different shapes one result type. Where one returns `[n]` and another `[2 * n]`, each ends by binding
 * the same new data size `#0` to its own length, and both return `[#0]`.
 */
function withCommonSizes(regions: readonly Region[]): Region[] {
  const all = regions.map(shapesOf);
  // Axes that differ in the same way share a size.
  const newSizes = new Map<string, { readonly size: Dim; readonly values: Dim[] }>();
  const common = all[0].map((shape, i) =>
    shape.map((size, axis) => {
      const values = all.map((shapes) => shapes[i][axis]);
      if (values.every((value) => value === size)) return size;
      return getOrCompute(newSizes, values.join(";"), () => ({ size: newDataSize(), values })).size;
    }),
  );
  if (newSizes.size === 0) return [...regions];
  const sizes = [...newSizes.values()].map(({ size }) => size);
  return regions.map(({ graph, captures }, position) =>
    traceRegion("branch", [], () => {
      const results = replay(graph, captures);
      const scalars = [...newSizes.values()].map(({ values }) => sizeTensor(values[position]));
      apply("bind_size", scalars, { sizes, what: "the shape that a branch gives" });
      return results.map((x, i) => {
        const starts = common[i].map(() => 0);
        return slice(x, starts, common[i]);
      });
    }),
  );
}

/** Picks the branch for an `index` that depends only on sizes, and records that choice as a guard. */
function decidePosition(index: Dim, count: number): number {
  for (let position = count - 1; position > 0; position--) {
    if (specializeOn({ left: index, relation: "==", right: position }, typicalValue(index) === position)) {
      return position;
    }
  }
  return 0;
}

/** A message as a format for `debug.assert`, in which braces would be placeholders. */
const withoutBraces = (message: string): string => message.replace(/[{}]/g, "");

/**
 * Runs or traces the branch that the int32 scalar `index` picks. `toTensors` rejects results that a `cond` cannot return.
 * `flag` is the bool that `index` came from. If it is an argument, branches of different shapes each get a variant.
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
  if (fitPlainCond(traced)) return applyCond(index, traced);
  const regions = traced.filter(isRegion);
  // A condition on named sizes gets a variant for each branch. One on a data size cannot have variants, so it becomes a
  // `cond`, unless the branches differ in rank.
  const isDecided = known !== undefined && (!dependsOnData(known) || rankConflict(regions));
  if (isDecided) return branches[decidePosition(known, branches.length)].run();
  const value = flag && differInShape(regions) ? readFlag(flag) : undefined;
  if (value !== undefined) {
    // `jit` and an artefact's method pick the variant from the flag. A prepared call picks it once, so check each run.
    const message = `The node "${node.name}" (${node.op}) was prepared for a condition that is ${value}, but got ${!value}.`;
    debug.assert(index.equal(Number(value)), withoutBraces(message));
    return branches[Number(value)].run();
  }
  return branchAtRunTime(node, index, branches, traced);
}

/** Emits a `cond` over the branches that can run on these shapes, and a check that none of the others is taken. */
function branchAtRunTime<T>(
  node: NodeLabel,
  index: Tensor,
  branches: readonly Branch<T>[],
  traced: readonly TracedBranch[],
): readonly (T | Tensor)[] {
  const runnable = traced.map((region, position) => {
    const reason = whyBranchCannotRun(region);
    if (reason === undefined) return region as Region;
    assertSkipped(node, branches[position].name, index.notEqual(position), reason);
    return undefined;
  });
  const [first, ...others] = runnable.filter((region) => region !== undefined);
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
  const regions = runnable.map((region) => region ?? first);
  return applyCond(index, haveSameShapes(regions) ? regions : withCommonSizes(regions));
}
