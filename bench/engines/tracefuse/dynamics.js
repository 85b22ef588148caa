// A model is `(inputs, constants, data) => result`.

import { lax, np, valueAndGrad } from "../../../dist/library/index.js";

function rungeKutta(slope, state, h) {
  const ahead = (slopes, time) => state.map((value, i) => value.add(slopes[i].mul(time)));
  const s1 = slope(state);
  const s2 = slope(ahead(s1, h / 2));
  const s3 = slope(ahead(s2, h / 2));
  const s4 = slope(ahead(s3, h));
  const weighted = state.map((_, i) => s1[i].add(s2[i].mul(2)).add(s3[i].mul(2)).add(s4[i]));
  return ahead(weighted, h / 6);
}

export function oscillator({ coefficients }, { target }, { h }) {
  function loss([k, c]) {
    const slope = ([x, v]) => [v, k.neg().mul(x).sub(c.mul(v))];
    function step(state) {
      const next = rungeKutta(slope, state, h);
      return [next, next[0]];
    }
    const [, trajectory] = lax.scan(step, [np.array(1), np.array(0)], null, { length: target.size });
    return trajectory.sub(target).square().mean();
  }
  const [value, gradients] = valueAndGrad(loss)([...coefficients]);
  return np.stack([value, ...gradients]);
}

export function pendulum({ start }, _, { steps, h }) {
  function step(_, [angle, velocity]) {
    const next = velocity.sub(angle.sin().mul(h));
    return [angle.add(next.mul(h)), next];
  }
  return np.stack(lax.foriLoop(0, steps, step, [...start]));
}
