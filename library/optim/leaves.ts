import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten, leavesLike, unflatten } from "../core/trees.ts";
import { mayMatch } from "../primitives/views.ts";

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
