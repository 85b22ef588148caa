import { lax, type Tensor } from "tracefuse";

/** The stiffness and the damping of x'' = -kx - cx'. */
export type Oscillator = { k: Tensor; c: Tensor };

type State = [x: Tensor, v: Tensor];

const STEP = 0.01;

const slope = ({ k, c }: Oscillator, [x, v]: State): State => [v, k.mul(x).add(c.mul(v)).neg()];
const moved = ([x, v]: State, [dx, dv]: State, time: number): State => [x.add(dx.mul(time)), v.add(dv.mul(time))];

/** One step of the classical Runge-Kutta method. */
function advance(oscillator: Oscillator, state: State): State {
  const k1 = slope(oscillator, state);
  const k2 = slope(oscillator, moved(state, k1, STEP / 2));
  const k3 = slope(oscillator, moved(state, k2, STEP / 2));
  const k4 = slope(oscillator, moved(state, k3, STEP));
  const weighted = (i: 0 | 1): Tensor => k1[i].add(k2[i].add(k3[i]).mul(2)).add(k4[i]);
  return moved(state, [weighted(0), weighted(1)], STEP / 6);
}

/** Returns the position after each step, starting from rest at x = 1. */
export function simulate(oscillator: Oscillator, steps: number): Tensor {
  const step = (state: State): [State, Tensor] => {
    const next = advance(oscillator, state);
    return [next, next[0]];
  };
  return lax.scan(step, [1, 0], null, { length: steps })[1];
}

/** The mean squared error of the simulated positions. */
export const loss = (oscillator: Oscillator, observed: Tensor): Tensor =>
  simulate(oscillator, observed.shape[0]).sub(observed).square().mean();
