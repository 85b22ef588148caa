// The loops that a programmer would write without any library, in float64.

import { oscillatorLoss, swing } from "../../workloads/dynamics.js";

export const programs = {
  oscillator: ({ constants: { target }, h }) => ({
    run: ({ coefficients: { data } }) => Float32Array.of(oscillatorLoss(data[0], data[1], target.data, h)),
    // The forward pass alone.
    partOfReference: ([loss]) => [loss],
  }),
  sort: () => ({ run: ({ x }) => x.data.slice().sort() }),
  pendulum: ({ steps, h }) => ({
    run: ({ start: { data } }) => Float32Array.from(swing(data[0], data[1], steps, h)),
  }),
};
