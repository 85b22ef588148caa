import type { Tensor, TensorLike } from "../../core/tensor.ts";
import type { HasMethods, IsTensorLike } from "../../tree.ts";

/** A tree of unknown form, such as an optimizer's state. It is recursive, so the types below stop there. */
type AnyTree = Tensor | null | readonly AnyTree[] | { readonly [name: string]: AnyTree };

/** `T` with a tensor at each leaf. */
export type Tensors<T> = IsTensorLike<T> extends true ? Tensor : [AnyTree] extends [T] ? T : TensorsNode<T>;

type TensorsNode<T> = T extends null | undefined
  ? T
  : T extends Tensor | ArrayBufferView
    ? Tensor
    : T extends object
      ? HasMethods<T> extends true
        ? T
        : { -readonly [Key in keyof T]: Tensors<T[Key]> }
      : Tensor;

/** What a body or a branch may return in place of `T`: a number is accepted for a tensor, and an array for a tuple. */
export type Like<T> = IsTensorLike<T> extends true ? TensorLike : [AnyTree] extends [T] ? T : LikeNode<T>;

type LikeNode<T> = T extends null | undefined
  ? T
  : T extends Tensor | ArrayBufferView
    ? TensorLike
    : T extends readonly (infer Item)[]
      ? readonly Like<Item>[]
      : T extends object
        ? HasMethods<T> extends true
          ? T
          : { readonly [Key in keyof T]: Like<T[Key]> }
        : TensorLike;
