import { callStep } from "../program.js";
import { lax, np } from "../tracefuse.js";
import { functionsOf } from "./elementwise.js";

export const axesOf = ({ ndim }) => Array.from({ length: ndim }, (_, axis) => axis);
export const isFixed = (size) => typeof size === "number";

const times = (a, b) => (isFixed(a) ? (isFixed(b) ? a * b : b.mul(a)) : a.mul(b));

export const LAYOUT = {
  transpose(s, a) {
    s.require(a.ndim > 1);
    const order = s.shuffled(axesOf(a));
    return callStep((x) => np.transpose(x, order), a);
  },
  reshape(s, a) {
    const order = s.shuffled(axesOf(a));
    const axis = s.below(a.ndim + 1);
    const factor = s.pick([2, 3, 4, 5, 8].filter((each) => isFixed(a.shape[axis]) && a.shape[axis] % each === 0)) ?? 1;
    const form = s.pick([
      (shape) => order.map((each) => shape[each]),
      (shape) => [shape.slice(0, axis).reduce(times, 1), shape.slice(axis).reduce(times, 1)],
      (shape) => shape.toSpliced(axis, 2, shape.slice(axis, axis + 2).reduce(times, 1)),
      (shape) => (factor > 1 ? shape.toSpliced(axis, 1, shape[axis] / factor, factor) : shape.toSpliced(axis, 0, 1)),
    ]);
    return callStep((x) => x.reshape(form(x.shape)), a);
  },
  broadcast(s, a) {
    const axis = s.below(a.ndim + 1);
    const size = s.fixedSize();
    return callStep((x) => np.broadcastTo(np.expandDims(x, axis), x.shape.toSpliced(axis, 0, size)), a);
  },
  reverse(s, a) {
    const axes = s.some(axesOf(a));
    return callStep((x) => lax.rev(x, axes), a);
  },
  slice(s, a) {
    const bound = (size) => (s.flip() ? "" : s.between(-size - 1, size + 1));
    const range = (size) =>
      s.pick([
        ":",
        ":",
        "1:",
        ":-1",
        "::2",
        s.between(-size, size),
        `${bound(size)}:${bound(size)}:${s.pick([1, 2, 3, -1, -2])}`,
      ]);
    const index = a.sizes.map(range);
    return callStep((x) => x.get(...index), a);
  },
  pad(s, a) {
    const config = a.sizes.map(() =>
      s.chance(0.3) ? [0, 0, 0] : [s.between(-1, 3), s.between(-1, 3), s.pick([0, 0, 1, 2])],
    );
    return callStep((x, fill) => lax.pad(x, fill, config), a, s.operand(a.dtype, []));
  },
  padByMode(s, a) {
    const widths = a.sizes.map(() => [s.below(4), s.below(3)]);
    const mode = s.pick(["constant", "edge", "reflect", "symmetric", "wrap"]);
    return callStep((x) => np.pad(x, widths, { mode }), a);
  },
  concatenate(s, a) {
    const axis = s.axis(a);
    const part = () => s.operand(a.dtype, s.flip() ? a.shape : a.shape.with(axis, s.size()));
    const parts = Array.from({ length: s.pick([1, 1, 2, 3, 9]) }, part);
    return callStep((...xs) => np.concatenate(xs, { axis }), ...s.shuffled([a, ...parts]));
  },
  stack(s, a) {
    const axis = s.below(a.ndim + 1);
    return callStep((x, y) => np.stack([x, y], { axis }), a, s.operand(a.dtype, a.shape));
  },
  repeat(s, a) {
    const axis = s.axis(a);
    const count = s.between(0, 3);
    const shift = s.between(-5, 5);
    const forms = [(x) => np.repeat(x, count, { axis }), (x) => np.tile(x, count), (x) => np.roll(x, shift, { axis })];
    return callStep(s.pick(forms), a);
  },
  triangle(s, a) {
    const f = s.pick(functionsOf(np, "tril triu diag"));
    const k = s.between(-2, 2);
    return callStep(s.chance(0.7) ? (x) => f(x, { k }) : (x) => np.diagonal(x, { offset: k }), a);
  },
};
