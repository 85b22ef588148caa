import type { Dim } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import type { Value } from "../../compiler/ir/graph.ts";
import { fail, locatingErrors } from "../../compiler/ir/location.ts";
import { formatShape, sizeOf, type TensorType } from "../../compiler/ir/types.ts";
import { copyOf, type TensorData, type TypedArray } from "../../runtime/arrays.ts";
import { formatValues } from "../../runtime/format.ts";
import { Storage } from "../../runtime/storage.ts";
import { type NestedArray, toJsonValues, toNested } from "./nested.ts";
import type { TensorMethods } from "./tensor-methods.ts";
import type { Trace } from "./trace.ts";

// The data of a tensor. Every op imports this file, so it cannot import any op. `install.ts` attaches the methods that
// compute.

/** Anything that an op accepts in place of a tensor. */
export type TensorLike =
  Tensor | Dim | TypedArray | Uint8ClampedArray | NestedArray<number | bigint | boolean | TypedArray | BigInt64Array>;

/** The typed array that holds elements of dtype `D`. For an unknown dtype, it is any typed array of numbers. */
type ArrayOf<D extends DType> = DType extends D ? TypedArray : ArrayTypes[D];

interface ArrayTypes {
  bool: Uint8Array;
  int8: Int8Array;
  uint8: Uint8Array;
  int16: Int16Array;
  uint16: Uint16Array;
  int32: Int32Array;
  uint32: Uint32Array;
  int64: BigInt64Array;
  float16: Float32Array;
  bfloat16: Float32Array;
  float32: Float32Array;
  float64: Float64Array;
  complex64: Float32Array;
}

/** The source of a traced tensor: the SSA value that stands for it in the graph that `trace` is recording. */
export interface TracedSource {
  readonly trace: Trace;
  readonly value: Value;
  /** Set for a JavaScript number, which has no dtype until it meets a tensor. */
  readonly number?: { readonly name?: string; isWhole(): boolean };
}

// `structuredClone` and `postMessage` would silently copy a tensor without its elements. A field that holds a symbol
// makes them throw, and their error quotes the symbol's description.
const UNCLONEABLE = Symbol("A tensor cannot be cloned or posted. Send its data(), dtype and shape instead.");

/**
 * An immutable n-dimensional array. The type parameters, as in `Tensor<"float32", ["batch", 784]>`, declare a model's
 * inputs to the command line, and the dtype gives `data()` its type. They are not checked: any tensor can be assigned
 * to any other.
 */
// biome-ignore lint/suspicious/noUnsafeDeclarationMerging: `install.ts` attaches what the interface declares.
export class Tensor<
  _DType extends DType = DType,
  _Shape extends readonly (number | string)[] = readonly (number | string)[],
