// Long and wide programs. Each makes `{ f, args, check }` for about `ops` ops, and checks against plain JavaScript.

import { lax, np } from "../../dist/library/index.js";
import { assertClose, numbers, sum, times } from "./values.js";

/** `step` applied over and over to a tensor of `shape`. It has `cost` ops, and `plain` does the same to an array. */
const chain =
  (shape, cost, step, plain, wrap = (f) => f, trips = 1) =>
  (ops) => {
    const steps = Math.ceil(ops / cost);
    const start = numbers(shape.reduce((a, b) => a * b, 1));
    return {
      f: wrap((x) => times(steps).reduce((y, i) => step(y, i), x)),
      args: [np.array(start, { shape })],
      check: ([result]) =>
        assertClose(
          result,
          times(steps * trips).reduce((y, i) => plain(y, i % steps), start),
        ),
    };
  };

const each = (f) => (values, i) => values.map((x) => f(x, i));
const small = (i) => Math.sin(i) / 64;
const transposed = (values, rows) =>
  values.map((_, i) => values[(i % rows) * (values.length / rows) + Math.floor(i / rows)]);

const literals = (shape, ...rest) =>
  chain(
    shape,
    2,
    (x, i) => x.mul(1 + small(i)).add(small(2 * i)),
    each((x, i) => x * (1 + small(i)) + small(2 * i)),
    ...rest,
  );

const FUNCTIONS = ["sin", "tanh", "cos", "exp", "log1p", "sqrt"];
// A pattern that never repeats, so that no two kernels are alike.
const functionAt = (i) =>
  FUNCTIONS[i % 3 === 0 ? 3 : i % 3 === 1 ? 4 + (Math.sin(i * i) > 0) : Math.floor(1.5 + 1.49 * Math.sin(i * i))];

const scanned = (f) => (x) => lax.scan((y) => [f(y), null], x, null, { length: 2 })[0];

/** A function of many vectors. */
const wide = (cost, f, plain) => (ops) => {
  const parts = times(Math.ceil(ops / cost)).map((i) => numbers(5, i));
  return {
    f,
    args: [parts.map((part) => np.array(part))],
    check: (results) =>
      assertClose(
        results.flatMap((result) => [...result]),
        plain(parts),
      ),
  };
};

export const CHAINS = {
  "chain-scalar": literals([]),
  "chain-vector": literals([1000]),
  "chain-matrix": literals([33, 35]),
  "chain-sin": chain([1000], 1, np.sin, each(Math.sin)),
  "chain-functions": chain(
    [1003],
    1,
    (x, i) => np[functionAt(i)](x),
    each((x, i) => Math[functionAt(i)](x)),
  ),
  "chain-mixed": chain(
    [1003],
    3,
    (x, i) => np.tanh(np.sin(x).add(small(i))),
    each((x, i) => Math.tanh(Math.sin(x) + small(i))),
  ),
  "chain-reused": chain(
    [1000],
    2,
    (x) => x.add(np.sin(x)),
    each((x) => x + Math.sin(x)),
  ),
  "chain-diamonds": chain(
    [64],
    4,
    (x) => np.maximum(x.mul(0.9999), x.add(0.001).neg()),
    each((x) => Math.max(x * 0.9999, -(x + 0.001))),
  ),
  "chain-transposes": chain(
    [6, 10],
    3,
    (x) => x.T.reshape([6, 10]).add(2 ** -10),
    (values) => transposed(values, 6).map((x) => x + 2 ** -10),
  ),
  "chain-slices": chain(
    [64],
    3,
    (x) => np.pad(x.get("1:"), [[0, 1]]).add(2 ** -6),
    (values) => [...values.slice(1), 0].map((x) => x + 2 ** -6),
  ),
  "chain-rolls": chain(
    [61],
    4,
    (x) => np.roll(x, 1).neg(),
    (values) => [values.at(-1), ...values.slice(0, -1)].map((x) => -x),
  ),
  "chain-reductions": chain(
    [64],
    4,
    (x, i) => x.sub(x.mean()).add(small(i)),
    (values, i) => values.map((x) => x - sum(values) / 64 + small(i)),
  ),
  "chain-updates": chain(
    [1000],
    1,
    (x, i) => x.at(i % 1000).add(small(i)),
    (values, i) => values.with(i % 1000, values[i % 1000] + small(i)),
  ),
  "chain-products": chain(
    [8, 8],
    1,
    (x) => x.matmul(np.eye(8).get("::-1")),
    (values) => values.map((_, i) => values[i ^ 7]),
  ),
  "chain-branches": chain(
    [32],
    5,
    (x) => lax.cond(x.sum().greater(0), np.negative, (y) => y.mul(-1), x),
    each((x) => -x),
  ),
  "scan-scalar": literals([], scanned, 2),
  "scan-vector": literals([100], scanned, 2),
  "wide-inputs": wide(
    1,
    (parts) => parts.reduce((a, b) => a.add(b)),
    (parts) => times(5).map((j) => sum(parts.map((part) => part[j]))),
  ),
  "wide-outputs": wide(
    1,
    (parts) => parts.map((part) => np.tanh(part)),
    (parts) => parts.flat().map(Math.tanh),
  ),
  "wide-readers": wide(
    2,
    (parts) => parts.map((_, i) => np.exp(parts[0]).mul(i)),
    (parts) => parts.flatMap((_, i) => parts[0].map((x) => Math.exp(x) * i)),
  ),
  "wide-concatenate": wide(
    1,
    (parts) => np.concatenate(parts.map((part) => part.neg())),
    (parts) => parts.flat().map((x) => -x),
  ),
};
