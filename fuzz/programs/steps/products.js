import { callStep } from "../program.js";
import { lax, linalg, nn, np } from "../tracefuse.js";
import { cast } from "./elementwise.js";
import { axesOf, isFixed } from "./layout.js";

const LETTERS = "abcdef";

function convolve(s, a) {
  s.require([3, 4, 5].includes(a.ndim));
  const space = "HWD".slice(0, a.ndim - 2);
  const layout = s.chance(0.7) ? `N${space}C` : `NC${space}`;
  const channels = a.shape[layout.indexOf("C")];
  s.require(isFixed(channels) && channels > 0);
  const plain = s.flip();
  const each = (choices) => [...space].map(() => (plain ? choices[0] : s.pick(choices)));
  const groups = s.pick([1, 1, channels, channels % 2 ? 1 : 2]);
  const outputs = groups * s.pick(groups > 2 ? [1, 1, 2] : [1, 3, 8, channels, 19]);
  const kernel = s.newInput(a.dtype, [...each([3, 1, 2, 3, 5]), channels / groups, outputs], {
    constant: s.chance(0.75),
  });
  const options = {
    dimensionNumbers: [layout, `${space}IO`, layout],
    featureGroupCount: groups,
    rhsDilation: each([1, 1, 1, 2]),
    lhsDilation: each([1, 1, 1, 1, 2]),
  };
  const explicit = [...space].map(() => [s.between(-1, 2), s.below(3)]);
  const strides = each([1, 1, 2, 3]);
  const padding = s.pick(["SAME", "VALID", explicit]);
  return callStep((x, w) => lax.convGeneralDilated(x, w, strides, padding, options), a, kernel);
}

/** A convolution as networks have them, dense or depthwise, which the wasm back end has schedules of its own for. */
function layer(s, a) {
  s.require(a.ndim === 4 && isFixed(a.shape[3]) && a.shape[3] >= 4);
  const channels = a.shape[3];
  const [groups, stride] = s.pick([
    [1, 1],
    [1, 1],
    [channels, 1],
    [channels, 2],
  ]);
  const side = groups === 1 ? 3 : s.pick([2, 3, 5]);
  const outputs = groups === 1 ? s.pick([28, 32, 40]) : channels;
  const kernel = s.newInput(a.dtype, [side, side, channels / groups, outputs], { constant: s.chance(0.9) });
  const options = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"], featureGroupCount: groups };
  const padding = s.pick(["SAME", "SAME", "VALID"]);
  return callStep((x, w) => lax.convGeneralDilated(x, w, [stride, stride], padding, options), a, kernel);
}

/** A convolution of which `a` is the kernel, so that derivatives and batches reach that side too. */
function convolveBy(s, a) {
  s.require([3, 4].includes(a.ndim) && a.shape.every(isFixed));
  const space = a.shape.slice(2);
  const image = s.operand(a.dtype, [s.pick([1, 2]), a.shape[1], ...space.map((size) => size + s.below(4))]);
  const strides = space.map(() => s.between(1, 2));
  const padding = s.pick(["SAME", "VALID"]);
  return callStep((x, w) => lax.conv(x, w, strides, padding), image, a);
}

/** The square matrices `x`, moved far from any singular one, since a factorisation's errors grow near those. */
const dominant = (x) => np.tanh(x).add(np.eye(x.shape.at(-1), { dtype: x.dtype }).mul(x.shape.at(-1)).mul(2));

function attention(s, a) {
  s.require(a.ndim === 3 || a.ndim === 4);
  const [queries, heads] = a.shape.slice(-3);
  const batch = a.ndim === 4 ? a.shape[0] : 1;
  const length = s.size();
  const shape = a.shape.with(-3, length).with(-2, s.pick([heads, 1]));
  const scoreShape = () => [batch, heads, queries, length].map((size) => s.pick([size, 1]));
  const options = { isCausal: s.flip(), localWindowSize: s.pick([undefined, undefined, 1, [2, 0]]) };
  const masks = Object.entries({
    bias: () => s.operand(a.dtype, scoreShape()),
    mask: () => s.operand("bool", scoreShape()),
    querySeqLengths: () => s.positions([batch], 4),
    keyValueSeqLengths: () => s.positions([batch], 4),
  }).filter(() => s.chance(0.3));
  const f = (q, k, v, ...given) =>
    nn.dotProductAttention(q, k, v, { ...options, ...Object.fromEntries(masks.map(([name], i) => [name, given[i]])) });
  return callStep(f, a, s.operand(a.dtype, shape), s.operand(a.dtype, shape), ...masks.map(([, make]) => make()));
}

