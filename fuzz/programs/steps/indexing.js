import { callStep } from "../program.js";
import { lax, nn, np } from "../tracefuse.js";
import { axesOf, isFixed } from "./layout.js";

/** Slots of positions for one or more axes of `a`, and a function from their tensors to the index. */
function tensorIndex(s, a) {
  const axes = [...new Set([s.axis(a), ...axesOf(a).filter(() => s.chance(0.25))])];
  const shape = Array.from({ length: s.pick([0, 1, 1, 1, 2]) }, s.size);
  const slots = axes.map((axis) => s.positions(s.chance(0.8) ? shape : [], a.sizes[axis]));
  return { slots, indexOf: (positions) => axesOf(a).map((axis) => positions[axes.indexOf(axis)] ?? ":") };
}

/** The shape of a block that fits `a`, with `undefined` for a whole axis. */
const blockOf = (s, a) =>
  a.shape.map((size, i) => (isFixed(size) || s.flip() ? s.between(Math.min(size, 1) || 0, a.sizes[i]) : undefined));

const startsOf = (s, a) => a.sizes.map((size) => s.newInput("int32", [], { draw: () => s.between(-2, size + 1) }));

export const INDEXING = {
  gather(s, a) {
    const { slots, indexOf } = tensorIndex(s, a);
    return callStep((x, ...positions) => x.get(...indexOf(positions)), a, ...slots);
  },
  /** Works on the entries that a mask picks, whose number depends on data, and comes back to a shape that does not. */
  mask(s, a) {
    s.require(a.ndim > 0);
    const finish = s.pick([
      (x, mask) => x.at(mask).set(np.flip(x.get(mask), { axis: 0 })),
      (x, mask) => np.concatenate([x.get(mask), x.get(np.logicalNot(mask))]).reshape(x.shape),
      (x, mask) => np.cumsum(x.get(mask), { axis: 0 }).sum({ axis: 0 }),
      (x, mask) =>
        np
          .unique(np.remainder(np.flatnonzero(mask), 3))
          .sum()
          .reshape([1])
          .add(x.get(mask).shape[0]),
    ]);
    return callStep(finish, a, s.operand("bool", a.shape.slice(0, 1)));
  },
  takeAlongAxis(s, a) {
    const axis = s.axis(a);
    return callStep(
      (x, at) => np.takeAlongAxis(x, at, { axis }),
      a,
      s.positions(a.shape.with(axis, s.size()), a.sizes[axis]),
    );
  },
  scatter(s, a) {
    const { slots, indexOf } = tensorIndex(s, a);
    const combine = s.pick(["set", "set", "add", "add", "mul", "min", "max"]);
    const whole = s.chance(0.8);
    const update = (x, source, ...positions) =>
      x.at(...indexOf(positions))[combine](whole ? np.flip(source.get(...indexOf(positions))) : source);
    return callStep(update, a, s.operand(a.dtype, whole ? a.shape : []), ...slots);
  },
  updateSlice(s, a) {
    const index = a.sizes.map(() => s.pick([":", "1:", "::2", ":-1", "::-1", 0, -1]));
    const combine = s.pick(["set", "add", "max"]);
    return callStep((x, y) => x.at(...index)[combine](np.flip(y.get(...index))), a, s.operand(a.dtype, a.shape));
  },
  dynamicSlice(s, a) {
    const block = blockOf(s, a);
    const sizesIn = (x) => block.map((size, i) => size ?? x.shape[i]);
    return callStep((x, ...starts) => lax.dynamicSlice(x, starts, sizesIn(x)), a, ...startsOf(s, a));
  },
  dynamicUpdateSlice(s, a) {
    const update = s.operand(
      a.dtype,
      blockOf(s, a).map((size, i) => size ?? a.shape[i]),
    );
    return callStep((x, y, ...starts) => lax.dynamicUpdateSlice(x, y, starts), a, update, ...startsOf(s, a));
  },
  oneHot: (s, a) => callStep(nn.oneHot, a, s.between(1, 5)),
  sort(s, a) {
    const axis = s.axis(a);
    const descending = s.flip();
    const k = s.between(1, 3);
    const forms = [
      (x) => np.sort(x, { axis, descending }),
      (x) => np.argsort(x, { axis, descending }),
      (x) => lax.topK(x, k),
      (x, y) => lax.sort([x, y], { dimension: axis, numKeys: Math.min(k, 2) }),
    ];
    return callStep(s.pick(forms), a, s.operand(s.dtype(), a.shape));
  },
  search(s, a) {
    const size = s.between(1, 9);
    const side = s.pick(["left", "right"]);
    const forms = [
      (x, y) => np.searchsorted(np.sort(np.ravel(y)), x, { side }),
      (x) => np.flatnonzero(x, { size }),
      (x) => np.unique(x, { size }),
      (x) => np.bincount(np.ravel(x), { length: size }),
      np.isin,
    ];
    return callStep(s.pick(forms), a, s.broadcastOperand(a, a.dtype));
  },
};
