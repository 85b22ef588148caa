import { SymbolicDim } from "../../../compiler/ir/dim.ts";
import { type DType, isFloat, isInteger } from "../../../compiler/ir/dtype.ts";
import { checkLimit, checkRank, LIMITS } from "../../../compiler/ir/limits.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape, isStatic, range } from "../../../compiler/ir/types.ts";
import {
  checkDType,
  checkInteger,
  checkOptions,
  checkShape,
  type NoOptions,
  type ShapeLike,
} from "../../core/arguments.ts";
import { checkNesting, dtypeOfArray, isTypedArray, nestedShape } from "../../core/data.ts";
import { cast, isWhole, resultType, toTensor, tracedNumber } from "../../core/operands.ts";
import { recordCopy } from "../../core/tape-recording.ts";
import { dataOf, Tensor, type TensorLike, tensorOf } from "../../core/tensor.ts";
import { castForStore, filled } from "../../primitives/pointwise.ts";
import { checkedBroadcast, mayMatch, reshape } from "../../primitives/views.ts";
import { stack } from "../shapes/joining.ts";
import { resolveShape } from "../shapes/resolve.ts";

/** What a tensor can be created from: a `TensorLike`, or nested arrays of them. */
export type ArrayData = TensorLike | readonly ArrayData[];

export interface DTypeOptions {
  readonly dtype?: DType;
}

export interface ArrayOptions extends DTypeOptions {
  /** Reshapes the data to this shape. */
  readonly shape?: ShapeLike;
}

export interface NewArrayOptions extends ArrayOptions {
  /** Prepends axes of size 1 until there are at least this many axes. */
  readonly ndmin?: number;
}

const optionalDType = (caller: string, dtype: DType | undefined): DType | undefined =>
  dtype === undefined ? undefined : checkDType(caller, dtype);

/**
 * Returns whether `data` is an array with a tensor or a symbolic size somewhere in it. Throws if it has too many
 * entries.
 */
function holdsTensors(caller: string, data: unknown): data is readonly ArrayData[] {
  if (!Array.isArray(data)) return false;
  nestedShape(caller, data);
  let found = false;
  let entries = 0;
  const visit = (list: readonly unknown[], depth: number): void => {
    checkNesting(caller, depth);
    entries += list.length;
    checkLimit(entries, LIMITS.arrayEntries, () => `${caller} got arrays with ${entries} entries or more`);
    for (const item of list) {
      if (Array.isArray(item)) visit(item, depth + 1);
      else found ||= item instanceof Tensor || item instanceof SymbolicDim;
    }
  };
  visit(data, 1);
  return found;
}

/** Creates a complex64 tensor from interleaved real and imaginary parts. */
function fromPairs(caller: string, data: Float32Array): Tensor {
  if (data.length % 2 === 0) return tensorOf({ dtype: "complex64", shape: [data.length / 2], data: data.slice() });
  return fail(
    "shape-mismatch",
    `${caller} reads a Float32Array as pairs for complex64, but got ${data.length} values.`,
  );
}

function assemble(caller: string, data: ArrayData, requested: DType | undefined): Tensor {
  if (requested === "complex64" && isTypedArray(data) && dtypeOfArray(data) === "float32")
    return fromPairs(caller, data as Float32Array);
  if (!holdsTensors(caller, data)) return toTensor(caller, data as TensorLike, requested);
  const dtype = requested ?? resultType(caller, (data as unknown[]).flat(LIMITS.rank) as TensorLike[]);
  const parts = data.map((item) => assemble(caller, item, dtype));
  const mismatched = parts.find((part) => !mayMatch(part.shape, parts[0].shape));
  if (mismatched) {
    const shapes = `${formatShape(parts[0].shape)} and ${formatShape(mismatched.shape)}`;
    fail("shape-mismatch", `${caller} got a ragged array, with entries of the shapes ${shapes}.`);
  }
  return stack(parts);
}

