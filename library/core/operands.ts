import { SymbolicDim } from "../../compiler/ir/dim.ts";
import { DTYPES, type DType, isHalf, isInexact, isInteger } from "../../compiler/ir/dtype.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import { fail } from "../../compiler/ir/location.ts";
import { copyOf } from "../../runtime/arrays.ts";
import { Storage } from "../../runtime/storage.ts";
import { markUsed } from "./bool-uses.ts";
import { dtypeOfArray, exactCopy, isTypedArray, readNested } from "./data.ts";
import { preciseValue } from "./derivations.ts";
import { apply } from "./dispatch.ts";
import { isFollowed, isRecording } from "./tape-recording.ts";
import { Tensor, type TensorLike, type TracedSource, tensorOf } from "./tensor.ts";

// Converts the operands that users pass to tensors, and promotes their dtypes. `caller` is the public name of the
// function, such as "np.add".

/** Returns the source of `x` if it is a traced JavaScript number. */
export const tracedNumber = (x: unknown): TracedSource | undefined =>
  x instanceof Tensor && !(x.source instanceof Storage) && x.source.number ? x.source : undefined;

/**
 * Returns whether `leaf` is weakly typed, as JAX calls it: a number, traced or not, that takes the dtype of the tensor
 * it meets.
 */
export const isWeak = (leaf: unknown): boolean => typeof leaf === "number" || tracedNumber(leaf) !== undefined;

/** Applies the binary primitive `kind` to `x` and a number. */
const withNumber = (kind: OpKind, x: Tensor, number: number): Tensor =>
  apply(kind, [x, toTensor(kind, number, x.dtype)]);

/** Converts `x` as `astype` does: floats are truncated and integers wrap. */
export function cast(x: Tensor, dtype: DType): Tensor {
  if (x.dtype === dtype) return x;
  if (x.dtype === "complex64") return dtype === "bool" ? withNumber("ne", x, 0) : cast(apply("real", [x]), dtype);
  if (dtype !== "complex64") return apply("convert", [x], { dtype });
  const real = cast(x, "float32");
  const zero = toTensor("astype", 0);
  return apply("complex", [real, x.ndim === 0 ? zero : apply("broadcast", [zero], { shape: x.type.shape })]);
}

/** Reinterprets the bits of `x` as another dtype of the same width. */
export const bitcast = (x: Tensor, dtype: DType): Tensor => (x.dtype === dtype ? x : apply("bitcast", [x], { dtype }));

/** Converts a tensor to `dtype`. A traced number, or a tensor computed from plain numbers, skips the rounding to float32. */
function convertTensor(x: Tensor, dtype: DType): Tensor {
  if (x.traced) markUsed([x]);
  const precise = dtype === "float64" && preciseValue(x);
  if (precise) return precise;
  const number = tracedNumber(x);
  if (!number) return cast(x, dtype);
  // A tape that watches a number follows its float32 form, so the float64 value has to come from that.
  const isWatched = dtype === "float64" && isRecording() && isFollowed(number.trace.cast(number, "float32"));
  // The host converts a number only to dtypes that have a typed array of their own.
  const viaFloat32 = isHalf(dtype) || dtype === "complex64" || isWatched;
  return cast(number.trace.cast(number, viaFloat32 ? "float32" : dtype), dtype);
}

/**
 * Converts `x` to a tensor, of `dtype` if one is given. A tensor is cast; a JavaScript value that an integer dtype cannot
 * hold throws. Without a dtype, numbers are float32, a `Dim` is int32, and a typed array keeps its type.
 */
export function toTensor(caller: string, x: TensorLike, dtype?: DType): Tensor {
  if (x instanceof Tensor) return convertTensor(x, dtype ?? x.dtype);
  if (x instanceof SymbolicDim) {
    const target = dtype ?? "int32";
    const isNarrow = isInteger(target) && DTYPES[target].bits < 32;
    return cast(apply("dim", [], { size: x, ...(isNarrow && { fits: target }) }), target);
  }
  if (isTypedArray(x)) {
    const own = dtypeOfArray(x);
    const target = dtype ?? own;
    return tensorOf({
      dtype: target,
      shape: [x.length],
      data: target === own ? copyOf(own, x) : exactCopy(caller, target, x),
    });
  }
  // A fast path for the usual operand of an eager op, as in `x.mul(0.5)`. The code below would add a tenth to the op's
  // time.
  if (typeof x === "number" && (dtype ?? "float32") === "float32") {
    const data = new Float32Array(1);
    data[0] = x;
    return tensorOf({ dtype: "float32", shape: [], data });
  }
  const read = typeof x === "number" ? { shape: [], values: [x], dtype: undefined } : readNested(caller, x);
  const target = dtype ?? read.dtype ?? "float32";
  return tensorOf({ dtype: target, shape: read.shape, data: exactCopy(caller, target, read.values) });
}

