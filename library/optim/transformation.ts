import { DTYPES, isInexact, workingDType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { describe } from "../core/arguments.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { filled, op } from "../primitives/pointwise.ts";
import { toWorkingDType } from "../primitives/reduce.ts";
import { broadcast } from "../primitives/views.ts";
import { Leaves } from "./leaves.ts";
import type { Scalar } from "./scalars.ts";

/** A tree of tensors. What it holds depends on the transformation that made it. */
export type OptState = Tensor | null | readonly OptState[] | { readonly [name: string]: OptState };

/** A pair of pure functions that turn gradients into updates. */
export interface GradientTransformation {
  /** The state before the first step. */
  init(params: unknown): OptState;
  /** The transformed `updates` and the next state. Only weight decay needs `params`. */
  update<T>(updates: T, state: OptState, params?: T): [updates: T, state: OptState];
}

/** `x` in the dtype of `like`, so that a float32 hyperparameter does not change that of a state or an update. */
const inFloatsOf = (like: Tensor, x: Tensor): Tensor => (isInexact(like.dtype) ? cast(x, like.dtype) : x);

const widening = new WeakSet<GradientTransformation>();

/** Whether `transformation` came from `inFloat32`. One of the user's may expect updates in the dtype of its parameters. */
export const computesInFloat32 = (transformation: GradientTransformation): boolean => widening.has(transformation);

/** A transformation whose `update` gets 16-bit updates as float32. Its results are rounded once, to the dtypes given. */
export function inFloat32(
  caller: string,
  init: GradientTransformation["init"],
  update: (updates: Leaves, state: OptState, params: unknown) => [updates: Tensor[], state: OptState],
): GradientTransformation {
  const transformation: GradientTransformation = {
    init,
    update(updates, state, params) {
      const given = new Leaves(caller, updates);
      const wide = new Leaves(caller, given.rebuild(given.tensors.map(toWorkingDType)));
      const [results, next] = update(wide, state, params);
      return [given.rebuild(results.map((x, i) => inFloatsOf(given.tensors[i], x))), next];
    },
  };
  widening.add(transformation);
  return transformation;
}

/** `|x|²`. */
export const squaredSize = (x: Tensor): Tensor => (x.dtype === "complex64" ? x.abs() : x).square();

const firstCount = (): Tensor => filled([], 0, "int32");

/** `count + 1`, which stops at the largest int32. */
export const increment = (count: Tensor): Tensor => op("add", op("min", count, DTYPES.int32.highest - 1), 1);

/** What a transformation remembers: trees like the parameters, and perhaps the number of steps. */
interface Memory<Slot extends string> {
  /** The value that each tree starts filled with. */
  readonly slots: Readonly<Record<Slot, Scalar>>;
  readonly counts?: boolean;
}

/** From one update and its entries in the state to the transformed update and the next entries. */
type LeafRule<Slot extends string> = (update: Tensor, slots: Record<Slot, Tensor>) => [Tensor, Record<Slot, Tensor>];

/** A transformation that treats each leaf alone. `ruleAt` gets the number of steps before this one, if that is counted. */
export function leafwise<Slot extends string>(
  caller: string,
  { slots, counts = false }: Memory<Slot>,
  ruleAt: (count: Tensor) => LeafRule<Slot>,
): GradientTransformation {
  const names = Object.keys(slots) as Slot[];
  const fields = [...(counts ? ["count"] : []), ...names];
  const bySlot = <V>(value: (name: Slot, i: number) => V) =>
    Object.fromEntries(names.map((name, i) => [name, value(name, i)])) as Record<Slot, V>;
  const stateOf = (count: () => Tensor, tree: (name: Slot) => OptState): OptState =>
    fields.length === 0 ? null : { ...(counts && { count: count() }), ...bySlot(tree) };

  function init(params: unknown): OptState {
    const leaves = new Leaves(caller, params);
    const start = (name: Slot) =>
      leaves.tensors.map(({ dtype, type }) =>
        broadcast(toTensor(caller, slots[name], isInexact(dtype) ? workingDType(dtype) : "float32"), type.shape),
      );
    return stateOf(firstCount, (name) => leaves.rebuild(start(name)));
  }

  return inFloat32(caller, init, (leaves, state) => {
    const held = (state ?? {}) as Record<string, unknown>;
    if (!fields.every((field) => field in Object(held)))
      rejectState(caller, `an object with ${fields.join(", ")}`, state);
    const before = bySlot((name) => leaves.match(`the state's ${name}`, held[name]));
    const count = (counts ? toTensor(caller, held.count as TensorLike, "int32") : undefined) as Tensor;
    const rule = ruleAt(count);
    const steps = leaves.tensors.map((update, i) =>
      rule(
        update,
        bySlot((name) => toWorkingDType(before[name][i])),
      ),
    );
    // The state keeps the dtypes that it came with, as the state of a loop must.
    const after = (name: Slot): OptState =>
      leaves.rebuild(steps.map(([, entries], i) => inFloatsOf(before[name][i], entries[name])));
    return [steps.map(([update]) => update), stateOf(() => increment(count), after)];
  });
}

/** A transformation with no state. */
export const stateless = (
  caller: string,
  transform: (updates: Leaves, params: unknown) => Tensor[],
): GradientTransformation =>
  inFloat32(
    caller,
    () => null,
    (updates, _, params) => [transform(updates, params), null],
  );

export const rejectState = (caller: string, wanted: string, state: unknown): never =>
  fail(
    "tree-mismatch",
    `The state of ${caller} should be ${wanted}, but is ${describe(state)}. Pass what init or the last update gave: update(gradients, state, params).`,
  );
