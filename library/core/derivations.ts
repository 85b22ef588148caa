import { Storage } from "../../runtime/storage.ts";
import { runAs } from "./caller.ts";
import { within } from "./dispatch.ts";
import { isFollowed } from "./recording.ts";
import { dataOf, Tensor, tensorOf } from "./tensor.ts";
import type { Trace } from "./trace.ts";

// `np.sqrt(2)` is a float32 tensor, but in `x.mul(np.sqrt(2))` a float64 `x` must not get a factor that was rounded to
// float32. So what is computed from plain numbers alone remembers how, and is computed again in float64 if it meets that
// dtype. A program without float64 compiles to the same code as it would otherwise.

/** Repeats a call in float64. */
type Repeat = (args: readonly unknown[]) => Tensor;

/** The call that made a float32 tensor of plain numbers. */
class Derivation {
  readonly #repeat: Repeat;
  /** Those that were made of plain numbers in turn are here as their derivations. */
  #args: readonly unknown[];
  /** The trace that the call was recorded in, which is where it is repeated. */
  #trace: Trace | undefined;
  #precise: Tensor | undefined;

  constructor(repeat: Repeat, args: readonly unknown[], { source }: Tensor) {
    this.#trace = source instanceof Storage ? undefined : source.trace;
    this.#repeat = repeat;
    this.#args = args;
  }

  /** The result in float64. This does not recurse, since the chain of derivations may be long. */
  evaluate(): Tensor {
    const pending: Derivation[] = [this];
    while (!this.#precise) {
      const next = pending[pending.length - 1];
      const missing = next.#args.find((arg) => arg instanceof Derivation && !arg.#precise);
      if (missing) pending.push(missing as Derivation);
      else within(next.#trace, () => runAs("library", () => (pending.pop() as Derivation).#compute()));
    }
    return this.#precise;
  }

  #compute(): void {
    this.#precise = this.#repeat(this.#args.map((arg) => (arg instanceof Derivation ? arg.#precise : arg)));
    this.#args = [];
    this.#trace = undefined;
  }
}

const derivations = new WeakMap<Tensor, Derivation>();

/** A tensor that a tape follows has to be used itself, or its gradient would be lost. */
const derivationOf = (x: unknown): Derivation | undefined =>
  x instanceof Tensor && derivations.has(x) && !isFollowed(x) && !isDisposed(x) ? derivations.get(x) : undefined;

const isDisposed = ({ source }: Tensor): boolean => source instanceof Storage && source.disposed;

/** Whether `x` was computed from plain numbers alone. */
export const hasDerivation = (x: Tensor): boolean => derivations.has(x);

/** Whether `x` can be computed again in float64 now. */
export const isRepeatable = (x: Tensor): boolean => derivationOf(x) !== undefined;

/** Notes that `result` was computed from the plain numbers in `args`, and that `repeat` does the same in float64. */
export function recordDerivation(result: Tensor, args: readonly unknown[], repeat: Repeat): void {
  const derivation = new Derivation(
    repeat,
    args.map((arg) => derivationOf(arg) ?? arg),
    result,
  );
  // Run at once, a long loop over scalars would otherwise keep every step.
  if (!result.traced && result.ndim === 0) derivation.evaluate();
  derivations.set(result, derivation);
}

/** `x` without the rounding to float32, if it was computed from plain numbers alone. */
export function preciseValue(x: Tensor): Tensor | undefined {
  const precise = derivationOf(x)?.evaluate();
  // The caller gets a tensor of its own, which it may watch or dispose of.
  return precise && !precise.traced ? tensorOf(dataOf(precise)) : precise;
}
