import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten, leavesLike, unflatten } from "../core/trees.ts";
import { mayMatch } from "../primitives/views.ts";

/** A flattened tree of tensors, against which other trees can be matched. */
export class FlatTree {
  readonly tensors: Tensor[];
  readonly #caller: string;
  readonly #structure;

  constructor(caller: string, tree: unknown) {
    const found: TensorLike[] = [];
    this.#caller = caller;
    this.#structure = flatten(tree, found);
    this.tensors = found.map((leaf) => toTensor(caller, leaf));
  }

  /** Returns the entry of `tree` at each leaf of this one. */
  entriesOf(name: string, tree: unknown): unknown[] {
    return leavesLike(this.#structure, tree, `In ${this.#caller}, ${name}`);
  }

  /** Returns the tensors of `tree`, which must nest like this one and have its shapes. */
  match(name: string, tree: unknown): Tensor[] {
    return this.entriesOf(name, tree).map((leaf, i) => {
      const tensor = toTensor(this.#caller, leaf as TensorLike);
      if (mayMatch(tensor.type.shape, this.tensors[i].type.shape)) return tensor;
      const expected = formatShape(this.tensors[i].shape);
      const got = formatShape(tensor.shape);
      return fail("shape-mismatch", `In ${this.#caller}, a tensor of ${name} should be ${expected}, but is ${got}.`);
    });
  }

  /** Builds a tree with this structure from `tensors`. */
  rebuild<T>(tensors: readonly Tensor[]): T {
    return unflatten(this.#structure, tensors) as T;
  }
}
