import { DTYPES, isInexact, workingDType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { describe } from "../core/arguments.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { filled, op } from "../primitives/pointwise.ts";
import { toWorkingDType } from "../primitives/reduce.ts";
import { broadcast } from "../primitives/views.ts";
import { FlatTree } from "./leaves.ts";
import type { Scalar } from "./scalars.ts";

/** A tree of tensors. What it holds depends on the transformation that made it. */
export type OptState = Tensor | null | readonly OptState[] | { readonly [name: string]: OptState };

/** A pair of pure functions that turn gradients into updates. */
export interface GradientTransformation {
  /** Returns the state before the first step. */
  init(params: unknown): OptState;
  /** The transformed `updates` and the next state. Only weight decay needs `params`. */
  update<T>(updates: T, state: OptState, params?: T): [updates: T, state: OptState];
}

/**
 * Converts `x` to the dtype of `like`, so that a float32 hyperparameter does not change the dtype of a state or an
 * update.
 */
const inFloatsOf = (like: Tensor, x: Tensor): Tensor => (isInexact(like.dtype) ? cast(x, like.dtype) : x);

const widening = new WeakSet<GradientTransformation>();

/**
 * Returns whether `transformation` came from `inFloat32`. A user-defined one may expect updates in the dtype of its
 * parameters.
 */
export const computesInFloat32 = (transformation: GradientTransformation): boolean => widening.has(transformation);

/** Creates a transformation whose `update` receives 16-bit updates as float32. Its results are rounded back once. */
export function inFloat32(
  caller: string,
  init: GradientTransformation["init"],
  update: (updates: FlatTree, state: OptState, params: unknown) => [updates: Tensor[], state: OptState],
): GradientTransformation {
  const transformation: GradientTransformation = {
    init,
    update(updates, state, params) {
      const given = new FlatTree(caller, updates);
      const wide = new FlatTree(caller, given.rebuild(given.tensors.map(toWorkingDType)));
      const [results, next] = update(wide, state, params);
      return [given.rebuild(results.map((x, i) => inFloatsOf(given.tensors[i], x))), next];
    },
  };
  widening.add(transformation);
  return transformation;
}

/** Returns `|x|²`. */
export const absSquared = (x: Tensor): Tensor => (x.dtype === "complex64" ? x.abs() : x).square();

const firstCount = (): Tensor => filled([], 0, "int32");

/** Returns `count + 1`, saturating at the largest int32. */
export const increment = (count: Tensor): Tensor => op("add", op("min", count, DTYPES.int32.highest - 1), 1);

/** The state of a transformation: trees shaped like the parameters, and optionally a step count. */
interface StateLayout<Slot extends string> {
  /** The initial value of each tree. */
  readonly slots: Readonly<Record<Slot, Scalar>>;
  readonly counts?: boolean;
}

/** Maps one update and its state entries to the transformed update and the next entries. */
type LeafRule<Slot extends string> = (update: Tensor, slots: Record<Slot, Tensor>) => [Tensor, Record<Slot, Tensor>];

/**
 * Creates a transformation that treats each leaf independently. `ruleAt` receives the number of earlier steps, if they
 * are counted.
 */
export function leafwise<Slot extends string>(
  caller: string,
  { slots, counts = false }: StateLayout<Slot>,
  ruleAt: (count: Tensor) => LeafRule<Slot>,
): GradientTransformation {
  const names = Object.keys(slots) as Slot[];
  const fields = [...(counts ? ["count"] : []), ...names];
  const bySlot = <V>(value: (name: Slot, i: number) => V) =>
    Object.fromEntries(names.map((name, i) => [name, value(name, i)])) as Record<Slot, V>;
  const stateOf = (count: () => Tensor, tree: (name: Slot) => OptState): OptState =>
    fields.length === 0 ? null : { ...(counts && { count: count() }), ...bySlot(tree) };

  function init(params: unknown): OptState {
    const leaves = new FlatTree(caller, params);
    const start = (name: Slot) =>
      leaves.tensors.map(({ dtype, type }) =>
        broadcast(toTensor(caller, slots[name], isInexact(dtype) ? workingDType(dtype) : "float32"), type.shape),
      );
    return stateOf(firstCount, (name) => leaves.rebuild(start(name)));
  }

  return inFloat32(caller, init, (leaves, state) => {
    const stateFields = (state ?? {}) as Record<string, unknown>;
    if (!fields.every((field) => field in Object(stateFields)))
      rejectState(caller, `an object with ${fields.join(", ")}`, state);
    const before = bySlot((name) => leaves.match(`the state's ${name}`, stateFields[name]));
    const count = (counts ? toTensor(caller, stateFields.count as TensorLike, "int32") : undefined) as Tensor;
    const rule = ruleAt(count);
    const steps = leaves.tensors.map((update, i) => {
      const entries = bySlot((name) => toWorkingDType(before[name][i]));
      return rule(update, entries);
    });
    // The state keeps its dtypes, as the state of a loop must.
    const after = (name: Slot): OptState =>
      leaves.rebuild(steps.map(([, entries], i) => inFloatsOf(before[name][i], entries[name])));
    return [steps.map(([update]) => update), stateOf(() => increment(count), after)];
  });
}

/** Creates a transformation with no state. */
export const stateless = (
  caller: string,
  transform: (updates: FlatTree, params: unknown) => Tensor[],
): GradientTransformation =>
  inFloat32(
    caller,
    () => null,
    (updates, _, params) => [transform(updates, params), null],
  );

export const rejectState = (caller: string, expected: string, state: unknown): never =>
  fail(
    "tree-mismatch",
    `The state of ${caller} should be ${expected}, but is ${describe(state)}. Pass what init or the last update gave: update(gradients, state, params).`,
  );
