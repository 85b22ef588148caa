// The workloads' graphs, for both targets. A model is `(op, values, data) => result`; see `encodeModel`.

const hiddenLayer = (op, x, w, b) => op("Relu", [op("Gemm", [x, w, b])]);

export const matmul = (op, { a, b }) => op("MatMul", [a, b]);
export const convolution = (op, { x, w }) => op("Conv", [x, w], { pads: [1, 1, 1, 1] });
export const depthwise = (op, { x, w }, { groups }) => op("Conv", [x, w], { pads: [1, 1, 1, 1], group: groups });
export const softmax = (op, { x }) => op("Softmax", [x]);
export const layerNorm = (op, { x, scale, bias }, { epsilon }) =>
  op("LayerNormalization", [x, scale, bias], { epsilon });

export function attention(op, { q, k, v }, { scale }) {
  const scores = op("MatMul", [op("Mul", [q, scale]), op("Transpose", [k], { perm: [0, 2, 1] })]);
  return op("MatMul", [op("Softmax", [scores]), v]);
}

/** Each head is a batch entry of its own. */
export const fusedAttention = (op, { q, k, v }) => op("com.microsoft.MultiHeadAttention", [q, k, v], { num_heads: 1 });

export function elementwiseChain(op, { a, b, c }) {
  const gated = op("Mul", [op("Sigmoid", [op("Add", [op("Mul", [a, b]), c])]), op("Tanh", [a])]);
  return op("Add", [gated, op("Mul", [op("Relu", [op("Sub", [b, c])]), 0.5])]);
}

export const perceptron = (op, { x, w1, b1, w2, b2, w3, b3 }) =>
  op("Gemm", [hiddenLayer(op, hiddenLayer(op, x, w1, b1), w2, b2), w3, b3]);

/**
 * ONNX Runtime Web does not train, so the backward pass is written out. Its targets have kernels for different
 * operators, so each says how to write `logSoftmax` and `reluBackward`.
 */
export function sgdStep(examples, learningRate, { logSoftmax, reluBackward }) {
  const rate = learningRate / examples;
  return (op, { x, labels, w1, b1, w2, b2 }) => {
    const hidden = hiddenLayer(op, x, w1, b1);
    const logProbabilities = logSoftmax(op, op("Gemm", [hidden, w2, b2]));
    const dLogits = op("Sub", [op("Exp", [logProbabilities]), labels]);
    const dHidden = reluBackward(op, op("Gemm", [dLogits, w2], { transB: 1 }), hidden);
    const stepWeights = (w, input, delta) => op("Gemm", [input, delta, w], { transA: 1, alpha: -rate });
    const stepBias = (b, delta) => op("Sub", [b, op("Mul", [op("ReduceSum", [delta, [0]], { keepdims: 0 }), rate])]);
    return {
      loss: op("Div", [op("ReduceSum", [op("Mul", [logProbabilities, labels])], { keepdims: 0 }), -examples]),
      next_w1: stepWeights(w1, x, dHidden),
      next_b1: stepBias(b1, dHidden),
      next_w2: stepWeights(w2, hidden, dLogits),
      next_b2: stepBias(b2, dLogits),
    };
  };
}

export function pendulum(op, { start }, { steps, h }) {
  const initial = [0, 1].map((index) => op("Gather", [start, [index]]));
  const last = op.loop(steps, initial, (op, [angle, velocity]) => {
    const next = op("Sub", [velocity, op("Mul", [op("Sin", [angle]), h])]);
    return [op("Add", [angle, op("Mul", [next, h])]), next];
  });
  return op("Concat", last, { axis: 0 });
}
