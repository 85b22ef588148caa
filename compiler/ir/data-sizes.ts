import type { Size } from "../../runtime/manifest.ts";
import { dimsIn } from "./attributes.ts";
import { type Condition, formatCondition } from "./conditions.ts";
import { type Dim, namedDim, type SymbolicDim, symbolsOf } from "./dim.ts";
import type { Graph, Operation, Origin } from "./graph.ts";
import { fail } from "./location.ts";
import { memoized, obtain } from "./maps.ts";
import { allOperations } from "./operations.ts";

// A data size is a named size whose value the program computes, as the length of a NonZero is. The op `bind_size` gives it
// that value. It is in scope from there to the end of its graph or region, and after a `cond` whose every branch binds it.

export const isDataSize = (name: string): boolean => /^#\d+$/.test(name);

export const numberedDataSize = (number: number): Dim => namedDim(`#${number}`);

let made = 0;

/** A data size that no graph has yet. */
export const newDataSize = (): Dim => numberedDataSize(made++);

const NONE: readonly string[] = [];
const dataSizesOfSymbolic = memoized((dim: SymbolicDim) => symbolsOf(dim).filter(isDataSize));

/** The data sizes that `dim` mentions. */
export const dataSizesOf = (dim: Dim): readonly string[] => (typeof dim === "number" ? NONE : dataSizesOfSymbolic(dim));

export const dependsOnData = (dim: Dim): boolean => dataSizesOf(dim).length > 0;

/** `text`, which quotes its data sizes, with those numbered as they come. Code that differs only in their names gives one text. */
export function withDataSizesRenumbered(text: string): string {
  const numbers = new Map<string, number>();
  return text.replace(/"#\d+"/g, (name) => `"#${obtain(numbers, name, () => numbers.size)}"`);
}

/** The data sizes that a size of a manifest mentions. */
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

/** The data sizes that `op` leaves bound for the ops after it. */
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

/** When the data conditions of a graph are checked: each as soon as all of its sizes are bound. */
export interface DueConditions {
  /** Those on sizes from outside the graph. */
  readonly onEntry: readonly Condition[];
  readonly after: ReadonlyMap<Operation, readonly Condition[]>;
}

/** `outer` has the data sizes that are in scope where `graph` begins. */
export function dueConditions(graph: Graph, outer: Iterable<string>): DueConditions {
  const known = new Set(outer);
  const waiting = new Set(graph.conditions.filter(isDataCondition));
  const takeSettled = (): Condition[] =>
    [...waiting].filter((condition) => {
      const names = [condition.left, condition.right].flatMap(dataSizesOf);
      return names.every((name) => known.has(name)) && waiting.delete(condition);
    });
  const onEntry = takeSettled();
  const after = new Map<Operation, Condition[]>();
  for (const op of graph.operations) {
    const names = sizesBoundBy(op);
    for (const name of names) known.add(name);
    if (names.length > 0) after.set(op, takeSettled());
  }
  return { onEntry, after };
}

/** Words for the size that the `bind_size` op `binder` binds, with its place in a model. */
export const describeBinding = ({ attributes, scope }: Operation): string =>
  `${attributes.what}${scope ? ` (in "${scope}")` : ""}`;

/** The first `bind_size` of `graph`, or the first that binds `name`. */
export const findBinding = (graph: Graph, name?: string): Operation | undefined =>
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
    const isStray = (name: string): boolean => !known.has(name);
    const stray = dataSizesOf(dims.find((dim) => dataSizesOf(dim).some(isStray)) ?? 0).find(isStray);
    if (stray === undefined) return;
    const binder = findBinding(graph, stray);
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
