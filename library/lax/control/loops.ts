import { type Dim, isDim, maxDim, subDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { entryType } from "../../../compiler/ops/control/scan-form.ts";
import type { Structure } from "../../../runtime/manifest.ts";
import {
  checkCount,
  checkFlag,
  checkFunction,
  checkOptions,
  checkSize,
  describe,
  isPlainObject,
} from "../../core/arguments.ts";
import { currentContext } from "../../core/dispatch.ts";
import { toIndex, toTensor } from "../../core/operands.ts";
import { Tensor, type TensorLike } from "../../core/tensor.ts";
import { flatten, unflatten } from "../../core/trees.ts";
import { mayEqual } from "../../core/views.ts";
import { type AnyFunction, callSynchronously } from "../../transforms/functions.ts";
import { vmap } from "../../transforms/vmap.ts";
import { accessPaths } from "./agreement.ts";
import { applyScan, inChunks, stepsPerTrip } from "./chunks.ts";
import { traceLoop } from "./loop-state.ts";
import { closeRegions, traceRegion } from "./region.ts";
import type { Like, Tensors } from "./types.ts";

/** A loop as `lax` states it, but for a counter that `foriLoop` keeps beside the user's state. */
interface Loop {
  readonly caller: string;
  readonly init: unknown;
  readonly counter?: Tensor;
}

function runWhile({ caller, init, counter }: Loop, condition: AnyFunction, body: AnyFunction): unknown {
  const counters = counter ? [counter] : [];
  const { regions, initial, structure } = traceLoop(caller, init, (state) => {
    const slots = [...state.slots, ...counters.map(({ type }) => type)];
    const count = (parameters: Tensor[]): Tensor[] => parameters.slice(state.slots.length);
    const call = (f: AnyFunction, parameters: Tensor[]): unknown =>
      callSynchronously(f, [...count(parameters), state.tree(parameters)]);
    return [
      traceRegion("condition", slots, (parameters) => [toCondition(caller, call(condition, parameters))]),
      traceRegion("body", slots, (parameters) => [
        ...state.next(call(body, parameters)),
        ...count(parameters).map((i) => i.add(1)),
      ]),
    ];
  });
  const { captures, graphs } = closeRegions(caller, regions);
  const options = { attributes: { constants: captures.length }, regions: graphs };
  return unflatten(structure, currentContext().apply("while", [...captures, ...initial, ...counters], options));
}

function toCondition(caller: string, result: unknown): Tensor {
  if (typeof result === "boolean") return toTensor(caller, result);
  if (result instanceof Tensor && result.dtype === "bool" && result.ndim === 0) return result;
  return fail(
    result instanceof Tensor && result.dtype === "bool" ? "shape-mismatch" : "dtype-mismatch",
    `The condition of ${caller} must give a scalar bool, but gave ${describe(result)}. Compare, as in i.less(10), and reduce with np.any or np.all.`,
  );
}

/** The leaves of `xs`, and the length that they and the option `length` agree on. */
function sequences(caller: string, xs: unknown, stated: unknown) {
  const given: TensorLike[] = [];
  const structure = flatten(xs, given);
  const leaves = given.map((leaf) => toTensor(`The xs of ${caller}`, leaf));
  const paths = accessPaths(structure);
  const lengths = leaves.map((leaf, i): [string, Dim] => {
    if (leaf.ndim > 0) return [`xs${paths[i]} has ${leaf.type.shape[0]}`, leaf.type.shape[0]];
    const advice = "A JavaScript array is a tree here: make a tensor of it with np.array.";
    return fail(
      "shape-mismatch",
      `${caller} runs along the first axis of xs, but xs${paths[i]} is a scalar. ${advice}`,
    );
  });
  if (stated !== undefined && stated !== null)
    lengths.unshift([`length is ${stated}`, checkSize(caller, "length", stated)]);
  if (lengths.length === 0) fail("invalid-argument", `${caller} needs a tensor in xs, or the option length.`);
  const [first, length] = lengths.find(([, size]) => typeof size === "number") ?? lengths[0];
  const other = lengths.find(([, size]) => !mayEqual(size, length));
  if (other) fail("shape-mismatch", `${caller} needs xs of one length, but ${first} and ${other[0]}.`);
  return { leaves, structure, length };
}

function runScan(
  { caller, init, counter }: Loop,
  f: AnyFunction,
  xs: unknown,
  options: ScanOptions,
): [unknown, unknown] {
  const entries = sequences(caller, xs, options.length);
  const counters = counter ? [counter] : [];
  let outputs: Structure = null;
  const { regions, initial, structure } = traceLoop(caller, init, (state) => [
    traceRegion(
      "body",
      [...state.slots, ...counters.map(({ type }) => type), ...entries.leaves.map(({ type }) => entryType(type))],
      (parameters) => {
        const x = parameters.slice(state.slots.length);
        const count = x.splice(0, counters.length);
        const pair = callSynchronously(f, [...count, state.tree(parameters), unflatten(entries.structure, x)]);
        if (!Array.isArray(pair) || pair.length !== 2) {
          fail(
            "tree-mismatch",
            `The body of ${caller} must give [state, y], but gave ${describe(pair)}. With no y, give [state, null].`,
          );
        }
        const ys: TensorLike[] = [];
        outputs = flatten(pair[1], ys);
        return [
          ...state.next(pair[0]),
          ...count.map((i) => i.add(1)),
          ...ys.map((y) => toTensor(`The body of ${caller}`, y)),
        ];
      },
    ),
  ]);
  const { captures, graphs } = closeRegions(caller, regions);
  const carries = initial.length + counters.length;
  const reverse = checkFlag(caller, "reverse", options.reverse ?? false);
  const { leaves, length } = entries;
  const call = { body: graphs[0], constants: captures, state: [...initial, ...counters], xs: leaves, length, reverse };
  const results = applyScan(call, stepsPerTrip(caller, options.unroll, length));
  return [unflatten(structure, results), unflatten(outputs, results.slice(carries))];
}

/** Replaces the state with `bodyFun(state)` for as long as `condFun(state)` is true. It has no reverse gradient. */
export function whileLoop<const State>(
  condFun: (state: Tensors<State>) => Tensor | boolean,
  bodyFun: (state: Tensors<State>) => NoInfer<Like<State>>,
  initVal: State,
): Tensors<State> {
  const caller = "lax.whileLoop";
  checkFunction(caller, condFun);
  checkFunction(caller, bodyFun);
  return runWhile({ caller, init: initVal }, condFun, bodyFun) as Tensors<State>;
}

/** A bound of `foriLoop`: a size if it is known while tracing, and otherwise an int32 scalar. */
function toBound(caller: string, bound: TensorLike): Dim | Tensor {
  const index = toIndex(caller, bound);
  if (index.ndim > 0) fail("shape-mismatch", `The bounds of ${caller} must be scalars, but got ${describe(index)}.`);
  if (isDim(bound)) return bound;
  return bound instanceof Tensor && !bound.traced && bound.device === "cpu" ? bound.item() : index;
}

export interface LoopOptions {
  /** How many steps each trip of the compiled loop takes, or `true` for all. It changes no result. The default is 1. */
  readonly unroll?: number | boolean;
}

/** Replaces the state with `bodyFun(i, state)` for each int32 `i` from `lower` up to, but not including, `upper`. */
export function foriLoop<const State>(
  lower: TensorLike,
  upper: TensorLike,
  bodyFun: (i: Tensor, state: Tensors<State>) => NoInfer<Like<State>>,
  initVal: State,
  options?: LoopOptions,
): Tensors<State> {
  const caller = "lax.foriLoop";
  checkFunction(caller, bodyFun);
  const { unroll } = checkOptions(caller, options, ["unroll"]);
  const [first, end] = [toBound(caller, lower), toBound(caller, upper)];
  const loop = { caller, init: initVal, counter: toIndex(caller, first) };
  if (!isDim(first) || !isDim(end)) {
    if (unroll !== undefined && unroll !== false && unroll !== 1)
      fail("invalid-option", `The option unroll of ${caller} needs bounds that are known while tracing.`);
    return runWhile(loop, (i: Tensor) => i.less(end), bodyFun) as Tensors<State>;
  }
  const step = (i: Tensor, state: unknown) => [callSynchronously(bodyFun, [i, state]), null];
  return runScan(loop, step, null, { length: maxDim(subDims(end, first), 0), unroll })[0] as Tensors<State>;
}

export interface ScanOptions extends LoopOptions {
  /** The number of steps. It is needed only when `xs` holds no tensor. */
  readonly length?: Dim;
  /** Runs from the last entry to the first. Each output still lands at the position of its entry. */
  readonly reverse?: boolean;
}

const SCAN_OPTIONS = ["xs", "length", "reverse", "unroll"] as const;

/** Whether the third argument of `scan` is its options. A tree of sequences holds no number or boolean. */
function isScanOptions(value: unknown): boolean {
  if (!isPlainObject(value)) return false;
  const { length, reverse, unroll } = value;
  if (isDim(length) || typeof reverse === "boolean" || ["number", "boolean"].includes(typeof unroll)) return true;
  return "xs" in value && Object.keys(value).every((key) => key === "xs" || value[key] === undefined);
}

/** Calls `f(state, x)`, which gives `[state, y]`, on each entry `x` of `xs`. Gives the final state and the stacked `y`s. */
export function scan<const State, const Y, const Xs = null>(
  f: (state: Tensors<State>, x: Tensors<Xs>) => readonly [NoInfer<Like<State>>, Y],
  init: State,
  options: ScanOptions & ({ readonly xs: Xs } | { readonly length: Dim }),
): [state: Tensors<State>, ys: Tensors<Y>];
export function scan<const State, const Y, const Xs>(
  f: (state: Tensors<State>, x: Tensors<Xs>) => readonly [NoInfer<Like<State>>, Y],
  init: State,
  xs: Xs,
  options?: ScanOptions,
): [state: Tensors<State>, ys: Tensors<Y>];
export function scan(f: AnyFunction, init: unknown, xs: unknown, options?: ScanOptions): [unknown, unknown] {
  const caller = "lax.scan";
  checkFunction(caller, f);
  const joined = options === undefined && isScanOptions(xs);
  const settings = checkOptions(caller, (joined ? xs : options) as ScanOptions & { xs?: unknown }, SCAN_OPTIONS);
  if (!joined && xs != null && settings.xs !== undefined) {
    fail("invalid-option", `${caller} got xs twice: as an argument and as an option.`);
  }
  return runScan({ caller, init }, f, joined ? settings.xs : (xs ?? settings.xs), settings);
}

export interface MapOptions {
  /** Works on this many entries at a time, as `vmap` does. 0 takes them all at once. */
  readonly batchSize?: number;
}

/** `f` of each entry of `xs`, stacked. Unlike `vmap`, it works on one entry, or one batch, at a time. */
export function map<Xs, Y>(f: (x: Tensors<Xs>) => Y, xs: Xs, options?: MapOptions): Tensors<Y> {
  const caller = "lax.map";
  checkFunction(caller, f);
  const { batchSize } = checkOptions(caller, options, ["batchSize"]);
  const each = (g: AnyFunction, entries: unknown): unknown =>
    runScan({ caller, init: null }, (_: null, x: unknown) => [null, callSynchronously(g, [x])], entries, {})[1];
  if (batchSize === undefined || batchSize === null) return each(f, xs) as Tensors<Y>;

  const size = checkCount(caller, "batchSize", batchSize);
  const { leaves, structure, length } = sequences(caller, xs, undefined);
  const batched: AnyFunction = vmap(f);
  const { count, left, chunks, rest, join } = inChunks(length, Math.max(size, 1));
  if (size === 0 || count === 0) return batched(unflatten(structure, leaves));
  const [ys, tails]: Tensor[][] = [[], []];
  const outputs = flatten(each(batched, unflatten(structure, leaves.map(chunks))), ys);
  if (left !== 0) flatten(batched(unflatten(structure, leaves.map(rest))), tails);
  return unflatten(
    outputs,
    ys.map((y, i) => join(y, tails[i])),
  ) as Tensors<Y>;
}
