import type { Dim } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import type { Value } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape, sizeOf, type TensorType } from "../../compiler/ir/types.ts";
import { copyOf, type TensorData, type TypedArray } from "../../runtime/arrays.ts";
import { Storage } from "../../runtime/storage.ts";
import { type NestedArray, toNested } from "./data.ts";
import { formatValues } from "./format.ts";
import type { Trace } from "./trace.ts";

/** Anything that an op accepts in place of a tensor. */
export type TensorLike = Tensor | Dim | TypedArray | Uint8ClampedArray | NestedArray<number | boolean | TypedArray>;

/** A value of a trace. */
export interface Traced {
  readonly trace: Trace;
  readonly value: Value;
  /** Set for a JavaScript number, which has no dtype until it meets a tensor. */
  readonly number?: { isWhole(): boolean };
}

/**
 * An immutable array. The type parameters, as in `Tensor<"float32", ["batch", 784]>`, declare a model's inputs to the
 * command line; to TypeScript all tensors are alike.
 */
export class Tensor<
  _DType extends DType = DType,
  _Shape extends readonly (number | string)[] = readonly (number | string)[],
> {
  /** @internal */
  readonly type: TensorType;
  /** @internal */
  readonly source: Storage | Traced;

  /** @internal */
  constructor(type: TensorType, source: Storage | Traced) {
    this.type = type;
    this.source = source;
  }

  get dtype(): DType {
    return this.type.dtype;
  }

  /** While tracing, a symbolic size in it is a `Dim`. */
  get shape(): readonly number[] {
    return Object.freeze(this.type.shape) as readonly number[];
  }

  get ndim(): number {
    return this.type.shape.length;
  }

  get size(): number {
    return sizeOf(this.type) as number;
  }

  get device(): "cpu" | "webgpu" {
    return "cpu";
  }

  /** @internal */
  get traced(): boolean {
    return !(this.source instanceof Storage);
  }

  /** A row-major copy of the elements. bool comes as a `Uint8Array`. */
  data(): TypedArray {
    return copyOf(this.dtype, storageOf(this).view());
  }

  /** `data()`, for a tensor on any device. */
  async read(): Promise<TypedArray> {
    return this.data();
  }

  /** The elements as nested arrays. */
  // biome-ignore lint/suspicious/noExplicitAny: the depth follows the shape, which the caller knows and the type does not.
  toArray(): any {
    return toNested(storageOf(this).view(), this.shape, this.dtype);
  }

  /** The only element: a number, or a boolean for a bool tensor. */
  item<T extends number | boolean = number>(): T {
    if (this.size !== 1) {
      fail("shape-mismatch", `item() needs a tensor of one element, but its shape is ${formatShape(this.shape)}.`);
    }
    return toNested(storageOf(this).view(), [], this.dtype) as T;
  }

  /** Frees the elements now, after which the tensor cannot be used. It is never needed for a right result. */
  dispose(): void {
    if (this.source instanceof Storage) this.source.dispose();
  }

  toString(): string {
    const { source, dtype, shape } = this;
    const facts = `shape=${formatShape(shape)}, dtype=${dtype}`;
    if (!(source instanceof Storage)) return `Tensor(${facts}, traced)`;
    if (source.disposed) return `Tensor(${facts}, disposed)`;
    return `Tensor(${formatValues({ dtype, shape, data: source.view() })}, ${facts}, device="${this.device}")`;
  }

  [Symbol.toPrimitive](hint: string): string {
    if (hint === "string") return this.toString();
    const methods =
      hint === "default"
        ? "x.add(y) for x + y and x.equal(y) for x == y; for text, String(x)"
        : "x.sub(y), x.mul(y), x.div(y), x.neg(), x.greater(y) or x.less(y); for a number, x.item()";
    return fail("not-a-primitive", `JavaScript operators do not work on tensors. Use ${methods}.`);
  }

  /** @internal */
  [Symbol.for("nodejs.util.inspect.custom")](): string {
    return this.toString();
  }
}

/** A tensor that takes ownership of `data`. */
export const tensorOf = ({ dtype, shape, data }: TensorData): Tensor =>
  new Tensor({ dtype, shape }, new Storage(dtype, data.length, data));

/** Where the elements of `tensor` are. A traced tensor has them only where its trace can work them out. */
export function storageOf(tensor: Tensor): Storage {
  const { source } = tensor;
  if (!(source instanceof Storage)) return storageOf(source.trace.reveal(source));
  if (source.disposed) fail("disposed-tensor", "This tensor has been disposed, so it cannot be used any more.");
  return source;
}

/** The elements of `tensor`, not copied: they must not be written to. */
export const dataOf = (tensor: Tensor): TensorData => ({
  dtype: tensor.dtype,
  shape: tensor.type.shape as readonly number[],
  data: storageOf(tensor).array(),
});