> {
  /** @internal */
  readonly type: TensorType;
  /** @internal */
  readonly source: Storage | TracedSource;
  /** @internal */
  readonly uncloneable = UNCLONEABLE;

  /** @internal */
  constructor(type: TensorType, source: Storage | TracedSource) {
    this.type = type;
    this.source = source;
  }

  /** The type of the elements. */
  get dtype(): DType {
    return this.type.dtype;
  }

  /** The size of each axis. While tracing, a symbolic size is a `Dim`. */
  get shape(): readonly number[] {
    return Object.freeze(this.type.shape) as readonly number[];
  }

  /** The number of axes. */
  get ndim(): number {
    return this.type.shape.length;
  }

  /** The number of elements. */
  get size(): number {
    return sizeOf(this.type) as number;
  }

  /** The device that holds the elements. */
  get device(): "cpu" | "webgpu" {
    return this.source instanceof Storage ? this.source.device : "cpu";
  }

  /** @internal */
  get traced(): boolean {
    return !(this.source instanceof Storage);
  }

  // The dtype is inferred from `this`. If a member mentioned `_DType`, a `Tensor` would no longer be a `Tensor<"float32">`.

  /** Returns a row-major copy of the elements. bool comes as a `Uint8Array`, and int64 as a `BigInt64Array`. */
  data<D extends DType>(this: Tensor<D>): ArrayOf<D>;
  /** Returns the elements as the typed array `T`. Use this form when the tensor's type does not say its dtype. */
  data<T extends TypedArray | BigInt64Array = TypedArray>(): NoInfer<T>;
  data(): TypedArray | BigInt64Array {
    return copyOf(this.dtype, elementsOf(this));
  }

  /** Like `data()`, but asynchronous, so it also works for a tensor on the GPU. */
  read<D extends DType>(this: Tensor<D>): Promise<ArrayOf<D>>;
  /** Like `read()`, with the result typed as `T`. */
  read<T extends TypedArray | BigInt64Array = TypedArray>(): Promise<NoInfer<T>>;
  async read(): Promise<TypedArray | BigInt64Array> {
    return storageOf(this).read();
  }

  /** Returns the elements as nested arrays. */
  // biome-ignore lint/suspicious/noExplicitAny: the depth follows the shape, which the caller knows and the type does not.
  toArray(): any {
    return toNested(elementsOf(this), this.shape, this.dtype);
  }

  /**
   * Returns the only element: a number, or a boolean for bool, a `bigint` for int64, and `[real, imaginary]` for
   * complex64.
   */
  item<T extends number | boolean | bigint | readonly number[] = number>(): T {
    if (this.size !== 1) {
      fail("shape-mismatch", `item() needs a tensor of one element, but its shape is ${formatShape(this.shape)}.`);
    }
    return toNested(elementsOf(this), [], this.dtype) as T;
  }

  /**
   * Returns `{ dtype, shape, data }` for `JSON.stringify`. Values that JSON cannot hold, such as NaN, become strings.
   */
  toJSON(): { dtype: DType; shape: number[]; data: (number | boolean | string)[] } {
    return { dtype: this.dtype, shape: [...this.shape], data: toJsonValues(elementsOf(this), this.dtype) };
  }

  /**
   * Frees the elements now, after which the tensor cannot be used. This is optional: the garbage collector frees them
   * too.
   */
  dispose(): void {
    if (this.source instanceof Storage) this.source.dispose();
    else this.source.trace.boolUses.pass(this.source.value);
  }

  /** Formats the values, summarised if there are many, with the shape and dtype. */
  toString(): string {
    const { source, dtype, shape } = this;
    const facts = `shape=${formatShape(shape)}, dtype=${dtype}`;
    if (!(source instanceof Storage)) return `Tensor(${facts}, traced)`;
    if (source.disposed) return `Tensor(${facts}, disposed)`;
    if (source.device !== "cpu") return `Tensor(${facts}, device="${source.device}")`;
    return `Tensor(${formatValues({ dtype, shape, data: source.view() })}, ${facts}, device="${this.device}")`;
  }

  [Symbol.toPrimitive](hint: string): string {
    if (hint === "string") return this.toString();
    const name = this.source instanceof Storage ? undefined : this.source.number?.name;
    if (name !== undefined) {
      fail(
        "not-a-primitive",
        `The number ${name} became a tensor when its function was traced, and JavaScript's operators and Math do not work on tensors. ` +
          `Write np.subtract(1, ${name}) for 1 - ${name}, and so on. To keep an argument of a jitted function a plain number, ` +
          "list it in staticArgnums, which compiles the function again for each value.",
      );
    }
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

export interface Tensor<_DType, _Shape> extends TensorMethods {}

/** Creates a tensor that takes ownership of `data`. */
export const tensorOf = ({ dtype, shape, data }: TensorData): Tensor =>
  new Tensor({ dtype, shape }, new Storage(dtype, data.length, data));

/** Returns the storage of `tensor`. For a traced tensor, this throws unless its trace can evaluate it. */
export function storageOf(tensor: Tensor): Storage {
  const { source } = tensor;
  if (!(source instanceof Storage)) return storageOf(source.trace.concretize(source));
  if (source.disposed)
    fail("disposed-tensor", "This tensor has been disposed or donated, so it cannot be used any more.");
  return source;
}

const elementsOf = (tensor: Tensor): TypedArray => locatingErrors(() => storageOf(tensor).view());

/** Returns the elements of `tensor` without copying them. The caller must not write to them. */
export const dataOf = (tensor: Tensor): TensorData => ({
  dtype: tensor.dtype,
  shape: tensor.type.shape as readonly number[],
  data: storageOf(tensor).array(),
});
