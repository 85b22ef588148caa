import fc from "fast-check";
import { checkpoint, grad, lax, nn, np } from "tracefuse";
import { seededRandom } from "../../fuzz/random.js";

// Random programs whose results can be compared with a fixed tolerance, so also on engines whose rounding and NaN the
// fuzzer has no model of. Inputs are small whole numbers, so most values are exact whatever the order of a sum. Each
// value carries a bound on its size, and whether it is exact: only an exact one may meet a comparison or a rounding,
// where the last bit would change the answer.

const EXACT_BELOW = 2 ** 22;
const MAX_ELEMENTS = 6000;
const SIZES = [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33];

/** A symbolic size counts as the largest that a test gives it. */
const most = (size) => (typeof size === "number" ? size : 40);
const count = (shape) => shape.reduce((product, size) => product * most(size), 1);
const isFixed = (size) => typeof size === "number";

export const wholeNumbers = (length, random, limit = 3) =>
  Float32Array.from({ length }, () => Math.floor(random() * (2 * limit + 1)) - limit);

class Dice {
  constructor(seed, dtypes) {
    this.dtypes = dtypes;
    this.random = seededRandom(seed);
  }
  below = (limit) => Math.floor(this.random() * limit);
  pick = (items) => items[this.below(items.length)];
  axis = (x) => this.below(x.ndim);
  shuffled = (items) =>
    items
      .map((item) => [this.random(), item])
      .sort(([a], [b]) => a - b)
      .map(([, item]) => item);
  constant = (shape, limit = 2) => np.array(wholeNumbers(count(shape), this.random, limit), { shape });
  positions = (shape, size) => this.constant(shape, most(size) + 1).astype("int32");
}

const broadcasts = (a, b) =>
  a.every((size, i) => {
    const other = b[i - a.length + b.length] ?? 1;
    return size === other || size === 1 || other === 1;
  });

const moved = (value, x) => ({ ...value, x });
const smooth = (x, bound) => ({ x, bound, exact: false });
const combined = (x, bound, ...sources) => ({ x, bound, exact: sources.every(({ exact }) => exact) });

/** A whole number below `limit` that depends on all of `a`, so that the examples of a batch go different ways. */
const choiceBy = (a, limit) =>
  a.exact && a.bound * count(a.x.shape) < EXACT_BELOW && np.remainder(a.x.sum().astype("int32"), limit);

const ANY_DTYPE = [
  "add",
  "sub",
  "mul",
  "scale",
  "sum",
  "transpose",
  "flip",
  "slice",
  "pad",
  "concatenate",
  "gather",
  "gram",
  "nestedLoops",
];
const ORDERED = ["maximum", "where", "max", "argmax", "scatter", "sort", "cond", "dynamicSlices"];

