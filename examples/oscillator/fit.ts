import { grad, jit, lax, np, optim, type Tensor } from "tracefuse";
import { loss, type Oscillator } from "./solver.ts";

const UPDATES = 400;

/**
 * Returns the oscillator that best explains `observed`. The whole gradient descent, including the solver, is one
 * compiled call.
 */
export const fit = jit((observed: Tensor): Oscillator => {
  const optimizer = optim.adam(0.02);
  const guess = { k: np.array(3.5), c: np.array(0.5) };
  const { oscillator } = lax.foriLoop(
    0,
    UPDATES,
    (_, { oscillator, moments }) => {
      const [updates, next] = optimizer.update(grad(loss)(oscillator, observed), moments);
      return { oscillator: optim.applyUpdates(oscillator, updates), moments: next };
    },
    { oscillator: guess, moments: optimizer.init(guess) },
  );
  return oscillator;
});
