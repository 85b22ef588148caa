import { DTYPES, type DType } from "../../compiler/ir/dtype.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import { fail } from "../../compiler/ir/location.ts";
import { INTEGERS, NUMBERS, shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkDType } from "../core/arguments.ts";
import { bitcast, cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { checkKind, op, promoteOperands } from "../primitives/pointwise.ts";
import { reduce } from "../primitives/reduce.ts";
import { iota, reshape } from "../primitives/views.ts";

function shift(caller: string, kind: OpKind, x: TensorLike, y: TensorLike): Tensor {
  const [a, count] = promoteOperands(caller, [x, y], "integer");
  return op(kind, checkKind(caller, a, INTEGERS), count);
}

/** Returns `x << y`. A count that is negative, or the dtype's width or more, gives 0. */
export const shiftLeft = (x: TensorLike, y: TensorLike): Tensor => shift("lax.shiftLeft", "shift_left", x, y);

/** Shifts right and fills with zeros, whatever the dtype. */
export const shiftRightLogical = (x: TensorLike, y: TensorLike): Tensor =>
  shift("lax.shiftRightLogical", "shift_right_logical", x, y);

/** Shifts right and fills with the top bit, whatever the dtype. */
export const shiftRightArithmetic = (x: TensorLike, y: TensorLike): Tensor =>
  shift("lax.shiftRightArithmetic", "shift_right_arithmetic", x, y);

/** There is no uint64, but int64 works just as well for shifting and joining bits. */
const unsigned = (bits: number): DType => (bits === 64 ? "int64" : (`uint${bits}` as DType));

/**
 * Reinterprets the bits of `operand` as `newDtype`. A narrower dtype adds a last axis, low bits first, and a wider one
 * removes it.
 */
export function bitcastConvertType(operand: TensorLike, newDtype: DType): Tensor {
  const caller = "lax.bitcastConvertType";
  const x = toTensor(caller, operand);
  if (checkDType(caller, newDtype) === x.dtype) return x;
  if (newDtype === "bool") fail("dtype-mismatch", `${caller} cannot give bool. Use astype.`);
  const from = DTYPES[checkKind(caller, x, NUMBERS).dtype].bits;
  const to = DTYPES[newDtype].bits;
  if (from === to) return bitcast(x, newDtype);
  const narrow = Math.min(from, to);
  const wide = Math.max(from, to);
  const { shape } = x.type;
  if (to > from && shape.at(-1) !== wide / narrow) shapeMismatch(caller, `a last axis of ${wide / narrow}`, [shape]);
  const words = cast(bitcast(x, unsigned(from)), unsigned(wide));
  const counts = cast(op("mul", iota([wide / narrow], 0), narrow), unsigned(wide));
  const result =
    to > from
      ? reduce("sum", op("shift_left", words, counts), [x.ndim - 1])
      : op("shift_right_logical", reshape(words, [...shape, 1]), counts);
  return bitcast(cast(result, unsigned(to)), newDtype);
}
