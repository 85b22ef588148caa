// Small differential equations, stepped many times.

/** The float64 loops below are the references, and also what the `javascript` engine times. */
export function oscillatorLoss(k, c, target, h, trajectory) {
  let x = 1;
  let v = 0;
  let total = 0;
  for (let step = 0; step < target.length; step++) {
    const a1 = -k * x - c * v;
    const v2 = v + (h / 2) * a1;
    const a2 = -k * (x + (h / 2) * v) - c * v2;
    const v3 = v + (h / 2) * a2;
    const a3 = -k * (x + (h / 2) * v2) - c * v3;
    const v4 = v + h * a3;
    const a4 = -k * (x + h * v3) - c * v4;
    x += (h / 6) * (v + 2 * v2 + 2 * v3 + v4);
    v += (h / 6) * (a1 + 2 * a2 + 2 * a3 + a4);
    const error = x - target[step];
    total += error * error;
    if (trajectory) trajectory[step] = x;
  }
  return total / target.length;
}

export function swing(angle, velocity, steps, h) {
  for (let step = 0; step < steps; step++) {
    velocity -= h * Math.sin(angle);
    angle += h * velocity;
  }
  return [angle, velocity];
}

const vector = (...values) => ({ data: Float32Array.from(values), shape: [values.length] });

/**
 * x'' = -kx - cx' from x = 1 at rest, by RK4. The output is the mean squared distance from the run at (4, 0.3), then
 * its derivatives by k and c.
 */
export const oscillator = (steps) => ({
  program: "oscillator",
  size: `${steps} steps`,
  // Rounding adds up over the steps.
  tolerance: 1e-4,
  create() {
    const h = 0.01;
    const target = new Float32Array(steps);
    oscillatorLoss(4, 0.3, new Float32Array(steps), h, target);
    return {
      calls: [{ coefficients: vector(3.5, 0.5) }, { coefficients: vector(4.5, 0.2) }],
      constants: { target: { data: target, shape: [steps] } },
      h,
    };
  },
  reference: ({ calls, constants, h }) =>
    calls.map(({ coefficients }) => {
      const [k, c] = coefficients.data;
      const loss = (dk, dc) => oscillatorLoss(k + dk, c + dc, constants.target.data, h);
      const delta = 1e-6;
      const slope = (dk, dc) => (loss(dk, dc) - loss(-dk, -dc)) / (2 * delta);
      return [loss(0, 0), slope(delta, 0), slope(0, delta)];
    }),
});

/** θ'' = -sin θ by semi-implicit Euler, from `start` to the last angle and velocity. */
export const pendulum = (steps) => ({
  program: "pendulum",
  size: `${steps} steps`,
  tolerance: 1e-4,
  // A step this short keeps the run to a few swings, over which float32 stays in phase with float64.
  create: () => ({ calls: [{ start: vector(1, 0) }, { start: vector(-0.5, 0.8) }], steps, h: 0.001 }),
  reference: ({ calls, h }) => calls.map(({ start }) => swing(...start.data, steps, h)),
});
