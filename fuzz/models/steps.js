import { FLOAT, floats } from "../../test/support/onnx-graphs.js";
import { randomSize, shapeFrom, sizeAlong, sizeCondition } from "./sizes.js";

// Each step adds some nodes to the builder `d`, and returns the name of a float32 result. The nodes may be invalid: the builder
// keeps only those that run.

const LARGEST = 2 ** 53 - 1;
const text = (value) => ({ type: 3, s: new TextEncoder().encode(value) });

function withAxis(d, least = 1) {
  const x = d.tensor((shape) => shape.length >= least);
  return [x, d.rng.below(x.shape.length)];
}

const broadcasts = (a, b) => a.every((size, i) => [1, size].includes(b.at(i - a.length) ?? 1) || size === 1);

/** An operand that broadcasts with `x`: another tensor, or weights. */
function partnerOf(d, x) {
  if (d.rng.chance(0.8)) return d.tensor((shape) => broadcasts(x.shape, shape));
  return d.weights(x.shape.slice(d.rng.below(x.shape.length)).map((size) => (d.rng.flip() ? 1 : size)));
}

function reshape(d) {
  const { rng } = d;
  const x = d.tensor((shape) => shape.length > 0);
  const own = x.shape.map((_, axis) => sizeAlong(d, x, axis));
  const at = rng.below(own.length);
  const sizes = rng.pick([
    () => rng.shuffled(own),
    () => own.toSpliced(at, 2, d.op("Mul", [own[at], own[at + 1] ?? d.ints(1)])),
    () => own.toSpliced(at, 1, d.op("Div", [own[at], d.ints(2)]), d.ints(2)),
    () => own.toSpliced(at, 0, d.ints(1)),
    () => own.with(at, randomSize(d)),
    () => [randomSize(d), d.ints(-1)],
  ])();
  const marked = rng.flip() ? sizes : sizes.with(rng.below(sizes.length), d.ints(rng.pick([0, -1, -1])));
  return d.op("Reshape", [x, shapeFrom(d, marked)], rng.chance(0.2) ? { allowzero: 1 } : {});
}

function slice(d) {
  const { rng } = d;
  const [x, axis] = withAxis(d);
  const bound = () => (rng.flip() ? randomSize(d) : d.ints(rng.pick([0, 1, 2, -1, -2, LARGEST, -LARGEST])));
  const ends = rng.chance(0.3)
    ? rng
        .pick([
          [0, 1],
          [-1, LARGEST],
          [1, LARGEST],
        ])
        .map((end) => d.ints(end))
    : [bound(), bound()];
  return d.op("Slice", [x, ...ends, d.ints(axis), d.ints(rng.pick([1, 1, 1, 2, -1]))]);
}

/** One to two steps in a branch, whose results stay out of the builder's tensors. */
const branchOf = (d, finish) =>
  d.subgraph([], () => [finish(STEPS[d.rng.pick(Object.keys(STEPS).filter((name) => !/^(if|loop)/.test(name)))](d))]);

/** Whole numbers, so that neither a tie nor the norm of equal values depends on how a sum was rounded. */
const wholeNear = (d, x) => d.op("Round", [d.op("Add", [x, d.op("Squeeze", [d.float(0.0123)])])]);

const total = (d, x) => d.op("ReduceSum", [x], { keepdims: 0 });

function loop(d) {
  const x = d.tensor();
  const trip = d.newName();
  const goesOn = d.newName();
  const state = d.newName();
  const body = d.subgraph([trip, goesOn, state], () => {
    const extra = STEPS[d.rng.pick(["gather", "slice", "binary", "squeeze"])](d);
    return [goesOn, d.op("Add", [state, total(d, extra)])];
  });
  return d.op("Loop", [d.op("Squeeze", [randomSize(d, 1)]), "", x], { body });
}