/** Each takes a value `a`, a value `b` that broadcasts with it, and dice. It gives a value, or nothing if it does not apply. */
const STEPS = {
  add: (a, b) => combined(a.x.add(b.x), a.bound + b.bound, a, b),
  sub: (a, b) => combined(b.x.sub(a.x), a.bound + b.bound, a, b),
  mul: (a, b) => combined(a.x.mul(b.x), a.bound * b.bound, a, b),
  scale: (a, _, d) => combined(a.x.mul(d.pick([1, -1, 2, 0])).add(d.pick([0, 1])), 2 * a.bound + 1, a),
  maximum: (a, b) => a.exact && b.exact && combined(np.maximum(a.x, b.x), Math.max(a.bound, b.bound), a, b),
  relu: (a) => a.exact && moved(a, nn.relu(a.x)),
  where: (a, b, d) => a.exact && combined(np.where(a.x.greater(d.below(2)), b.x, a.x.neg()), a.bound + b.bound, a, b),
  integers: (a, b, d) => {
    if (!a.exact || !b.exact) return undefined;
    const dtype = d.pick(["int32", "int64", "int8", "uint8", "int16", "uint16"]);
    const [x, y] = [a, b].map((value) => value.x.astype("int32").astype(dtype));
    const op = d.pick([np.add, np.multiply, np.floorDivide, np.remainder, np.bitwiseXor, np.minimum]);
    return combined(np.remainder(op(x, y), 7).astype("float32"), 7);
  },
  /** Another step, of those that any dtype can take, in one of the dtypes that kernels treat apart. */
  inOtherDType: (a, b, d) => {
    const dtype = d.pick(d.dtypes);
    const name = d.pick([...ANY_DTYPE, ...(dtype === "complex64" ? [] : ORDERED)]);
    if (!a.exact || !b.exact) return undefined;
    const value = STEPS[name](...[a, b].map((each) => moved(each, each.x.astype(dtype))), d);
    // A 16-bit float that has rounded depends on the order of a sum, and bfloat16 holds whole numbers only up to 256.
    if (!value || (dtype.endsWith("16") && Math.max(value.bound, a.bound, b.bound) > 256)) return undefined;
    return moved(value, (dtype === "complex64" ? np.imag(value.x.mul(lax.complex(0, 1))) : value.x).astype("float32"));
  },
  logic: (a, b, d) => {
    if (!a.exact || !b.exact) return undefined;
    const mask = d.pick([np.logicalAnd, np.logicalOr, np.equal])(a.x.less(1), np.logicalNot(b.x.greaterEqual(0)));
    return combined((mask.ndim > 0 && d.below(2) ? np.any(mask, d.axis(mask)) : mask).astype("float32"), 1);
  },
  squash: (a, _, d) => (a.exact || a.bound < 8) && smooth(d.pick([np.tanh, nn.sigmoid, np.sin, np.cos])(a.x), 1),
  gelu: (a) => a.bound < 30 && smooth(nn.gelu(a.x), a.bound + 1),
  softmax: (a, _, d) => a.x.ndim > 0 && a.bound < 30 && smooth(nn.softmax(a.x, { axis: d.axis(a.x) }), 1),
  layerNorm: (a, _, d) =>
    a.x.ndim > 0 && a.exact && a.bound < 30 && smooth(nn.layerNorm(a.x, { axis: d.axis(a.x), epsilon: 1 }), 8),
  sum: (a, _, d) => {
    const axis = a.x.shape.map((_, i) => i).filter(() => d.below(2));
    const terms = count(axis.map((i) => a.x.shape[i]));
    return combined(np.sum(a.x, { axis, keepdims: d.below(2) === 0 }), a.bound * terms, a);
  },
  max: (a, _, d) =>
    a.x.ndim > 0 &&
    a.exact &&
    moved(a, d.pick([np.max, np.min])(a.x, { axis: d.axis(a.x), keepdims: d.below(2) === 0 })),
  argmax: (a, _, d) =>
    a.x.ndim > 0 && a.exact && combined(np.argmax(a.x, { axis: d.axis(a.x) }).astype("float32"), count(a.x.shape)),
  transpose: (a, _, d) => moved(a, np.transpose(a.x, d.shuffled(a.x.shape.map((_, i) => i)))),
  reshape: (a, _, d) => moved(a, a.x.reshape(d.below(2) ? d.shuffled(a.x.shape) : [...a.x.shape.slice(2), -1])),
  expand: (a, _, d) => a.x.ndim < 4 && moved(a, np.broadcastTo(a.x, [d.pick([1, 2, 5]), ...a.x.shape])),
  flip: (a, _, d) => a.x.ndim > 0 && moved(a, np.flip(a.x, { axis: d.axis(a.x) })),
  slice: (a, _, d) => {
    const ranges = a.x.shape.map((size) =>
      d.pick(isFixed(size) && size > 2 ? [":", "1:", "::2", ":-1", "::-2", 1] : [":", "::2"]),
    );
    return moved(a, a.x.get(...ranges));
  },
  pad: (a, _, d) =>
    moved(
      a,
      lax.pad(
        a.x,
        d.below(2),
        a.x.shape.map(() => [d.below(3), d.below(2), d.pick([0, 0, 1])]),
      ),
    ),
  concatenate: (a, _, d) =>
    a.x.ndim > 0 && combined(np.concatenate([a.x, a.x.add(1), a.x], { axis: d.axis(a.x) }), a.bound + 1, a),
  gather: (a, _, d) => {
    if (a.x.ndim === 0) return undefined;
    const axis = d.axis(a.x);
    return moved(a, a.x.get(...new Array(axis).fill(":"), d.positions([d.pick([1, 3, 9])], a.x.shape[axis])));
  },
  scatter: (a, _, d) => {
    if (a.x.ndim === 0 || !a.exact) return undefined;
    const axis = d.axis(a.x);
    const at = (positions) => [...new Array(axis).fill(":"), positions];
    const [from, to] = [0, 1].map(() => d.positions([6], a.x.shape[axis]));
    const base = a.x.add(1);
    return combined(base.at(...at(to))[d.pick(["set", "add", "max"])](a.x.get(...at(from))), 7 * a.bound + 1, a);
  },
  dense: (a, _, d) => {
    const depth = a.x.shape.at(-1);
    return isFixed(depth) && combined(a.x.matmul(d.constant([depth, d.pick(SIZES)])), 2 * depth * a.bound, a);
  },
  gram: (a, _, d) => {
    if (a.x.ndim < 2) return undefined;
    const [x, y] = d.shuffled([a.x, np.swapaxes(a.x, -1, -2)]);
    return combined(x.matmul(y), most(x.shape.at(-1)) * a.bound ** 2, a);
  },
  convolve: (a, _, d) => {
    if (a.x.ndim < 3) return undefined;
    const space = "HW".slice(0, a.x.ndim - 2);
    const layout = d.pick([`N${space}C`, `NC${space}`]);
    const channels = a.x.shape[layout.indexOf("C")];
    if (!isFixed(channels) || a.x.ndim > 4) return undefined;
    const groups = d.pick([1, 1, channels, channels % 2 ? 1 : 2]);
    const each = (choices) => [...space].map(() => d.pick(choices));
    const kernel = d.constant([...each([1, 2, 3]), channels / groups, groups * d.pick([1, 3, 8])]);
    const options = {
      dimensionNumbers: [layout, `${space}IO`, layout],
      featureGroupCount: groups,
      rhsDilation: each([1, 1, 2]),
    };
    return combined(lax.convGeneralDilated(a.x, kernel, each([1, 1, 2]), "SAME", options), 18 * channels * a.bound, a);
  },
  pool: (a, _, d) =>
    a.x.ndim >= 2 &&
    a.exact &&
    moved(a, nn.maxPool(a.x, [d.pick([2, 3])], { strides: [d.pick([1, 2, 3])], padding: "SAME" })),
  sort: (a, _, d) => a.x.ndim > 0 && a.exact && isFixed(a.x.size) && moved(a, np.sort(a.x, { axis: d.axis(a.x) })),
  dynamicSlices: (a, _, d) => {
    const start = a.x.ndim > 0 && choiceBy(a, 5);
    if (!start) return undefined;
    const axis = d.axis(a.x);
    const size = isFixed(a.x.shape[axis]) ? Math.ceil(a.x.shape[axis] / 2) : 1;
    const part = lax.dynamicSliceInDim(a.x, start, size, { axis });
    return moved(a, d.below(2) ? part : lax.dynamicUpdateSliceInDim(a.x.neg(), part, start.sub(1), axis));
  },
  cond: (a, b) => {
    const choice = choiceBy(a, 2);
    if (!choice) return undefined;
    const x = lax.cond(
      choice.equal(0),
      (v) => v.mul(b.x),
      (v) => b.x.sub(v),
      a.x,
    );
    return combined(x, (a.bound + 1) * (b.bound + 1), a, b);
  },
  switch: (a, b, d) => {
    const choice = choiceBy(a, 5);
    const branches = d.shuffled([() => [a.x, b.x], (v) => [v.neg(), np.ones(b.x.shape)], (v) => [v.mul(2), b.x.neg()]]);
    return choice && combined(np.add(...lax.switch(choice.sub(1), branches, a.x)), 2 * a.bound + b.bound + 1, a, b);
  },
  scan: (a, b, d) => {
    if (a.x.ndim === 0) return undefined;
    const shift = b.x.ndim < a.x.ndim ? b.x : 1;
    const zeros = np.zeros(a.x.shape.slice(1));
    if (!np.add(zeros, shift).shape.every((size, i) => size === zeros.shape[i])) return undefined;
    // The two states change places, so a batch or a derivative reaches the second only in the second step.
    const step = ([p, q], x) => [[q.add(x), p], p.sub(shift)];
    const [[, last], ys] = lax.scan(step, [zeros, zeros], a.x, { reverse: d.below(2) === 0 });
    return combined(d.pick([last, ys, ys]), most(a.x.shape[0]) * a.bound + b.bound + 1, a, b);
  },
  recurrence: (a, _, d) => {
    if (a.x.ndim === 0 || a.bound >= 8) return undefined;
    const step = (state, x) => [state.mul(0.5).add(x).tanh(), state.mul(x)];
    return smooth(d.pick(lax.scan(step, np.ones(a.x.shape.slice(1)), a.x)), a.bound + 1);
  },
  nestedLoops: (a, _, d) => {
    const alternate = (i, v) => lax.cond(i.equal(1), np.negative, (w) => w.add(a.x), v);
    const outer = d.below(3);
    const inner = 1 + d.below(3);
    return combined(
      lax.foriLoop(0, outer, (_, v) => lax.foriLoop(0, inner, alternate, v), a.x),
      7 * a.bound,
      a,
    );
  },
  checkpoint: (a, b) => combined(checkpoint((v) => v.mul(b.x).sub(v))(a.x), a.bound * (b.bound + 1), a, b),
  whileLoop: (a, b) => {
    const turns = choiceBy(a, 4);
    if (!turns) return undefined;
    const [, x] = lax.whileLoop(
      ([i]) => i.less(turns),
      ([i, v]) => [i.add(1), a.x.sub(v).add(i)],
      [0, a.x.add(b.x)],
    );
    return combined(x, 4 * a.bound + b.bound + 3, a, b);
  },
};

