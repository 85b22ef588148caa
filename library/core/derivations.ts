import { Storage } from "../../runtime/storage.ts";
import { runAs } from "./caller.ts";
import { withTrace } from "./dispatch.ts";
import { isFollowed } from "./tape-recording.ts";
import { dataOf, Tensor, tensorOf } from "./tensor.ts";
import type { Trace } from "./trace.ts";

// `np.sqrt(2)` is a float32 tensor, but in `x.mul(np.sqrt(2))` a float64 `x` must not get a factor that was rounded to
// float32. So a tensor computed only from plain numbers keeps the call that made it, its derivation, and the call is
// repeated in float64 if the tensor meets that dtype. This does not change the code of a program without float64.

/** Repeats a call in float64. */
type Repeat = (args: readonly unknown[]) => Tensor;

/** The call that computed a float32 tensor from plain numbers. */
class Derivation {
  readonly #repeat: Repeat;
  /** An argument that has a derivation of its own is stored as that derivation. */
  #args: readonly unknown[];
  /** The trace that the call was recorded in, which is where it is repeated. */
  #trace: Trace | undefined;
  #precise: Tensor | undefined;

  constructor(repeat: Repeat, args: readonly unknown[], { source }: Tensor) {
    this.#trace = source instanceof Storage ? undefined : source.trace;
    this.#repeat = repeat;
    this.#args = args;
  }

  /** Returns the result in float64. It uses a stack instead of recursion, since a chain of derivations may be long. */
  evaluate(): Tensor {
    const pending: Derivation[] = [this];
    while (!this.#precise) {
      const next = pending[pending.length - 1];
      const missing = next.#args.find((arg) => arg instanceof Derivation && !arg.#precise);
      if (missing) pending.push(missing as Derivation);
      else withTrace(next.#trace, () => runAs("library", () => (pending.pop() as Derivation).#compute()));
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

/** A tensor that a gradient tape follows must not be replaced by a recomputed one, or its gradient would be lost. */
const derivationOf = (x: unknown): Derivation | undefined =>
  x instanceof Tensor && derivations.has(x) && !isFollowed(x) && !isDisposed(x) ? derivations.get(x) : undefined;

const isDisposed = ({ source }: Tensor): boolean => source instanceof Storage && source.disposed;

/** Returns whether `x` was computed from plain numbers alone. */
export const hasDerivation = (x: Tensor): boolean => derivations.has(x);

/** Returns whether `x` can be computed again in float64 now. */
export const isRepeatable = (x: Tensor): boolean => derivationOf(x) !== undefined;

/** Records that `result` was computed from the plain numbers in `args`, and that `repeat` does the same in float64. */
export function recordDerivation(result: Tensor, args: readonly unknown[], repeat: Repeat): void {
  const derivation = new Derivation(
    repeat,
    args.map((arg) => derivationOf(arg) ?? arg),
    result,
  );
  // Evaluate eager scalars right away. Otherwise a long loop over scalars would keep its whole chain of derivations
  // alive.
  if (!result.traced && result.ndim === 0) derivation.evaluate();
  derivations.set(result, derivation);
}

/** Returns `x` recomputed in float64, or undefined if it was not computed from plain numbers alone. */
export function preciseValue(x: Tensor): Tensor | undefined {
  const precise = derivationOf(x)?.evaluate();
  // Return a new tensor, since the caller may watch it with a tape or dispose of it.
  return precise && !precise.traced ? tensorOf(dataOf(precise)) : precise;
}