/** Returns the dtype of `x`, or undefined if it is weakly typed: a number, traced or in an array, or a size. */
function ownDType(caller: string, x: TensorLike): DType | undefined {
  if (x instanceof Tensor) return tracedNumber(x) ? undefined : x.dtype;
  if (typeof x === "number" || x instanceof SymbolicDim) return undefined;
  if (isTypedArray(x)) return dtypeOfArray(x);
  return readNested(caller, x).dtype;
}

/**
 * Returns whether a weakly typed `x` holds only whole numbers. For a traced number, the answer joins `jit`'s cache key.
 */
export function isWhole(caller: string, x: TensorLike): boolean {
  if (x instanceof Tensor) return tracedNumber(x)?.number?.isWhole() ?? !isInexact(x.dtype);
  if (typeof x === "number") return Number.isInteger(x);
  return x instanceof SymbolicDim || readNested(caller, x).values.every((value) => Number.isInteger(Number(value)));
}

/** Promotes two dtypes as JAX does, except that there is no complex128. */
export function promoteTypes(a: DType, b: DType): DType {
  if (a === b || b === "bool") return a;
  if (a === "bool") return b;
  if (a === "complex64" || b === "complex64") return "complex64";
  if (isHalf(a) && isHalf(b)) return "float32";
  const x = DTYPES[a];
  const y = DTYPES[b];
  if (x.kind === y.kind) return x.bits > y.bits ? a : b;
  if (isInexact(a) || isInexact(b)) return isInexact(a) ? a : b;
  const [signed, unsigned] = x.kind === "signed" ? [x, y] : [y, x];
  return `int${Math.max(signed.bits, 2 * unsigned.bits)}` as DType;
}

/**
 *
 * How an op chooses its dtype.
 * - `any`: as JAX promotes. A whole number is an integer beside an integer or bool tensor, and otherwise a float.
 * - `float`: a float dtype, as for `np.exp` and `np.divide`.
 * - `integer`: whole numbers are integers even beside no tensor, as for `np.bitwiseAnd`.
 */
export type Promotion = "any" | "float" | "integer";

/** Returns the dtype in which an op on `operands` computes. */
export function resultType(caller: string, operands: readonly TensorLike[], promotion: Promotion = "any"): DType {
  let dtype: DType | undefined;
  // The default float dtype. An int64 operand makes it float64, as in JAX's x64 mode.
  let float: DType = "float32";
  const weak: TensorLike[] = [];
  for (const operand of operands) {
    const own = ownDType(caller, operand);
    if (own === "int64") float = "float64";
    if (!own) weak.push(operand);
    else if (promotion !== "float" || isInexact(own)) dtype = dtype ? promoteTypes(dtype, own) : own;
  }
  if (dtype && (weak.length === 0 || isInexact(dtype))) return dtype;
  if (promotion === "float") return float;
  const besideInteger = dtype || promotion === "integer" || weak.some((operand) => operand instanceof SymbolicDim);
  if (!besideInteger || !weak.every((operand) => isWhole(caller, operand))) return float;
  return dtype && isInteger(dtype) ? dtype : "int32";
}

const isConcreteFloat32 = (x: TensorLike): x is Tensor => x instanceof Tensor && x.dtype === "float32" && !x.traced;

/** Converts `operands` to tensors of their `resultType`. */
export function promote(caller: string, operands: readonly TensorLike[], promotion?: Promotion): Tensor[] {
  if (operands.every(isConcreteFloat32)) return operands.slice();
  const dtype = resultType(caller, operands, promotion);
  return operands.map((operand) => toTensor(caller, operand, dtype));
}

/** Converts `x` to int32 indices. Throws if it does not hold integers. */
export function toIndex(caller: string, x: TensorLike): Tensor {
  const own = ownDType(caller, x);
  if (own ? !isInteger(own) : !isWhole(caller, x)) {
    const advice = own === "float32" ? ' Make it with { dtype: "int32" }, or convert it with astype.' : "";
    fail(
      "invalid-index",
      `${caller} needs integers as indices, but got ${own ?? "a number that is not whole"}.${advice}`,
    );
  }
  if (own !== "uint32" && own !== "int64") return toTensor(caller, x, "int32");
  // Clamp before narrowing. An index beyond 2³¹ is out of range, but wrapping could bring it back into range.
  const { lowest, highest } = DTYPES.int32;
  const capped = withNumber("min", toTensor(caller, x), highest);
  return cast(own === "int64" ? withNumber("max", capped, lowest) : capped, "int32");
}
