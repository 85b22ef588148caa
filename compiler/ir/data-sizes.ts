import type { Size } from "../../runtime/manifest.ts";
import { dimsIn } from "./attributes.ts";
import { type Condition, formatCondition } from "./conditions.ts";
import { type Dim, namedDim, type SymbolicDim, symbolsOf } from "./dim.ts";
import type { Graph, Operation, Origin } from "./graph.ts";
import { fail } from "./location.ts";
import { getOrCompute, memoized } from "./maps.ts";
import { allOperations } from "./operations.ts";

// A data size is a named size, such as `#0`, whose value the program computes: the length of a NonZero's result, for
// example. The op `bind_size` gives it that value. It is in scope from that op to the end of the enclosing graph or
// region. It is also in scope after a `cond` if every branch binds it. See docs/internals/sizes.md.

export const isDataSize = (name: string): boolean => /^#\d+$/.test(name);

export const numberedDataSize = (number: number): Dim => namedDim(`#${number}`);

let dataSizeCount = 0;

/** A data size that no graph has yet. */
export const newDataSize = (): Dim => numberedDataSize(dataSizeCount++);

const NONE: readonly string[] = [];
const dataSizesOfSymbolic = memoized((dim: SymbolicDim) => symbolsOf(dim).filter(isDataSize));

/** The data sizes that `dim` mentions. */
export const dataSizesOf = (dim: Dim): readonly string[] => (typeof dim === "number" ? NONE : dataSizesOfSymbolic(dim));

export const dependsOnData = (dim: Dim): boolean => dataSizesOf(dim).length > 0;

/**
 * Renumbers the quoted data sizes in `text` in order of appearance, so that two programs that differ only in those
 * names have the same text.
 */
export function withDataSizesRenumbered(text: string): string {
  const numbers = new Map<string, number>();
  return text.replace(/"#\d+"/g, (name) => `"#${getOrCompute(numbers, name, () => numbers.size)}"`);
}

/** The data sizes that a manifest's size expression mentions. */
export function dataSizesInFormula(size: Size): string[] {
  if (typeof size === "object") return (size.slice(1) as Size[]).flatMap(dataSizesInFormula);
  return typeof size === "string" && isDataSize(size) ? [size] : [];
}

export const isDataFormula = (size: Size): boolean => dataSizesInFormula(size).length > 0;

/** Whether `condition` can be checked only while the program runs. */
export const isDataCondition = ({ left, right }: Condition): boolean => dependsOnData(left) || dependsOnData(right);

/** The sizes in the attributes of `op`, and in the types of its operands and results. */
export function dimsOf({ attributes, inputs, results }: Operation): Dim[] {
  const dims: Dim[] = dimsIn(attributes);
  for (const { type } of inputs) dims.push(...type.shape);
  for (const { type } of results) dims.push(...type.shape);
  return dims;
}

/** Whether `op`, or an op in its regions, mentions a data size. */
export const usesDataSizes = (op: Operation): boolean =>
  dimsOf(op).some(dependsOnData) || op.regions.some((region) => region.operations.some(usesDataSizes));

/** Whether `graph` or one of its regions binds a size. */
export const bindsSizes: (graph: Graph) => boolean = memoized((graph: Graph) =>
  graph.operations.some(({ kind, regions }) => kind === "bind_size" || regions.some(bindsSizes)),
);

/** The data sizes that `op` brings into scope for the ops after it. */
export function sizesBoundBy(op: Operation): readonly string[] {
  if (op.kind === "bind_size") return (op.attributes.sizes as Dim[]).flatMap(dataSizesOf);
  if (op.regions.length === 0 || op.traits.control === "loop" || !op.regions.every(bindsSizes)) return NONE;
  const [first, ...others] = op.regions.map((region) => region.operations.flatMap(sizesBoundBy));
  return first.filter((name) => others.every((names) => names.includes(name)));
}

/** Every data size that `graph` and its regions bind, in the order of the text. */
export const allBoundSizes = (graph: Graph): string[] => [
  ...new Set(allOperations(graph).flatMap((op) => (op.kind === "bind_size" ? sizesBoundBy(op) : NONE))),
];

/** Says when to check each of a graph's conditions on data sizes: as soon as all the sizes in it are bound. */
export interface ConditionSchedule {
  /** The conditions that mention only sizes bound outside the graph. */
  readonly onEntry: readonly Condition[];
  readonly after: ReadonlyMap<Operation, readonly Condition[]>;
}

/** Finds the earliest point at which each condition can be checked. `outer` lists the data sizes in scope on entry. */
export function scheduleConditions(graph: Graph, outer: Iterable<string>): ConditionSchedule {
  const known = new Set(outer);
  const waiting = new Set(graph.conditions.filter(isDataCondition));
  const takeCheckable = (): Condition[] => {
    const checkable = [...waiting].filter(({ left, right }) =>
      [left, right].flatMap(dataSizesOf).every((name) => known.has(name)),
    );
    for (const condition of checkable) waiting.delete(condition);
    return checkable;
  };
  const onEntry = takeCheckable();
  const after = new Map<Operation, Condition[]>();
  for (const op of graph.operations) {
    const names = sizesBoundBy(op);
    for (const name of names) known.add(name);
    if (names.length > 0) after.set(op, takeCheckable());
  }
  return { onEntry, after };
}

/** Describes, for an error message, the size that a `bind_size` op binds and the model node that it came from. */
export const describeBinding = ({ attributes, scope }: Operation): string =>
  `${attributes.what}${scope ? ` (in "${scope}")` : ""}`;

/** The first `bind_size` of `graph`, or the first that binds `name`. */
const findBinding = (graph: Graph, name?: string): Operation | undefined =>
  allOperations(graph).find((op) => op.kind === "bind_size" && (!name || sizesBoundBy(op).includes(name)));

/** Throws if `graph` binds a size. `reason` says what cannot work with one. */
export function refuseDataSizes(graph: Graph, reason: string): void {
  if (!bindsSizes(graph)) return;
  const binder = findBinding(graph) as Operation;
  fail("traced-value", `In ${graph.name}, ${describeBinding(binder)} depends on data. ${reason}`, binder.location);
}

/** Throws unless each data size of `graph` is used only where it is in scope. */
export function checkSizeScopes(graph: Graph): void {
  if (!bindsSizes(graph)) return;
  function check(dims: readonly Dim[], known: ReadonlySet<string>, use: string, { location }: Origin): void {
    const isUnbound = (name: string): boolean => !known.has(name);
    const dim = dims.find((dim) => dataSizesOf(dim).some(isUnbound));
    if (dim === undefined) return;
    const unbound = dataSizesOf(dim).find(isUnbound);
    const binder = findBinding(graph, unbound);
    if (!binder) fail("leaked-tracer", "A symbolic size was used after the trace that it belongs to had ended.");
    const problem = `${describeBinding(binder)} is known only inside its loop or branch, but ${use} needs it outside`;
    const advice = "What a loop or branch gives, or keeps for a gradient, must have a shape that is known before it.";
    fail("traced-value", `In ${graph.name}, ${problem}. ${advice}`, binder.location ?? location);
  }
  function visit(block: Graph, outer: ReadonlySet<string>): void {
    const known = new Set(outer);
    for (const op of block.operations) {
      for (const region of op.regions) visit(region, known);
      for (const name of sizesBoundBy(op)) known.add(name);
      check(dimsOf(op), known, op.kind, op);
    }
    for (const condition of block.conditions) {
      check([condition.left, condition.right], known, `the condition ${formatCondition(condition)}`, {});
    }
  }
  visit(graph, new Set());
}