/** Creates a tensor from a copy of `data`. Plain numbers give float32; tensors and typed arrays keep their dtype. */
export function array(data: ArrayData, options?: NewArrayOptions): Tensor {
  const settings = checkOptions("np.array", options, ["dtype", "shape", "ndmin"]);
  const x = assemble("np.array", data, optionalDType("np.array", settings.dtype));
  const own = settings.shape === undefined ? x.type.shape : resolveShape("np.array", x, settings.shape);
  const ndmin = checkInteger("np.array", "ndmin", settings.ndmin ?? 0);
  checkRank("the ndmin of np.array is", ndmin);
  const added = range(own.length, ndmin).map(() => 1);
  const shape = checkShape("np.array", [...added, ...own]);
  // Tensors are immutable, so share the elements. The storage object is new, so that the copy can be disposed of
  // separately.
  return x.traced || !isStatic(shape) ? reshape(x, shape) : recordCopy(x, tensorOf({ ...dataOf(x), shape }));
}

/** Like `array`, but returns a tensor that already has the right dtype unchanged. */
export function asarray(data: ArrayData, options?: DTypeOptions): Tensor {
  const { dtype } = checkOptions("np.asarray", options, ["dtype"]);
  return assemble("np.asarray", data, optionalDType("np.asarray", dtype));
}

/** Converts `x` to `dtype`. Conversion to an integer dtype truncates and saturates floats, and wraps integers. */
export function astype(x: TensorLike, dtype: DType, options?: NoOptions): Tensor {
  checkOptions("np.astype", options, []);
  checkDType("np.astype", dtype);
  // Plain numbers go through float32 only if they have fractions to truncate, since float32 would round a large
  // integer.
  const plain = x instanceof Tensor ? tracedNumber(x) !== undefined : !isTypedArray(x);
  const direct =
    plain && resultType("np.astype", [x]) !== "int64" ? !isInteger(dtype) || isWhole("np.astype", x) : isFloat(dtype);
  return direct ? toTensor("np.astype", x, dtype) : cast(toTensor("np.astype", x), dtype);
}

function constant(caller: string, shape: ShapeLike, value: number, options?: DTypeOptions): Tensor {
  const { dtype = "float32" } = checkOptions(caller, options, ["dtype"]);
  return filled(checkShape(caller, shape), value, checkDType(caller, dtype));
}

/** Returns a tensor of zeros, float32 by default. */
export const zeros = (shape: ShapeLike, options?: DTypeOptions): Tensor => constant("np.zeros", shape, 0, options);

/** Returns a tensor of ones, float32 by default. */
export const ones = (shape: ShapeLike, options?: DTypeOptions): Tensor => constant("np.ones", shape, 1, options);

/** Returns a tensor whose contents are meant to be replaced. As in JAX, it holds zeros. */
export const empty = (shape: ShapeLike, options?: DTypeOptions): Tensor => constant("np.empty", shape, 0, options);

/** Returns `fillValue` broadcast to `shape`. A plain number gives float32 by default. */
export function full(shape: ShapeLike, fillValue: TensorLike, options?: DTypeOptions): Tensor {
  const { dtype } = checkOptions("np.full", options, ["dtype"]);
  const fill = toTensor("np.full", fillValue, optionalDType("np.full", dtype));
  return checkedBroadcast("np.full", "a fill value", fill, checkShape("np.full", shape));
}

function filledLike(caller: string, x: TensorLike, value: TensorLike, options?: ArrayOptions): Tensor {
  const { type } = toTensor(caller, x);
  const { dtype, shape = type.shape } = checkOptions(caller, options, ["dtype", "shape"]);
  const fill = dtype ? toTensor(caller, value, checkDType(caller, dtype)) : castForStore(caller, value, type.dtype);
  return checkedBroadcast(caller, "a fill value", fill, checkShape(caller, shape));
}

/** Returns zeros with the shape and dtype of `x`. */
export const zerosLike = (x: TensorLike, options?: ArrayOptions): Tensor => filledLike("np.zerosLike", x, 0, options);

/** Like `empty`, with the shape and dtype of `x`. As in JAX, it holds zeros. */
export const emptyLike = (x: TensorLike, options?: ArrayOptions): Tensor => filledLike("np.emptyLike", x, 0, options);

/** Returns ones with the shape and dtype of `x`. */
export const onesLike = (x: TensorLike, options?: ArrayOptions): Tensor => filledLike("np.onesLike", x, 1, options);

/** Returns `fillValue` with the shape and dtype of `x`. */
export const fullLike = (x: TensorLike, fillValue: TensorLike, options?: ArrayOptions): Tensor =>
  filledLike("np.fullLike", x, fillValue, options);
