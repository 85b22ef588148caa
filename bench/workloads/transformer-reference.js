// The transformer in float64, one sequence at a time. Each operation leaves its backward step on a tape.

import { layersOf, mapValues } from "./arrays.js";
import { softmax, sum, sumOver } from "./references.js";

const matrix = (rows, columns, data = new Float64Array(rows * columns)) => ({
  rows,
  columns,
  data,
  gradient: new Float64Array(data.length),
});

const toMatrix = ({ data, shape }) => matrix(data.length / shape.at(-1), shape.at(-1), Float64Array.from(data));

/** A matrix whose element `i` is element `source(i)` of `x`. */
function pick(tape, x, rows, columns, source) {
  const y = matrix(rows, columns);
  for (let i = 0; i < y.data.length; i++) y.data[i] = x.data[source(i)];
  tape.push(() => {
    for (let i = 0; i < y.data.length; i++) x.gradient[source(i)] += y.gradient[i];
  });
  return y;
}

const takeRows = (tape, x, rows) =>
  pick(tape, x, rows.length, x.columns, (i) => rows[Math.floor(i / x.columns)] * x.columns + (i % x.columns));

/** `b` may be a single row, here and in `multiply`. */
function add(tape, a, b) {
  const y = matrix(a.rows, a.columns);
  const period = b.data.length;
  for (let i = 0; i < y.data.length; i++) y.data[i] = a.data[i] + b.data[i % period];
  tape.push(() => {
    for (let i = 0; i < y.data.length; i++) {
      a.gradient[i] += y.gradient[i];
      b.gradient[i % period] += y.gradient[i];
    }
  });
  return y;
}

function multiply(tape, a, b) {
  const y = matrix(a.rows, a.columns);
  const period = b.data.length;
  for (let i = 0; i < y.data.length; i++) y.data[i] = a.data[i] * b.data[i % period];
  tape.push(() => {
    for (let i = 0; i < y.data.length; i++) {
      a.gradient[i] += y.gradient[i] * b.data[i % period];
      b.gradient[i % period] += y.gradient[i] * a.data[i];
    }
  });
  return y;
}

function relu(tape, x) {
  const positive = x.data.map((value) => (value > 0 ? 1 : 0));
  return multiply(tape, x, matrix(x.rows, x.columns, positive));
}

function product(tape, a, b) {
  const y = matrix(a.rows, b.columns);
  for (let i = 0; i < a.rows; i++) {
    for (let k = 0; k < b.rows; k++) {
      const factor = a.data[i * b.rows + k];
      for (let j = 0; j < b.columns; j++) y.data[i * b.columns + j] += factor * b.data[k * b.columns + j];
    }
  }
  tape.push(() => {
    for (let i = 0; i < a.rows; i++) {
      for (let k = 0; k < b.rows; k++) {
        for (let j = 0; j < b.columns; j++) {
          a.gradient[i * b.rows + k] += y.gradient[i * b.columns + j] * b.data[k * b.columns + j];
          b.gradient[k * b.columns + j] += y.gradient[i * b.columns + j] * a.data[i * b.rows + k];
        }
      }
    }
  });
  return y;
}

/** `f(row, index)` returns the new row, and a function from that row's gradient to the old one's. */
function mapRows(tape, x, f) {
  const y = matrix(x.rows, x.columns);
  for (let row = 0; row < x.rows; row++) {
    const start = row * x.columns;
    const end = (row + 1) * x.columns;
    const [values, backward] = f(x.data.subarray(start, end), row);
    y.data.set(values, start);
    tape.push(() => {
      for (const [i, value] of backward(y.gradient.subarray(start, end)).entries()) x.gradient[start + i] += value;
    });
  }
  return y;
}

const dot = (a, b) => sumOver(a.length, (i) => a[i] * b[i]);

