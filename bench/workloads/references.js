// What each workload should give, in plain float64 loops. The costly ones are lazy: `{ length, at(index) }`.

import { mapValues, relayout } from "./arrays.js";

export function sumOver(count, term) {
  let total = 0;
  for (let i = 0; i < count; i++) total += term(i);
  return total;
}

export const sum = (values) => sumOver(values.length, (i) => values[i]);

/** The first half of the spectrum of each row, by the sum that defines it. Real and imaginary parts alternate. */
export function rfft({ data, shape: [rows, length] }) {
  const width = 2 * (Math.floor(length / 2) + 1);
  const at = (index) => {
    const start = Math.floor(index / width) * length;
    const bin = (index % width) >> 1;
    const wave = index % 2 === 0 ? Math.cos : Math.sin;
    return sumOver(length, (i) => data[start + i] * wave((-2 * Math.PI * ((i * bin) % length)) / length));
  };
  return { length: rows * width, at };
}

function mapRows({ data, shape }, f) {
  const width = shape.at(-1);
  const result = Float64Array.from(data);
  for (let start = 0; start < result.length; start += width) result.set(f(result.slice(start, start + width)), start);
  return { data: result, shape };
}

export function matmul(a, b) {
  const [rows, inner] = a.shape;
  const columns = b.shape[1];
  const at = (index) => {
    const row = Math.floor(index / columns);
    const column = index % columns;
    return sumOver(inner, (k) => a.data[row * inner + k] * b.data[k * columns + column]);
  };
  return { length: rows * columns, at };
}

/** One NHWC image under HWIO weights of odd size, with stride 1 and SAME padding. */
export function convolution(image, weights) {
  const [, height, width, channels] = image.shape;
  const [tapRows, tapColumns, inputs, outputs] = weights.shape;
  const outputsInGroup = outputs / (channels / inputs);
  const at = (index) => {
    const pixel = Math.floor(index / outputs);
    const output = index % outputs;
    return sumOver(tapRows * tapColumns, (tap) => {
      const y = Math.floor(pixel / width) + Math.floor(tap / tapColumns) - (tapRows >> 1);
      const x = (pixel % width) + (tap % tapColumns) - (tapColumns >> 1);
      if (y < 0 || y >= height || x < 0 || x >= width) return 0;
      const start = (y * width + x) * channels + Math.floor(output / outputsInGroup) * inputs;
      return sumOver(inputs, (c) => image.data[start + c] * weights.data[(tap * inputs + c) * outputs + output]);
    });
  };
  return { length: height * width * outputs, at };
}

export const softmax = (x) =>
  mapRows(x, (row) => {
    const exponentials = row.map(Math.exp);
    const total = sum(exponentials);
    return exponentials.map((value) => value / total);
  });

export const layerNorm = (x, { scale, bias }, epsilon) =>
  mapRows(x, (row) => {
    const mean = sum(row) / row.length;
    const deviation = Math.sqrt(sum(row.map((value) => (value - mean) ** 2)) / row.length + epsilon);
    return row.map((value, i) => ((value - mean) / deviation) * scale.data[i] + bias.data[i]);
  });

const gelu = (x) => 0.5 * x * (1 + Math.tanh(Math.sqrt(2 / Math.PI) * (x + 0.044715 * x ** 3)));
const addBias = (x, bias) => mapRows(x, (row) => row.map((value, i) => value + bias.data[i]));
const mapElements = ({ data, shape }, f) => ({ data: data.map(f), shape });

export const biasGelu = (x, bias) => mapElements(addBias(x, bias), gelu);

function product(a, b) {
  const { length, at } = matmul(a, b);
  return { data: new Float64Array(length).map((_, index) => at(index)), shape: [a.shape[0], b.shape[1]] };
}

const transpose = (matrix) => relayout(matrix, "RC", "CR");
const dense = (x, w, b) => addBias(product(x, w), b);
const relu = (x) => mapElements(x, (value) => Math.max(value, 0));
const sumRows = (x) => product({ data: new Float64Array(x.shape[0]).fill(1), shape: [1, x.shape[0]] }, x);

export function denseGelu(x, w, bias) {
  const { length, at } = matmul(x, w);
  return { length, at: (index) => gelu(at(index) + bias.data[index % bias.data.length]) };
}

/** sigmoid(a · b + c) · tanh(a) + relu(b - c) / 2 */
export function elementwiseChain(inputs) {
  const at = (index) => {
    const { a, b, c } = mapValues(inputs, ({ data }) => data[index]);
    return Math.tanh(a) / (1 + Math.exp(-(a * b + c))) + Math.max(b - c, 0) / 2;
  };
  return { length: inputs.a.data.length, at };
}

/** softmax(q · kᵀ / √depth) · v for each head, on arrays of [heads, tokens, depth]. */
export function attention({ q, k, v }) {
  const [, tokens, depth] = q.shape;
  const at = (index) => {
    const query = Math.floor(index / depth);
    const column = index % depth;
    const firstKey = query - (query % tokens);
    const weights = new Float64Array(tokens).map((_, key) => {
      const score = sumOver(depth, (d) => q.data[query * depth + d] * k.data[(firstKey + key) * depth + d]);
      return Math.exp(score / Math.sqrt(depth));
    });
    return sumOver(tokens, (key) => weights[key] * v.data[(firstKey + key) * depth + column]) / sum(weights);
  };
  return { length: q.data.length, at };
}

export const mlp = (x, { w1, b1, w2, b2, w3, b3 }) => dense(relu(dense(relu(dense(x, w1, b1)), w2, b2)), w3, b3);

/** The loss before each step of SGD. Every loss but the first depends on the gradients being right. */
export function trainingLosses(initial, batches, learningRate) {
  let params = mapValues(initial, ({ data, shape }) => ({ data: Float64Array.from(data), shape }));
  return batches.map(({ x, labels }) => {
    const examples = x.shape[0];
    const hidden = relu(dense(x, params.w1, params.b1));
    const probabilities = softmax(dense(hidden, params.w2, params.b2));
    const dLogits = mapElements(probabilities, (p, i) => (p - labels.data[i]) / examples);
    const dHidden = mapElements(product(dLogits, transpose(params.w2)), (d, i) => (hidden.data[i] > 0 ? d : 0));
    const gradients = {
      w1: product(transpose(x), dHidden),
      b1: sumRows(dHidden),
      w2: product(transpose(hidden), dLogits),
      b2: sumRows(dLogits),
    };
    params = mapValues(params, (param, name) =>
      mapElements(param, (value, i) => value - learningRate * gradients[name].data[i]),
    );
    return -sum(probabilities.data.map((p, i) => labels.data[i] * Math.log(p))) / examples;
  });
}

/** The norm of each example's gradient. A layer's is the outer product of its input, with a 1 for the bias, and its delta. */
export function gradientNorms({ x, labels, w1, b1, w2, b2 }) {
  const hidden = relu(dense(x, w1, b1));
  const dLogits = mapElements(softmax(dense(hidden, w2, b2)), (p, i) => p - labels.data[i]);
  const dHidden = mapElements(product(dLogits, transpose(w2)), (d, i) => (hidden.data[i] > 0 ? d : 0));
  return Array.from({ length: x.shape[0] }, (_, row) => {
    const squares = ({ data, shape: [, width] }) => sumOver(width, (i) => data[row * width + i] ** 2);
    return Math.sqrt((squares(x) + 1) * squares(dHidden) + (squares(hidden) + 1) * squares(dLogits));
  });
}
