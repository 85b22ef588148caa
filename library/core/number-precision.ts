import { SymbolicDim } from "../../compiler/ir/dim.ts";
import { Storage } from "../../runtime/storage.ts";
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
import { isPlainObject } from "./arguments.ts";
import { runAs } from "./caller.ts";
import { apply, within } from "./dispatch.ts";
import { isWeak, toTensor } from "./operands.ts";
import { isFollowed } from "./recording.ts";
import { Tensor, type TensorLike } from "./tensor.ts";
import type { Trace } from "./trace.ts";

// `np.sqrt(2)` is a float32 tensor, but in `x.mul(np.sqrt(2))` a float64 `x` must not get a factor that was rounded to
// float32. So what is computed from plain numbers alone remembers how, and is computed again in float64 if it meets that
// dtype. A program without float64 compiles to the same code as it would otherwise.

type Elementwise = (...args: unknown[]) => Tensor;

/** The call that made a float32 tensor of plain numbers. */
class Derivation {
  readonly #f: Elementwise;
  /** Those that were made of plain numbers in turn are here as their derivations. */
  #args: readonly unknown[];
  /** The trace that the call was recorded in, which is where it is repeated. */
  #trace: Trace | undefined;
  #precise: Tensor | undefined;

  constructor(f: Elementwise, args: readonly unknown[], { source }: Tensor) {
    this.#trace = source instanceof Storage ? undefined : source.trace;
    this.#f = f;
    this.#args = args;
  }

  /** The result in float64. This does not recurse, since the chain of derivations may be long. */
  evaluate(): Tensor {
    const pending: Derivation[] = [this];
    while (!this.#precise) {
      const next = pending[pending.length - 1];
      const missing = next.#args.find((arg) => arg instanceof Derivation && !arg.#precise);
      if (missing) pending.push(missing as Derivation);
      else within(next.#trace, () => runAs("library", () => (pending.pop() as Derivation).#repeat()));
    }
    return this.#precise;
  }

  #repeat(): void {
    const f = this.#f;
    const operands = this.#args.map((arg) => (arg instanceof Derivation ? arg.#precise : arg));
    // One float64 operand is enough. The other numbers stay plain, as a whole exponent must.
    const first = isSelection(f) ? 1 : 0;
    this.#precise = f(...operands.with(first, toTensor(f.name, operands[first] as TensorLike, "float64")));
    this.#args = [];
    this.#trace = undefined;
  }
}

const derivations = new WeakMap<Tensor, Derivation>();

/** A tensor that a tape follows has to be used itself, or its gradient would be lost. */
const derivationOf = (x: unknown): Derivation | undefined =>
  x instanceof Tensor && derivations.has(x) && !isFollowed(x) && !isDisposed(x) ? derivations.get(x) : undefined;

const isDisposed = ({ source }: Tensor): boolean => source instanceof Storage && source.disposed;

// Made on first use, since these modules import each other.
let elementwise: ReadonlySet<unknown> | undefined;

function isElementwise(f: unknown): f is Elementwise {
  elementwise ??= new Set([
    ...[angles, arithmetic, floats, rounding, transcendental, special, activations].flatMap(Object.values),
    ...[clip, where, lax.select, lax.rsqrt, lax.integerPow, lax.div, lax.rem, lax.clamp],
  ]);
  return elementwise.has(f);
}

/** Whether the first argument of `f` only chooses between the others. */
const isSelection = (f: unknown): boolean => f === where || f === lax.select;

const isConversion = (f: unknown): boolean =>
  f === astype || f === array || f === asarray || f === lax.convertElementType;

const isNumber = (x: unknown): boolean =>
  isWeak(x) || x instanceof SymbolicDim || (derivationOf(x) !== undefined && (x as Tensor).ndim === 0);

/** Whether `x` is a flag, a word or an object of options that holds no tensor. */
const isSetting = (x: unknown): boolean => Object(x) !== x || (isPlainObject(x) && Object.values(x).every(isSetting));

/** `result`, which `f` gave for `args`. If those are plain numbers, `preciseValue` can tell it in float64 from now on. */
export function keepingPrecision<Result>(f: unknown, args: readonly unknown[], result: Result): Result {
  if (!(result instanceof Tensor) || result.dtype !== "float32") return result;
  if (result === args[0] || isConversion(f)) {
    // Asking for float32 does round.
    const isRounded = isConversion(f) && derivations.has(result);
    return isRounded ? (apply("reshape", [result], { shape: result.shape }) as Result) : result;
  }
  const first = isSelection(f) ? 1 : 0;
  if (!isNumber(args[first]) || !isElementwise(f)) return result;
  if (!args.slice(first + 1).every((arg) => isNumber(arg) || isSetting(arg))) return result;
  // WebGPU has no float64.
  if (args.some((arg) => arg instanceof Tensor && arg.device !== "cpu")) return result;
  const kept = args.map((arg, i) => {
    // A view of its own keeps the condition's elements, even if the condition is disposed of.
    if (i === 0 && isSelection(f)) return array(arg as TensorLike);
    return derivationOf(arg) ?? (isPlainObject(arg) ? { ...arg } : arg);
  });
  const derivation = new Derivation(f, kept, result);
  // Run at once, a long loop over scalars would otherwise keep every step.
  if (!result.traced && result.ndim === 0) derivation.evaluate();
  derivations.set(result, derivation);
  return result;
}

/** `x` without the rounding to float32, if it was computed from plain numbers alone. */
export function preciseValue(x: Tensor): Tensor | undefined {
  const precise = derivationOf(x)?.evaluate();
  // The caller gets a tensor of its own, which it may watch or dispose of.
  return precise && array(precise);
}
