import { DTYPES, isInexact } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { describe } from "../core/arguments.ts";
import { cast, promote, toTensor } from "../core/operands.ts";
import { filled, op } from "../core/pointwise.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { flatten, leavesLike, unflatten } from "../core/trees.ts";
import { broadcast, mayMatch } from "../core/views.ts";

/** A hyperparameter. A tensor must be a scalar, and may be traced. */
export type Scalar = number | Tensor;

/** From the number of steps taken so far to a value, such as a learning rate. */
export type Schedule = (count: Scalar) => Scalar;

/** A tree of tensors. What it holds depends on the transformation that made it. */
export type OptState = Tensor | null | readonly OptState[] | { readonly [name: string]: OptState };

/** A pair of pure functions that turn gradients into updates. */
export interface GradientTransformation {
  /** The state before the first step. */
  init(params: unknown): OptState;
  /** The transformed `updates` and the next state. Only weight decay needs `params`. */
  update<T>(updates: T, state: OptState, params?: T): [updates: T, state: OptState];
}

export function checkScalar(caller: string, what: string, value: unknown): Scalar {
  if (typeof value === "number" ? !Number.isNaN(value) : value instanceof Tensor && value.ndim === 0)
    return value as Scalar;
  return fail(
    "invalid-argument",
    `The ${what} of ${caller} must be a number or a scalar tensor, but got ${describe(value)}.`,
  );
}

export function checkScalars(caller: string, values: Record<string, unknown>): void {
  for (const [what, value] of Object.entries(values)) checkScalar(caller, what, value);
}

/** `a - b`. Two numbers keep their precision, which matters for `1 - 0.999`. */
export const difference = (a: Scalar, b: Scalar): Scalar =>
  typeof a === "number" && typeof b === "number" ? a - b : op("sub", ...promote("optim", [a, b], "float"));

/** `x` in the dtype of `like`, so that a float32 hyperparameter does not change that of a state or an update. */
const inFloatsOf = (like: Tensor, x: Tensor): Tensor => (isInexact(like.dtype) ? cast(x, like.dtype) : x);

/** `|x|²`. */
export const squaredSize = (x: Tensor): Tensor => (x.dtype === "complex64" ? x.abs() : x).square();

const firstCount = (): Tensor => filled([], 0, "int32");

/** `count + 1`, which stops at the largest int32. */
export const increment = (count: Tensor): Tensor => op("add", op("min", count, DTYPES.int32.highest - 1), 1);

/** A tree of tensors, taken apart so that others can be matched to it. */
export class Leaves {
  readonly tensors: Tensor[];
  readonly #caller: string;
  readonly #structure;

  constructor(caller: string, tree: unknown) {
    const found: TensorLike[] = [];
    this.#caller = caller;
    this.#structure = flatten(tree, found);
    this.tensors = found.map((leaf) => toTensor(caller, leaf));
  }

  /** What `tree` holds at each leaf. */
  entriesOf(name: string, tree: unknown): unknown[] {
    return leavesLike(this.#structure, tree, `In ${this.#caller}, ${name}`);
  }

  /** The tensors of `tree`, which must nest like this one and have its shapes. */
  match(name: string, tree: unknown): Tensor[] {
    return this.entriesOf(name, tree).map((leaf, i) => {
      const tensor = toTensor(this.#caller, leaf as TensorLike);
      if (mayMatch(tensor.type.shape, this.tensors[i].type.shape)) return tensor;
      const [got, wanted] = [tensor, this.tensors[i]].map(({ shape }) => formatShape(shape));
      return fail("shape-mismatch", `In ${this.#caller}, a tensor of ${name} should be ${wanted}, but is ${got}.`);
    });
  }

  /** A tree like this one that holds `tensors`. */
  rebuild<T>(tensors: readonly Tensor[]): T {
    return unflatten(this.#structure, tensors) as T;
  }
}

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
  return {
    init(params) {
      const leaves = new Leaves(caller, params);
      const start = (name: Slot) =>
        leaves.tensors.map((x) =>
          broadcast(toTensor(caller, slots[name], isInexact(x.dtype) ? x.dtype : "float32"), x.type.shape),
        );
      return stateOf(firstCount, (name) => leaves.rebuild(start(name)));
    },
    update(updates, state) {
      const held = (state ?? {}) as Record<string, unknown>;
      if (!fields.every((field) => field in Object(held)))
        rejectState(caller, `an object with ${fields.join(", ")}`, state);
      const leaves = new Leaves(caller, updates);
      const before = bySlot((name) => leaves.match(`the state's ${name}`, held[name]));
      const count = (counts ? toTensor(caller, held.count as TensorLike, "int32") : undefined) as Tensor;
      const rule = ruleAt(count);
      const steps = leaves.tensors.map((update, i) =>
        rule(
          update,
          bySlot((name) => before[name][i]),
        ),
      );
      const after = (name: Slot): OptState =>
        leaves.rebuild(steps.map(([, entries], i) => inFloatsOf(before[name][i], entries[name])));
      return [
        leaves.rebuild(steps.map(([update], i) => inFloatsOf(leaves.tensors[i], update))),
        stateOf(() => increment(count), after),
      ];
    },
  };
}

/** A transformation with no state. */
export const stateless = (
  caller: string,
  transform: (updates: Leaves, params: unknown) => Tensor[],
): GradientTransformation => ({
  init: () => null,
  update(updates, _, params) {
    const leaves = new Leaves(caller, updates);
    return [leaves.rebuild(transform(leaves, params).map((x, i) => inFloatsOf(leaves.tensors[i], x))), null];
  },
});

export const rejectState = (caller: string, wanted: string, state: unknown): never =>
  fail(
    "tree-mismatch",
    `The state of ${caller} should be ${wanted}, but is ${describe(state)}. Pass what init or the last update gave: update(gradients, state, params).`,
  );
