// Gradients of deep networks. Each makes `{ f, args, check }`, and checks against a difference of plain float64 passes.

import { checkpoint, grad, nn, np, spec, vmap } from "../../dist/library/index.js";
import { assertClose, numbers, sum, times } from "./values.js";

const BATCH = 4;
const WIDTH = 16;
/** Small enough that none of the 64,000 units of a deep network is likely to cross the kink of a relu. */
const STEP = 1e-10;

const dot = (a, b) => sum(b.map((x, i) => a[i] * x));

function normalized(row) {
  const centred = row.map((x) => x - sum(row) / WIDTH);
  return centred.map((x) => x / Math.sqrt(dot(centred, centred) / WIDTH + 1e-5));
}

/** Each on tensors, and on one row of numbers. */
const ACTIVATIONS = {
  tanh: [np.tanh, (row) => row.map(Math.tanh)],
  relu: [nn.relu, (row) => row.map((x) => Math.max(x, 0))],
  gelu: [nn.gelu, (row) => row.map((x) => (x / 2) * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3))))],
  softmax: [nn.softmax, (row) => row.map((x) => Math.exp(x) / sum(row.map(Math.exp)))],
  norm: [(x) => nn.standardize(x), normalized],
};

const network =
  ({ activation = "tanh", residual = false, weights = "separate", transform, wrap = (layer) => layer, ...rest }) =>
  (depth) => {
    const [activate, activateRow] = ACTIVATIONS[activation];
    const layer = wrap((x, { w, b }) => {
      const y = activate(x.matmul(w).add(b));
      return residual ? x.add(y.mul(1 / 512)) : y;
    });
    const plainLayer = (row, { w, b }) => {
      const y = activateRow(b.map((bias, j) => row.reduce((total, x, i) => total + x * w[i * WIDTH + j], bias)));
      return residual ? row.map((x, j) => x + y[j] / 512) : y;
    };
    // Near the identity, so that the gradient neither vanishes nor explodes.
    const values = times(weights === "shared" ? 1 : depth).map((i) => ({
      w: numbers(WIDTH * WIDTH, i).map((x, at) => Math.fround(x / 1024 + (at % (WIDTH + 1) === 0))),
      b: numbers(WIDTH, -i).map((x) => x / 1024),
    }));
    const rows = times(BATCH).map((i) => numbers(WIDTH, i + 0.5));
    const readout = numbers(WIDTH, 0.25);
    const parameters = values.map(({ w, b }) => ({ w: np.array(w, { shape: [WIDTH, WIDTH] }), b: np.array(b) }));
    const loss = (all, x) =>
      times(depth)
        .reduce((y, i) => layer(y, all[i % all.length]), x)
        .mul(readout)
        .sum();
    const plainLoss = (all, xs) =>
      sum(
        xs.map((x) =>
          dot(
            times(depth).reduce((y, i) => plainLayer(y, all[i % all.length]), x),
            readout,
          ),
        ),
      );

    const captured = weights === "captured";
    // Leaves go by their keys in order, so b comes before w.
    const point = captured ? rows.flat() : values.flatMap(({ w, b }) => [...b, ...w]);
    const lossAt = (flat) => {
      const part = (start, length) => flat.slice(start, start + length);
      if (captured)
        return plainLoss(
          values,
          times(BATCH).map((i) => part(i * WIDTH, WIDTH)),
        );
      const size = WIDTH * (WIDTH + 1);
      return plainLoss(
        values.map((_, i) => ({ b: part(i * size, WIDTH), w: part(i * size + WIDTH, WIDTH * WIDTH) })),
        rows,
      );
    };
    return {
      f: captured ? grad((x) => loss(parameters, x)) : (transform ?? grad)(loss),
      args: captured ? [np.array(rows)] : [parameters, np.array(rows)],
      ...rest,
      // Along its own direction, the slope of the loss is the length of the gradient.
      check(results) {
        const gradient = results.flatMap((result) => [...result]);
        const length = Math.sqrt(dot(gradient, gradient));
        const [after, before] = [STEP, -STEP].map((step) =>
          lossAt(point.map((x, i) => x + (step * gradient[i]) / length)),
        );
        assertClose([length], [(after - before) / (2 * STEP)]);
      },
    };
  };

const byExample = (loss) => (parameters, x) =>
  vmap(grad(loss), { inAxes: [null, 0] })(parameters, x).map(({ w, b }) => ({ w: w.sum(0), b: b.sum(0) }));

export const LAYERS = {
  "layers-tanh": network({}),
  "layers-relu": network({ activation: "relu" }),
  "layers-gelu": network({ activation: "gelu", residual: true }),
  "layers-softmax": network({ activation: "softmax", residual: true }),
  "layers-norm": network({ activation: "norm" }),
  "layers-shared": network({ weights: "shared" }),
  "layers-captured": network({ weights: "captured" }),
  "layers-checkpoint": network({ wrap: checkpoint }),
  "layers-vmap": network({ transform: byExample }),
  "layers-symbolic": network({ specs: [null, spec("float32", ["batch", WIDTH])] }),
};
