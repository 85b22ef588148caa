import { SymbolicDim } from "../../compiler/ir/dim.ts";
import { isPlainObject } from "../core/arguments.ts";
import { hasDerivation, isRepeatable, recordDerivation } from "../core/derivations.ts";
import { apply } from "../core/dispatch.ts";
import { isWeak, toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import * as lax from "../lax/elementwise.ts";
import * as activations from "../nn/activations.ts";
import { array, asarray, astype } from "../np/creation/arrays.ts";
import * as angles from "../np/elementwise/angles.ts";
import * as arithmetic from "../np/elementwise/arithmetic.ts";
import { clip, where } from "../np/elementwise/choice.ts";
import * as floats from "../np/elementwise/floats.ts";
import * as rounding from "../np/elementwise/rounding.ts";
import * as transcendental from "../np/elementwise/transcendental.ts";
import * as special from "../special.ts";

// Decides which calls on plain numbers can be repeated in float64. `core/derivations.ts` explains why.

type Elementwise = (...args: unknown[]) => Tensor;

const ELEMENTWISE: ReadonlySet<unknown> = new Set([
  ...[angles, arithmetic, floats, rounding, transcendental, special, activations].flatMap(Object.values),
  ...[clip, where, lax.select, lax.rsqrt, lax.integerPow, lax.div, lax.rem, lax.clamp],
]);

const isElementwise = (f: unknown): f is Elementwise => ELEMENTWISE.has(f);

/** Whether the first argument of `f` only chooses between the others. */
const isSelection = (f: unknown): boolean => f === where || f === lax.select;

const isConversion = (f: unknown): boolean =>
  f === astype || f === array || f === asarray || f === lax.convertElementType;

const isNumber = (x: unknown): boolean =>
  isWeak(x) || x instanceof SymbolicDim || (x instanceof Tensor && x.ndim === 0 && isRepeatable(x));

/** Returns whether `x` is a primitive value, or an options object that holds only such values. */
const isSetting = (x: unknown): boolean => Object(x) !== x || (isPlainObject(x) && Object.values(x).every(isSetting));

/**
 * Returns a function that calls `f` with the argument at `position` in float64. The other numbers stay plain, since an
 * integer exponent has to.
 */
const inFloat64 = (f: Elementwise, position: number) => (args: readonly unknown[]) =>
  f(...args.with(position, toTensor(f.name, args[position] as TensorLike, "float64")));

/**
 * Returns `result`, the value of `f(...args)`. If the arguments are plain numbers, records the call for `preciseValue`.
 */
export function trackPrecision<Result>(f: unknown, args: readonly unknown[], result: Result): Result {
  if (!(result instanceof Tensor) || result.dtype !== "float32") return result;
  if (result === args[0] || isConversion(f)) {
    // An explicit conversion to float32 must round, so return a new tensor that has no derivation.
    const isRounded = isConversion(f) && hasDerivation(result);
    return isRounded ? (apply("reshape", [result], { shape: result.shape }) as Result) : result;
  }
  const first = isSelection(f) ? 1 : 0;
  if (!isNumber(args[first]) || !isElementwise(f)) return result;
  if (!args.slice(first + 1).every((arg) => isNumber(arg) || isSetting(arg))) return result;
  // WebGPU has no float64.
  if (args.some((arg) => arg instanceof Tensor && arg.device !== "cpu")) return result;
  const kept = args.map((arg, i) => {
    // Keep a separate view of the condition, which stays valid if the user disposes of the original.
    if (i === 0 && isSelection(f)) return array(arg as TensorLike);
    return isPlainObject(arg) ? { ...arg } : arg;
  });
  recordDerivation(result, kept, inFloat64(f, first));
  return result;
}
