import { type Dim, isDim, maxDim, subDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { checkCount, checkFunction, checkOptions, describe, isPlainObject } from "../../core/arguments.ts";
import { toIndex } from "../../core/operands.ts";
import { Tensor, type TensorLike } from "../../core/tensor.ts";
import { flatten, unflatten } from "../../core/trees.ts";
import { type AnyFunction, callSynchronously } from "../../transforms/functions.ts";
import { vmap } from "../../transforms/vmap.ts";
import { splitIntoChunks } from "./chunks.ts";
import { checkSequences, runScan, runWhile } from "./loop-ops.ts";
import type { Like, Tensors } from "./types.ts";

/**
 * Replaces the state with `bodyFun(state)` while `condFun(state)` is true, and returns the final state. It cannot be
 * differentiated in reverse mode.
 */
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

/** Converts a bound of `foriLoop` to a size if it is known while tracing, and otherwise to an int32 scalar. */
function toBound(caller: string, bound: TensorLike): Dim | Tensor {
  const index = toIndex(caller, bound);
  if (index.ndim > 0) fail("shape-mismatch", `The bounds of ${caller} must be scalars, but got ${describe(index)}.`);
  if (isDim(bound)) return bound;
  return bound instanceof Tensor && !bound.traced && bound.device === "cpu" ? bound.item() : index;
}

export interface LoopOptions {
  /**
   * How many steps each iteration of the compiled loop takes, or `true` for all. It does not change the result. The
   * default is 1.
   */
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
  const first = toBound(caller, lower);
  const end = toBound(caller, upper);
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
  /** Runs from the last entry to the first. Each output is still stored at the index of its entry. */
  readonly reverse?: boolean;
}

const SCAN_OPTIONS = ["xs", "length", "reverse", "unroll"] as const;

/**
 * Returns whether the third argument of `scan` is its options rather than `xs`, which never holds a number or boolean.
 */
function isScanOptions(value: unknown): boolean {
  if (!isPlainObject(value)) return false;
  const { length, reverse, unroll } = value;
  if (isDim(length) || typeof reverse === "boolean" || ["number", "boolean"].includes(typeof unroll)) return true;
  return "xs" in value && Object.keys(value).every((key) => key === "xs" || value[key] === undefined);
}

/**
 * Calls `f(state, x)`, which returns `[state, y]`, on each entry `x` of `xs`. Returns the final state and the stacked
 * `y`s.
 */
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
  /** Processes this many entries at a time, with `vmap`. 0 takes them all at once. */
  readonly batchSize?: number;
}

/**
 * Applies `f` to each entry of `xs`, and stacks the results. Unlike `vmap`, it processes one entry, or one batch, at a
 * time.
 */
export function map<Xs, Y>(f: (x: Tensors<Xs>) => Y, xs: Xs, options?: MapOptions): Tensors<Y> {
  const caller = "lax.map";
  checkFunction(caller, f);
  const { batchSize } = checkOptions(caller, options, ["batchSize"]);
  const each = (g: AnyFunction, entries: unknown): unknown =>
    runScan({ caller, init: null }, (_: null, x: unknown) => [null, callSynchronously(g, [x])], entries, {})[1];
  if (batchSize === undefined || batchSize === null) return each(f, xs) as Tensors<Y>;

  const size = checkCount(caller, "batchSize", batchSize);
  const { leaves, structure, length } = checkSequences(caller, xs, undefined);
  const batched: AnyFunction = vmap(f);
  const { count, remainder, chunks, rest, join } = splitIntoChunks(length, Math.max(size, 1));
  if (size === 0 || count === 0) return batched(unflatten(structure, leaves));
  const ys: Tensor[] = [];
  const tails: Tensor[] = [];
  const outputs = flatten(each(batched, unflatten(structure, leaves.map(chunks))), ys);
  if (remainder !== 0) flatten(batched(unflatten(structure, leaves.map(rest))), tails);
  const joined = ys.map((y, i) => join(y, tails[i]));
  return unflatten(outputs, joined) as Tensors<Y>;
}
