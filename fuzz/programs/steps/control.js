import { regionStep } from "../program.js";
import { lax, np } from "../tracefuse.js";
import { cast } from "./elementwise.js";

/** The plain form unrolls loops of up to this many iterations. */
export const MAX_UNROLLED = 5;

/** A new slot of the same type, for a parameter of a body. */
export const slotLike = (s, { dtype, shape }) => s.slot(dtype, shape);

export const stacked = (rows) => rows[0].map((_, i) => np.stack(rows.map((row) => row[i])));

export const unrolled = (length, f) => Array.from({ length }, (_, i) => f(i));

/** Returns a function that converts a body's result (of type `from`) into the next state (of type `to`). */
function stateConverter(from, to) {
  const same = String(from.shape) === String(to.shape);
  return (x, old) => (same ? cast(x, to.dtype) : old.add(cast(np.sum(x), to.dtype)));
}

/** A loop body over a `state` of two values and `others`. `iterate` runs it, and returns the next state and an output. */
function loopBody(s, state, others, times) {
  const body = s.body([...others, ...state.map((slot) => slotLike(s, slot))].reverse(), times);
  const fits = state.map((slot, i) => stateConverter(body.results[i], slot));
  const swap = s.chance(0.2) && stateConverter(state[0], state[1]);
  const iterate = (call, old, ...rest) => {
    const results = call(body, ...[...rest, ...old].reverse());
    const next = fits.map((fit, i) => fit(results[i], old[i]));
    return [swap ? next.with(1, swap(old[0], old[1])) : next, results[0]];
  };
  return { body, iterate };
}

const stateOf = (s, a) => [a, s.broadcastOperand(a)];
const counter = (s, least, most) => s.newInput("int32", [], { draw: () => s.between(least, most) });

/** A whole number from 0 to 3 that depends on `x`, so that the examples of a batch take different branches. */
const choiceBy = (x, offset) => np.remainder(np.sum(cast(x, "int32")).add(offset), 4);

export const CONTROL = {
  cond(s, a) {
    const branches = unrolled(s.between(2, 3), () => loopBody(s, [a, a], [], 1));
    const byData = s.flip();
    const choose = ({ call }, x, offset) => {
      const index = byData ? choiceBy(x, offset) : offset;
      const functions = branches.map(
        ({ iterate }) =>
          (v) =>
            iterate(call, [v, x])[0],
      );
      return functions.length === 2 ? lax.cond(index.greater(1), ...functions, x) : lax.switch(index, functions, x);
    };
    return regionStep(
      branches.map(({ body }) => body),
      choose,
      a,
      counter(s, -1, 3),
    );
  },
  scan(s, a) {
    s.require(a.ndim > 0);
    const row = s.slot(a.dtype, a.shape.slice(1));
    const length = a.sizes[0];
    const state = [s.broadcastOperand(row), s.broadcastOperand(row)];
    const { body, iterate } = loopBody(s, state, [row], length);
    const options = { reverse: s.flip(), unroll: s.pick([1, 1, 1, 2, 3]) };
    const scan = ({ call, plainForm }, xs, ...first) => {
      if (!plainForm || length === 0 || length > MAX_UNROLLED) {
        return lax.scan((old, x) => iterate(call, old, x), first, xs, options).flat();
      }
      const ys = [];
      let last = first;
      for (const i of unrolled(length, (i) => (options.reverse ? length - 1 - i : i))) {
        [last, ys[i]] = iterate(call, last, xs.get(i));
      }
      return [...last, np.stack(ys)];
    };
    return regionStep([body], scan, a, ...state);
  },
  foriLoop(s, a) {
    const state = stateOf(s, a);
    const trips = s.below(4);
    const { body, iterate } = loopBody(s, state, [s.slot("int32", [])], trips);
    const loop = ({ call, plainForm }, ...first) => {
      if (!plainForm) return lax.foriLoop(0, trips, (i, old) => iterate(call, old, i)[0], first);
      return unrolled(trips, (i) => np.array(i, { dtype: "int32" })).reduce(
        (old, i) => iterate(call, old, i)[0],
        first,
      );
    };
    return regionStep([body], loop, ...state);
  },
  whileLoop(s, a) {
    const state = stateOf(s, a);
    const { body, iterate } = loopBody(s, state, [s.slot("int32", [])], 3);
    const loop = ({ call }, offset, ...first) => {
      const trips = choiceBy(first[0], offset);
      return lax.whileLoop(
        ([i]) => i.less(trips),
        ([i, ...old]) => [i.add(1), ...iterate(call, old, i)[0]],
        [0, ...first],
      );
    };
    return regionStep([body], loop, counter(s, 0, 3), ...state);
  },
  /** A loop that reads and updates rows of its state, which the buffer plan does in place where it may. */
  updateRows(s, a) {
    s.require(a.ndim > 0 && a.sizes[0] > 0);
    const row = s.slot(a.dtype, a.shape.slice(1));
    const { body, iterate } = loopBody(s, [row, row], [], 4);
    const trips = s.between(1, 4);
    const shift = s.between(-1, 1);
    const combine = s.pick(["set", "add"]);
    const loop = ({ call, plainForm }, x) => {
      const step = (i, [v, before]) => [v.at(i)[combine](iterate(call, [v.get(i.add(shift)), before.get(i)])[0][0]), v];
      if (!plainForm) return lax.foriLoop(0, trips, step, [x, x]);
      return unrolled(trips, (i) => np.array(i, { dtype: "int32" })).reduce((old, i) => step(i, old), [x, x]);
    };
    return regionStep([body], loop, a);
  },
};