function layerNorm(tape, x, scale, bias, epsilon) {
  const standard = mapRows(tape, x, (row) => {
    const mean = sum(row) / row.length;
    const centred = row.map((value) => value - mean);
    const deviation = Math.sqrt(dot(centred, centred) / row.length + epsilon);
    const y = centred.map((value) => value / deviation);
    const backward = (gradient) => {
      const total = sum(gradient);
      const along = dot(gradient, y);
      return gradient.map((value, i) => (value - (total + along * y[i]) / row.length) / deviation);
    };
    return [y, backward];
  });
  return add(tape, multiply(tape, standard, scale), bias);
}

const causalSoftmax = (tape, scores, scale) =>
  mapRows(tape, scores, (row, query) => {
    const data = row.map((score, key) => (key <= query ? scale * score : -Infinity));
    const y = softmax({ data, shape: [row.length] }).data;
    const backward = (gradient) => {
      const along = dot(gradient, y);
      return gradient.map((value, i) => scale * y[i] * (value - along));
    };
    return [y, backward];
  });

/** Adds each head's output to the residual stream `x`, through that head's rows of `wo`. */
function attend(tape, x, layer, { width, heads, epsilon }) {
  const depth = width / heads;
  const normed = layerNorm(tape, x, layer.attentionScale, layer.attentionBias, epsilon);
  const [q, k, v] = [layer.wq, layer.wk, layer.wv].map((w) => product(tape, normed, w));
  let stream = x;
  for (let first = 0; first < width; first += depth) {
    const head = (all) => pick(tape, all, x.rows, depth, (i) => Math.floor(i / depth) * width + first + (i % depth));
    const keys = pick(tape, k, depth, x.rows, (i) => (i % x.rows) * width + first + Math.floor(i / x.rows));
    const weights = causalSoftmax(tape, product(tape, head(q), keys), 1 / Math.sqrt(depth));
    const wo = pick(tape, layer.wo, depth, width, (i) => first * width + i);
    stream = add(tape, stream, product(tape, product(tape, weights, head(v)), wo));
  }
  return stream;
}

function logitsOf(tape, params, tokens, sizes) {
  let x = add(tape, takeRows(tape, params.embedding, tokens), takeRows(tape, params.positions, [...tokens.keys()]));
  for (const layer of layersOf(params)) {
    x = attend(tape, x, layer, sizes);
    const normed = layerNorm(tape, x, layer.mlpScale, layer.mlpBias, sizes.epsilon);
    const hidden = relu(tape, add(tape, product(tape, normed, layer.w1), layer.b1));
    x = add(tape, x, add(tape, product(tape, hidden, layer.w2), layer.b2));
  }
  return product(tape, layerNorm(tape, x, params.finalScale, params.finalBias, sizes.epsilon), params.unembedding);
}

/** The loss before each step of SGD. */
export function trainingLosses({ calls, constants, learningRate, ...sizes }) {
  const { context, vocabulary } = sizes;
  const params = mapValues(constants, toMatrix);
  return calls.map(({ tokens, targets }) => {
    const count = tokens.data.length;
    let loss = 0;
    for (let start = 0; start < count; start += context) {
      const tape = [];
      const logits = logitsOf(tape, params, tokens.data.subarray(start, start + context), sizes);
      for (const [i, p] of softmax({ data: logits.data, shape: [context, vocabulary] }).data.entries()) {
        const wanted = targets.data[start + Math.floor(i / vocabulary)] === i % vocabulary ? 1 : 0;
        loss -= (wanted * Math.log(p)) / count;
        logits.gradient[i] = (p - wanted) / count;
      }
      for (const backward of tape.reverse()) backward();
    }
    for (const { data, gradient } of Object.values(params)) {
      data.set(data.map((value, i) => value - learningRate * gradient[i]));
      gradient.fill(0);
    }
    return loss;
  });
}

/** The tokens that follow `first`. There is no cache: each one comes from the whole sequence so far. */
export function greedyTokens(first, { constants, ...sizes }) {
  const params = mapValues(constants, toMatrix);
  const tokens = [first];
  while (tokens.length <= sizes.context) {
    const logits = logitsOf([], params, tokens, sizes).data.subarray(-sizes.vocabulary);
    tokens.push(logits.indexOf(Math.max(...logits)));
  }
  return tokens.slice(1);
}