/** What the pass FindAttention looks for, with its steps in any order. */
function spelledOutAttention(s, a) {
  s.require(a.ndim >= 2);
  const keys = a.shape.with(-2, s.size());
  const scoreShape = () => a.shape.with(-1, keys.at(-2)).map((size) => s.pick([size, 1]));
  const steps = s.some([
    (scores) => scores.div(3),
    (scores) => scores.div(5).tanh().mul(5),
    (scores, bias) => scores.add(bias),
    (scores, _, mask) => np.where(mask, scores, -9),
    (scores, bias, mask) => np.where(mask, bias, scores),
  ]);
  const masksWeights = s.chance(0.25);
  const order = s.flip() ? steps : s.shuffled(steps);
  const f = (q, k, v, bias, mask) => {
    const logits = order.reduce((scores, step) => step(scores, bias, mask), q.matmul(np.swapaxes(k, -1, -2)));
    return nn.softmax(logits, { where: masksWeights ? mask : undefined }).matmul(v);
  };
  const floats = [keys, keys, scoreShape()].map((shape) => s.operand(a.dtype, shape));
  return callStep(f, a, ...floats, s.operand("bool", scoreShape()));
}

export const PRODUCTS = {
  matmul(s, a) {
    s.require(a.ndim > 0);
    const batch = s.chance(0.3) ? a.shape.slice(0, -2).map((size) => (s.flip() ? size : 1)) : [];
    const preferredElementType = s.chance(0.3) ? (a.dtype.includes("int") ? "int32" : "float32") : undefined;
    const product = (x, y) => np.matmul(x, y, { preferredElementType });
    if (s.chance(0.15)) return callStep((x) => product(x, np.swapaxes(x, -1, -2)), a);
    if (s.chance(0.3))
      return callStep(product, s.operand(a.dtype, [...batch, s.size(), a.shape.at(-2) ?? a.shape[0]]), a);
    return callStep(product, a, s.operand(a.dtype, [...batch, a.shape.at(-1), s.size()]));
  },
  quantizedMatmul(s, a) {
    s.require(a.ndim > 0);
    const dtype = s.pick(["int8", "uint8", "int16"]);
    const zero = s.pick([0, 3, 128]);
    const widened = (x) => cast(x, dtype).astype("int32").sub(zero);
    return callStep((x, y) => widened(x).matmul(widened(y)), a, s.operand(dtype, [a.shape.at(-1), s.size()]));
  },
  einsum(s, a) {
    const shared = s.shuffled(s.some(axesOf(a)));
    const [left, right] = [axesOf(a), shared].map((axes) => axes.map((axis) => LETTERS[axis]).join(""));
    const result = s.shuffled([...s.some([...left]), "z"]).join("");
    const b = s.operand(a.dtype, [...shared.map((axis) => a.shape[axis]), s.size()]);
    return callStep((x, y) => np.einsum(`${left},${right}z->${result}`, x, y), a, b);
  },
  convolve,
  convolveBy,
  layer,
  attention,
  spelledOutAttention,
  linearAlgebra(s, a) {
    s.require(a.ndim >= 2 && a.sizes.at(-1) <= 5 && s.depth < 2 && s.flip());
    const gram = (x) => dominant(np.swapaxes(x, -1, -2).matmul(x));
    const f = s.pick([linalg.det, linalg.inv, linalg.cholesky, linalg.qr, linalg.eigvalsh, linalg.svdvals]);
    return callStep((x) => f(gram(x)), a);
  },
};