export const STEPS = {
  binary(d) {
    const x = d.tensor();
    return d.op(d.rng.pick(["Add", "Sub", "Mul", "Min", "Max", "Sum", "PRelu"]), d.rng.shuffled([x, partnerOf(d, x)]));
  },
  where(d) {
    const x = d.tensor();
    return d.op("Where", [d.op("Less", [partnerOf(d, x), d.float(1.0123)]), ...d.rng.shuffled([x, partnerOf(d, x)])]);
  },
  expand(d) {
    const x = d.tensor();
    const sizes = x.shape.map((size, axis) =>
      size === 1 || d.rng.chance(0.3) ? randomSize(d, 1) : d.rng.flip() ? d.ints(1) : sizeAlong(d, x, axis),
    );
    return d.op("Expand", [x, shapeFrom(d, d.rng.chance(0.3) ? [randomSize(d, 1), ...sizes] : sizes)]);
  },
  matmul(d) {
    const x = d.tensor((shape) => shape.length > 0);
    const last = x.shape.at(-1);
    const y = d.rng.chance(0.2) ? d.weights([last, 2]) : d.tensor((shape) => (shape.at(-2) ?? shape[0]) === last);
    return d.op("MatMul", [x, y]);
  },
  gemm(d) {
    const x = d.tensor((shape) => shape.length === 2);
    const y = d.tensor((shape) => shape.length === 2 && shape[1] === x.shape[1]);
    return d.op("Gemm", [x, y, d.tensor((shape) => broadcasts(shape, [x.shape[0], y.shape[0]]))], { transB: 1 });
  },
  einsum(d) {
    const x = d.tensor((shape) => shape.length > 0);
    const y = d.tensor((shape) => shape.length > 0 && broadcasts(x.shape, shape));
    return d.op("Einsum", [x, y], { equation: text(d.rng.pick(["...i,...i->...", "...i,...j->...ij"])) });
  },
  reshape,
  slice,
  flatten(d) {
    const [x, axis] = withAxis(d);
    return d.op("Flatten", [x], { axis });
  },
  transpose(d) {
    const x = d.tensor((shape) => shape.length > 1);
    return d.op("Transpose", [x], { perm: d.rng.shuffled([...x.shape.keys()]) });
  },
  squeeze(d) {
    const [x, axis] = withAxis(d);
    return d.op("Squeeze", d.rng.flip() ? [x] : [x, d.ints(x.shape.includes(1) ? x.shape.indexOf(1) : axis)]);
  },
  unsqueeze(d) {
    const x = d.tensor();
    return d.op("Unsqueeze", [x, d.ints(d.rng.between(0, x.shape.length))]);
  },
  concat(d) {
    const [x, axis] = withAxis(d);
    const y = d.tensor(
      (shape) => shape.length === x.shape.length && String(shape.with(axis, 0)) === String(x.shape.with(axis, 0)),
    );
    return d.op("Concat", [x, y], { axis });
  },
  split(d) {
    const [x, axis] = withAxis(d);
    if (d.rng.flip()) return d.rng.pick(d.op("Split", [x], { axis, num_outputs: 2 }, 2));
    const first = randomSize(d, 1);
    const sizes = shapeFrom(d, [first, d.op("Sub", [sizeAlong(d, x, axis), first])]);
    return d.rng.pick(d.op("Split", [x, sizes], { axis }, 2));
  },
  tile(d) {
    const [x, axis] = withAxis(d);
    return d.op("Tile", [
      x,
      shapeFrom(
        d,
        x.shape.map((_, i) => (i === axis ? randomSize(d, 1) : d.ints(1))),
      ),
    ]);
  },
  pad(d) {
    const [x, axis] = withAxis(d);
    const width = () => (d.rng.flip() ? randomSize(d, 1) : d.ints(d.rng.between(-1, 2)));
    const mode = text(d.rng.pick(["constant", "constant", "edge", "reflect", "wrap"]));
    return d.op("Pad", [x, shapeFrom(d, [width(), width()]), "", d.ints(axis)], { mode });
  },
  gather(d) {
    const [x, axis] = withAxis(d);
    const index = d.rng.pick([
      () => d.int(d.rng.between(-2, 2)),
      () => d.ints(d.rng.between(-2, 2), 0),
      () => randomSize(d, 1),
      () => d.op("Range", [d.int(0), d.op("Squeeze", [randomSize(d, 1)]), d.int(1)]),
    ])();
    return d.op("Gather", [x, index], { axis });
  },
  reduce(d) {
    const [x, axis] = withAxis(d);
    const type = d.rng.pick(["ReduceSum", "ReduceMax", "ReduceMin", "ReduceMean", "ReduceL2", "ReduceLogSumExp"]);
    return d.op(type, [x, d.ints(axis)], { keepdims: d.rng.below(2) });
  },
  alongAxis(d) {
    const [x, axis] = withAxis(d);
    return d.rng.pick([
      () => d.op(d.rng.pick(["Softmax", "LogSoftmax"]), [x], { axis }),
      () => d.op("Hardmax", [wholeNear(d, x)], { axis }),
      () => d.op("CumSum", [x, d.int(axis)], { exclusive: d.rng.below(2) }),
      () => d.op("TopK", [x, randomSize(d, 1)], { axis }, 2)[0],
      () => d.op("Cast", [d.op("ArgMax", [wholeNear(d, x)], { axis })], { to: FLOAT }),
    ])();
  },
  layerNorm(d) {
    const x = d.tensor((shape) => shape.length > 0);
    return d.op("LayerNormalization", [
      wholeNear(d, x),
      d.tensor((shape) => shape.length === 1 && broadcasts(shape, x.shape)),
    ]);
  },
  window(d) {
    const x = d.tensor((shape) => shape.length === 3);
    const side = d.rng.between(1, 3);
    const stride = d.rng.between(1, 2);
    const margin = d.rng.below(2);
    const attributes = { kernel_shape: [side], strides: [stride], pads: side > 1 ? [margin, margin] : [0, 0] };
    if (d.rng.flip()) return d.op("Conv", [x, d.weights([2, x.shape[1], side])], attributes);
    return d.op(d.rng.pick(["MaxPool", "AveragePool"]), [x], { ...attributes, ceil_mode: d.rng.below(2) });
  },
  resize(d) {
    const [x, axis] = withAxis(d);
    const attributes = { axes: [axis], mode: text(d.rng.pick(["nearest", "linear"])) };
    const target = d.rng.flip() ? [d.float(d.rng.pick([0.5, 0.7, 1.3, 1.5, 2]))] : ["", randomSize(d, 1)];
    return d.op("Resize", [x, "", ...target], attributes);
  },
  trilu: (d) => d.op("Trilu", [d.tensor((shape) => shape.length > 1), d.op("Squeeze", [randomSize(d, 1)])]),
  filled: (d) =>
    d.op("ConstantOfShape", [shapeFrom(d, [randomSize(d), randomSize(d, 0)])], { value: floats("", [1], [2]) }),
  range(d) {
    const [start, limit] = [randomSize(d, 0), randomSize(d)].map((size) => d.op("Squeeze", [size]));
    return d.op("Cast", [d.op("Range", [start, limit, d.int(d.rng.pick([1, 1, 2, -1]))])], { to: FLOAT });
  },
  sizeAsValue: (d) => d.op("Cast", [randomSize(d)], { to: FLOAT }),
  ifOnSize: (d) =>
    d.op("If", [sizeCondition(d)], { then_branch: branchOf(d, (x) => x), else_branch: branchOf(d, (x) => x) }),
  // Under a condition on data, both branches must give one shape.
  ifOnData: (d) =>
    d.op("If", [d.op("Greater", [total(d, d.rng.pick(d.ports)), d.float(0)])], {
      then_branch: branchOf(d, (x) => total(d, x)),
      else_branch: branchOf(d, (x) => total(d, x)),
    }),
  loop,
};
