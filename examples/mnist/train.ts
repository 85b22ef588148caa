import { grad, jit, nn, np, type Tensor, tree } from "tracefuse";
import type { Digits } from "./data.ts";
import { CLASSES, HIDDEN, logits, type Parameters, PIXELS } from "./network.ts";
import { progressBar } from "./progress.ts";

const EPOCHS = 5;
const BATCH = 128;
const LEARNING_RATE = 0.15;
const MOMENTUM = 0.9;

/** Numbers in [0, 1) from a linear congruential generator, so that every run trains the same weights. */
function uniformNumbers(seed: number): () => number {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

function initialParameters(random: () => number): Parameters {
  const matrix = (rows: number, columns: number): Tensor => {
    const values = Float32Array.from(
      { length: rows * columns },
      () => (2 * random() - 1) * Math.sqrt(6 / (rows + columns)),
    );
    return np.array(values, { shape: [rows, columns] });
  };
  return { w1: matrix(PIXELS, HIDDEN), b1: np.zeros([HIDDEN]), w2: matrix(HIDDEN, CLASSES), b2: np.zeros([CLASSES]) };
}

/** The mean cross-entropy, twice: once to differentiate and once to report. */
function loss(parameters: Parameters, pixels: Tensor, labels: Tensor): [Tensor, Tensor] {
  const scores = nn.logSoftmax(logits(parameters, pixels.reshape([BATCH, PIXELS])));
  const value = scores.mul(nn.oneHot(labels, CLASSES)).sum().div(-BATCH);
  return [value, value];
}

/** One step of gradient descent with momentum. The rate is traced, so changing it compiles nothing. */
const step = jit(
  (state: { parameters: Parameters; velocity: Parameters }, pixels: Tensor, labels: Tensor, rate: number) => {
    const [gradient, value] = grad(loss, { hasAux: true })(state.parameters, pixels, labels);
    const velocity = tree.map((v, g) => v.mul(MOMENTUM).add(g), state.velocity, gradient);
    const parameters = tree.map((p, v) => p.sub(v.mul(rate)), state.parameters, velocity);
    return { state: { parameters, velocity }, loss: value };
  },
);

export function train({ count, pixels, labels }: Digits): Parameters {
  const random = uniformNumbers(1);
  const parameters = initialParameters(random);
  let state = { parameters, velocity: tree.map((p) => np.zerosLike(p), parameters) };
  const batch = { pixels: new Float32Array(BATCH * PIXELS), labels: new Int32Array(BATCH) };
  const steps = Math.floor((EPOCHS * count) / BATCH);
  const report = progressBar("training", steps);
  for (let done = 0; done < steps; done++) {
    for (let row = 0; row < BATCH; row++) {
      const image = Math.floor(random() * count);
      batch.pixels.set(pixels.subarray(image * PIXELS, (image + 1) * PIXELS), row * PIXELS);
      batch.labels[row] = labels[image];
    }
    const next = step(state, batch.pixels, batch.labels, LEARNING_RATE * (1 - done / steps));
    state = next.state;
    report(done + 1, () => `loss ${next.loss.item().toFixed(3)}`);
  }
  return state.parameters;
}
