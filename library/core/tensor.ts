import type { Dim } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import type { Value } from "../../compiler/ir/graph.ts";
import { atCallSite, fail } from "../../compiler/ir/location.ts";
import { formatShape, sizeOf, type TensorType } from "../../compiler/ir/types.ts";
import { copyOf, type TensorData, type TypedArray } from "../../runtime/arrays.ts";
import { formatValues } from "../../runtime/format.ts";
import { Storage } from "../../runtime/storage.ts";
import { download, moveTo } from "../execution/transfer.ts";
import { at, type IndexedUpdates } from "../indexing/at.ts";
import { get } from "../indexing/get.ts";
import type { Index } from "../indexing/parse.ts";
import * as np from "../np/index.ts";
import { isPlainObject, type NoOptions, refuseOptions } from "./arguments.ts";
import { type NestedArray, toJsonValues, toNested } from "./data.ts";
import { publicCall } from "./public-call.ts";
import type { Trace } from "./trace.ts";

// The functions behind the methods import this module in turn, so none of them may use another while it loads.

/** Anything that an op accepts in place of a tensor. */
export type TensorLike =
  Tensor | Dim | TypedArray | Uint8ClampedArray | NestedArray<number | bigint | boolean | TypedArray | BigInt64Array>;

/** A value of a trace. */
export interface Traced {
  readonly trace: Trace;
  readonly value: Value;
  /** Set for a JavaScript number, which has no dtype until it meets a tensor. */
  readonly number?: { isWhole(): boolean };
}

