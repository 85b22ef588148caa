import { DTYPES, type DType, isInteger } from "../../compiler/ir/dtype.ts";
import { axesOf } from "../../compiler/ir/types.ts";
import { isTypedArray } from "../core/data.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor, tracedNumber } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { addAt, multiplyAt } from "../indexing/at.ts";
import { integerPow } from "../lax/elementwise.ts";
import * as np from "../np/index.ts";
import { op } from "../primitives/pointwise.ts";
import { reduce } from "../primitives/reduce.ts";

// JavaScript cannot tell `2.0` from `2`. So with uint8 pixels, `pixels.mul(gain)` computes in floats at a gain of 1.5,
// but in uint8 at a gain of 2, where it would wrap. Correctness must not depend on the value of `gain`, so such an
// overflow fails the call.

/** The functions that add, multiply or divide their first two arguments, and keep their dtype if they are integers. */
const ARITHMETIC: ReadonlySet<unknown> = new Set([
  ...[np.add, np.subtract, np.multiply, np.power, np.floorDivide, integerPow, addAt, multiplyAt],
  ...[np.matmul, np.dot, np.vdot, np.vecdot, np.inner, np.outer, np.kron, np.tensordot, np.matvec, np.vecmat],
  ...[np.cross, np.polyadd, np.polysub, np.polyval],
]);

const isNarrowInteger = (dtype: DType): boolean => isInteger(dtype) && DTYPES[dtype].bits <= 16;

const hasDType = (x: unknown): boolean =>
  x instanceof Tensor ? !tracedNumber(x) : isTypedArray(x) || typeof x === "boolean";

/**
 * Returns `result`, the value of `f(...args)`, with an assertion that it did not wrap. It checks only arithmetic
 * between an 8-bit or 16-bit integer tensor and plain numbers, by repeating the call in float32 and comparing.
 */
export function checkOverflow<Args extends unknown[], Result>(
  f: (...args: Args) => Result,
  args: Args,
  result: Result,
): Result {
  if (!(result instanceof Tensor) || !isNarrowInteger(result.dtype) || !ARITHMETIC.has(f)) return result;
  if (hasDType(args[0]) && hasDType(args[1])) return result;
  const { dtype, shape } = result.type;
  const { bits, lowest, highest } = DTYPES[dtype];
  const floats = args.map((x, i) => (i < 2 && hasDType(x) ? toTensor(f.name, x as TensorLike, "float32") : x));
  const unwrapped = cast(f(...(floats as Args)) as Tensor, "float32");
  // Wrapping moves a value by a multiple of 2 ** bits, which is far more than rounding does.
  const fits = op("lt", op("abs", op("sub", unwrapped, cast(result, "float32"))), 2 ** (bits - 1));
  const message =
    `Arithmetic on ${dtype} and a whole number overflows: ${dtype} holds ${lowest} to ${highest}. ` +
    `Convert the tensor first, as with astype("float32"). To wrap around, make the number a tensor of ${dtype}.`;
  const passed = apply("assert", [reduce("min", fits, axesOf(shape))], { message });
  // On the GPU a failed assertion is reported only through values that depend on it, so make the result depend on it.
  return op("select", passed, result, 0) as Result;
}
