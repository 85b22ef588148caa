import { callStep } from "../program.js";
import { grad, lax, nn, np } from "../tracefuse.js";
import { functionsOf } from "./elementwise.js";
import { axesOf, isFixed } from "./layout.js";

const overAxes = (functions) => (s, a) => {
  const f = s.pick(functions);
  const options = { axis: s.chance(0.6) ? s.axis(a) : s.some(axesOf(a)), keepdims: s.flip() };
  return callStep((x) => f(x, options), a);
};

const alongAxis = (functions) => (s, a) => {
  const f = s.pick(functions);
  const axis = s.flip() ? a.ndim - 1 : s.axis(a);
  return callStep((x) => f(x, { axis }), a);
};

/** Computations for `lax.reduce` and `lax.reduceWindow`, with their initial values. The last is none of the built-in ones. */
const MONOIDS = [
  [np.add, 0],
  [np.maximum, 0],
  [np.minimum, 1],
  [np.multiply, 1],
  [np.bitwiseOr, 0],
  [np.bitwiseAnd, 1],
  [np.bitwiseXor, 0],
];

export const REDUCTIONS = {
  reduce: overAxes(functionsOf(np, "sum sum sum mean max min prod any all")),
  statistic: overAxes([...functionsOf(np, "var std ptp nansum nanmax nanmean countNonzero median"), nn.logsumexp]),
  extremePosition: alongAxis(functionsOf(np, "argmax argmin")),
  normalize: alongAxis(functionsOf(nn, "softmax softmax logSoftmax layerNorm standardize")),
  cumulative(s, a) {
    const options = { axis: s.axis(a), reverse: s.flip() };
    const extremes = [lax.cummin, lax.cummax, (x) => lax.associativeScan(np.maximum, x, options)];
    // Over a symbolic length, tied extremes share a gradient in other proportions, as docs/reference/jax.md says.
    const comparable = s.depth === 0 || isFixed(a.shape[options.axis]);
    const f = s.pick([lax.cumsum, lax.cumsum, lax.cumprod, ...(comparable ? extremes : [])]);
    return callStep((x) => f(x, options), a);
  },
  generalReduce(s, a) {
    const [f, initial] = s.pick(MONOIDS);
    const axes = s.some(axesOf(a));
    return callStep((x) => lax.reduce(x, np.array(initial, { dtype: x.dtype }), f, axes), a);
  },
  window(s, a) {
    const [f, initial] = s.pick(MONOIDS);
    const each = (choices) => a.sizes.map(() => s.pick(choices));
    const window = each([1, 1, 2, 3]);
    const strides = each([1, 1, 2, 3]);
    const padding = s.pick(["SAME", "VALID"]);
    const options = { windowDilation: each([1, 1, 1, 2]), baseDilation: each([1, 1, 1, 1, 2]) };
    return callStep(
      (x) => lax.reduceWindow(x, np.array(initial, { dtype: x.dtype }), f, window, strides, padding, options),
      a,
    );
  },
  pool(s, a) {
    const f = s.pick([nn.maxPool, nn.avgPool]);
    const window = a.sizes.slice(2).map(() => s.between(1, 3));
    s.require(window.length > 0);
    const options = { strides: window.map(() => s.between(1, 2)), padding: s.pick(["SAME", "VALID"]) };
    const pooled = (x) => f(x, window, options);
    const spreadBack = a.dtype === "float32" && s.flip();
    return callStep(spreadBack ? grad((x) => pooled(x).sum()) : pooled, a);
  },
  fourier(s, a) {
    const f = s.pick(functionsOf(np.fft, "fft ifft rfft irfft"));
    const options = { axis: s.axis(a), n: s.flip() ? undefined : s.pick([1, 2, 6, 8, 13, 17, 30, 64, 121]) };
    return callStep((x) => f(x, options), a);
  },
};