// `structuredClone` and `postMessage` would copy a tensor without its elements. They refuse a symbol, and quote it.
const UNCLONEABLE = Symbol("A tensor cannot be cloned or posted. Send its data(), dtype and shape instead.");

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
  readonly uncloneable = UNCLONEABLE;

  /** @internal */
  constructor(type: TensorType, source: Storage | Traced) {
    this.type = type;
    this.source = source;
  }

  /** The type of the elements. */
  get dtype(): DType {
    return this.type.dtype;
  }

  /** While tracing, a symbolic size in it is a `Dim`. */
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

  /** Where the elements are. */
  get device(): "cpu" | "webgpu" {
    return this.source instanceof Storage ? this.source.device : "cpu";
  }

  /** @internal */
  get traced(): boolean {
    return !(this.source instanceof Storage);
  }

  /** A row-major copy of the elements. bool comes as a `Uint8Array`, and int64 as a `BigInt64Array`, which `T` can say. */
  data<T extends TypedArray | BigInt64Array = TypedArray>(): NoInfer<T> {
    return copyOf(this.dtype, elementsOf(this)) as T;
  }

  /** `data()`, for a tensor on any device. */
  async read<T extends TypedArray | BigInt64Array = TypedArray>(): Promise<NoInfer<T>> {
    return storageOf(this).read() as Promise<T>;
  }

  /** This tensor on `device`. The way back from the GPU takes time, so that is `toCpu`. */
  to(device: "cpu" | "webgpu"): Tensor {
    return moveTo(this, device);
  }

  /** This tensor in the CPU's memory. */
  async toCpu(): Promise<Tensor> {
    return download(this);
  }

  /** The elements as nested arrays. */
  // biome-ignore lint/suspicious/noExplicitAny: the depth follows the shape, which the caller knows and the type does not.
  toArray(): any {
    return toNested(elementsOf(this), this.shape, this.dtype);
  }

  /** The only element: a number; for bool a boolean, for int64 a `bigint`, and for complex64 `[real, imaginary]`. */
  item<T extends number | boolean | bigint | readonly number[] = number>(): T {
    if (this.size !== 1) {
      fail("shape-mismatch", `item() needs a tensor of one element, but its shape is ${formatShape(this.shape)}.`);
    }
    return toNested(elementsOf(this), [], this.dtype) as T;
  }

  /** What `JSON.stringify` writes: `{ dtype, shape, data }`, with strings for the values that JSON has no number for. */
  toJSON(): { dtype: DType; shape: number[]; data: (number | boolean | string)[] } {
    return { dtype: this.dtype, shape: [...this.shape], data: toJsonValues(elementsOf(this), this.dtype) };
  }

  /** Frees the elements now, after which the tensor cannot be used. It is never needed for a right result. */
  dispose(): void {
    if (this.source instanceof Storage) this.source.dispose();
    else this.source.trace.conditions.pass(this.source.value);
  }

  /** `this + y`. */
  add(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("add", options);
    return publicCall(np.add, this, y);
  }

  /** `this - y`. */
  sub(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("sub", options);
    return publicCall(np.subtract, this, y);
  }

  /** `this * y`. */
  mul(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("mul", options);
    return publicCall(np.multiply, this, y);
  }

  /** `this / y`, as floats. */
  div(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("div", options);
    return publicCall(np.divide, this, y);
  }

  /** `this ** y`. */
  pow(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("pow", options);
    return publicCall(np.power, this, y);
  }

  /** The matrix product, as `np.matmul`. */
  matmul(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("matmul", options);
    return publicCall(np.matmul, this, y);
  }

  /** `this == y`. */
  equal(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("equal", options);
    return publicCall(np.equal, this, y);
  }

  /** `this != y`. */
  notEqual(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("notEqual", options);
    return publicCall(np.notEqual, this, y);
  }

  /** `this < y`. */
  less(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("less", options);
    return publicCall(np.less, this, y);
  }

  /** `this <= y`. */
  lessEqual(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("lessEqual", options);
    return publicCall(np.lessEqual, this, y);
  }

  /** `this > y`. */
  greater(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("greater", options);
    return publicCall(np.greater, this, y);
  }

  /** `this >= y`. */
  greaterEqual(y: TensorLike, options?: NoOptions): Tensor {
    refuseOptions("greaterEqual", options);
    return publicCall(np.greaterEqual, this, y);
  }

  /** `-this`. */
  neg(options?: NoOptions): Tensor {
    refuseOptions("neg", options);
    return publicCall(np.negative, this);
  }

  /** The absolute value. */
  abs(options?: NoOptions): Tensor {
    refuseOptions("abs", options);
    return publicCall(np.abs, this);
  }

  /** -1, 0 or 1. */
  sign(options?: NoOptions): Tensor {
    refuseOptions("sign", options);
    return publicCall(np.sign, this);
  }

  /** `this * this`. */
  square(options?: NoOptions): Tensor {
    refuseOptions("square", options);
    return publicCall(np.square, this);
  }

  /** The square root. */
  sqrt(options?: NoOptions): Tensor {
    refuseOptions("sqrt", options);
    return publicCall(np.sqrt, this);
  }

  /** `1 / this`. */
  reciprocal(options?: NoOptions): Tensor {
    refuseOptions("reciprocal", options);
    return publicCall(np.reciprocal, this);
  }

  /** e to the power of each element. */
  exp(options?: NoOptions): Tensor {
    refuseOptions("exp", options);
    return publicCall(np.exp, this);
  }

  /** `exp(this) - 1`, accurate near zero. */
  expm1(options?: NoOptions): Tensor {
    refuseOptions("expm1", options);
    return publicCall(np.expm1, this);
  }

  /** The natural logarithm. */
  log(options?: NoOptions): Tensor {
    refuseOptions("log", options);
    return publicCall(np.log, this);
  }

  /** `log(1 + this)`, accurate near zero. */
  log1p(options?: NoOptions): Tensor {
    refuseOptions("log1p", options);
    return publicCall(np.log1p, this);
  }

  /** The sine. */
  sin(options?: NoOptions): Tensor {
    refuseOptions("sin", options);
    return publicCall(np.sin, this);
  }

  /** The cosine. */
  cos(options?: NoOptions): Tensor {
    refuseOptions("cos", options);
    return publicCall(np.cos, this);
  }

  /** The tangent. */
  tan(options?: NoOptions): Tensor {
    refuseOptions("tan", options);
    return publicCall(np.tan, this);
  }

  /** The hyperbolic tangent. */
  tanh(options?: NoOptions): Tensor {
    refuseOptions("tanh", options);
    return publicCall(np.tanh, this);
  }

  /** Rounds down. */
  floor(options?: NoOptions): Tensor {
    refuseOptions("floor", options);
    return publicCall(np.floor, this);
  }

  /** Rounds up. */
  ceil(options?: NoOptions): Tensor {
    refuseOptions("ceil", options);
    return publicCall(np.ceil, this);
  }

  /** Rounds to the nearest, and halves to the even neighbour. */
  round(options?: np.RoundOptions): Tensor {
    return publicCall(np.round, this, options);
  }

  /** Raised to `min` and then lowered to `max`. */
  clip(...bounds: np.ClipBounds): Tensor {
    refuseOptions("clip", bounds.at(2));
    return publicCall(np.clip, this, ...bounds);
  }

  /** The sum, as `np.sum`. */
  sum(...options: np.ReduceArguments<np.SumOptions>): Tensor {
    return publicCall(np.sum, this, ...options);
  }

  /** The product, as `np.prod`. */
  prod(...options: np.ReduceArguments<np.SumOptions>): Tensor {
    return publicCall(np.prod, this, ...options);
  }

  /** The mean, as `np.mean`. */
  mean(...options: np.ReduceArguments<np.MeanOptions>): Tensor {
    return publicCall(np.mean, this, ...options);
  }

  /** The variance, as `np.var`. */
  var(...options: np.ReduceArguments<np.VarianceOptions>): Tensor {
    return publicCall(np.var, this, ...options);
  }

  /** The standard deviation, as `np.std`. */
  std(...options: np.ReduceArguments<np.VarianceOptions>): Tensor {
    return publicCall(np.std, this, ...options);
  }

  /** The greatest element, as `np.max`. */
  max(...options: np.ReduceArguments<np.ExtremeOptions>): Tensor {
    return publicCall(np.max, this, ...options);
  }

  /** The least element, as `np.min`. */
  min(...options: np.ReduceArguments<np.ExtremeOptions>): Tensor {
    return publicCall(np.min, this, ...options);
  }

  /** The position of the greatest element, as `np.argmax`. */
  argmax(...options: np.ReduceArguments<np.ArgExtremeOptions>): Tensor {
    return publicCall(np.argmax, this, ...options);
  }

  /** The position of the least element, as `np.argmin`. */
  argmin(...options: np.ReduceArguments<np.ArgExtremeOptions>): Tensor {
    return publicCall(np.argmin, this, ...options);
  }

  /** Whether every element is true, as `np.all`. */
  all(...options: np.ReduceArguments<np.ReduceOptions>): Tensor {
    return publicCall(np.all, this, ...options);
  }

  /** Whether some element is true, as `np.any`. */
  any(...options: np.ReduceArguments<np.ReduceOptions>): Tensor {
    return publicCall(np.any, this, ...options);
  }

  /** Another dtype. Floats are truncated and saturate, and integers wrap. */
  astype(dtype: DType, options?: NoOptions): Tensor {
    refuseOptions("astype", options);
    return publicCall(np.astype, this, dtype);
  }

  /** Another shape, given as a list or as separate sizes. One may be -1. */
  reshape(...shape: Dim[] | [shape: readonly Dim[]]): Tensor {
    return publicCall(np.reshape, this, (shape.length === 1 ? shape[0] : shape) as Dim | Dim[]);
  }

  /** The axes in another order, given as a list or separately. The default reverses them. */
  transpose(...axes: number[] | [axes: readonly number[] | np.TransposeOptions]): Tensor {
    return publicCall(np.transpose, this, (axes.length > 1 ? axes : axes[0]) as number[] | undefined);
  }

  /** The axes in reverse order. */
  get T(): Tensor {
    return publicCall(np.transpose, this);
  }

  /** The elements as a vector. */
  ravel(options?: np.RavelOptions): Tensor {
    return publicCall(np.ravel, this, isPlainObject(options) ? options : undefined);
  }

  /** Without axes of size 1: those given, or all of them. */
  squeeze(options?: np.AxesOptions): Tensor {
    return publicCall(np.squeeze, this, options);
  }

  /** Reads as NumPy's `x[...]` does: `x.get(0, "1:", null)`. Positions out of range are clamped. */
  get(...index: Index[]): Tensor {
    return publicCall(get, this, index);
  }

  /** The places that `get` would read, to update: `x.at(0, "1:").add(1)` gives a new tensor. */
  at(...index: Index[]): IndexedUpdates {
    return at(this, index);
  }

  /** The entries along axis 0. */
  *[Symbol.iterator](): Iterator<Tensor> {
    const [length] = this.type.shape;
    if (length === undefined) fail("shape-mismatch", "A scalar has no axis to iterate over.");
    if (typeof length !== "number") fail("traced-value", `Cannot iterate over an axis of the symbolic size ${length}.`);
    for (let i = 0; i < length; i++) yield get(this, [i]);
  }

  /** The values, summarised if they are many, with the shape and dtype. */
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
  if (source.disposed)
    fail("disposed-tensor", "This tensor has been disposed or donated, so it cannot be used any more.");
  return source;
}

const elementsOf = (tensor: Tensor): TypedArray => atCallSite(() => storageOf(tensor).view());

/** The elements of `tensor`, not copied: they must not be written to. */
export const dataOf = (tensor: Tensor): TensorData => ({
  dtype: tensor.dtype,
  shape: tensor.type.shape as readonly number[],
  data: storageOf(tensor).array(),
});