const seed = fc.integer({ min: 0, max: 2 ** 30 });

/** The recipe of a program: the shape of its inputs, and its steps. */
export const programs = fc.record({
  shape: fc.array(fc.constantFrom(...SIZES), { minLength: 1, maxLength: 4 }).filter((shape) => count(shape) <= 2500),
  steps: fc.array(fc.tuple(fc.constantFrom(...Object.keys(STEPS), "inOtherDType", "inOtherDType"), seed), {
    minLength: 1,
    maxLength: 14,
    size: "max",
  }),
  seed,
  differentiate: fc.boolean(),
});

/**
 * A function of two tensors of one shape. `bounds` is filled, as it is traced, with the scale of each result. One that
 * is `reversible` has no while loop, which reverse mode cannot pass. WebGPU cannot run one that uses `float64`.
 */
export function buildProgram(
  { steps, seed, differentiate },
  { reversible = differentiate, float64 = false, halves = false } = {},
) {
  // A derivative is no whole number, so in 16 bits its rounding would show.
  const dtypes = [
    "int64",
    "complex64",
    ...(halves && !reversible ? ["float16", "bfloat16"] : []),
    ...(float64 ? ["float64"] : []),
  ];
  const bounds = [];
  const forward = (x, y) => {
    const values = [x, y].map((input) => combined(input, 3));
    for (const [name, stepSeed] of steps) {
      if (reversible && name === "whileLoop") continue;
      const d = new Dice(stepSeed, dtypes);
      const a = values.at(-1 - d.pick([0, 0, 0, 1, d.below(values.length)]));
      const b = d.pick(values.filter((other) => broadcasts(a.x.shape, other.x.shape)));
      const value = STEPS[name](a, b, d);
      if (value && value.bound < EXACT_BELOW && count(value.x.shape) <= MAX_ELEMENTS) values.push(value);
    }
    const d = new Dice(seed);
    return [values.at(-1), ...values.filter(() => d.below(5) === 0)];
  };
  const f = (x, y) => {
    const results = forward(x, y);
    bounds.splice(0, bounds.length, ...results.map(({ bound }) => bound));
    const outputs = results.map((result) => result.x);
    if (!differentiate) return outputs;
    bounds.push(bounds[0] * count(outputs[0].shape));
    return [...outputs, grad((input) => forward(input, y)[0].x.sum())(x)];
  };
  return { f, bounds };
}
