import { jit, nn, np, optim, random, type Tensor, valueAndGrad } from "tracefuse";
import type { Digits } from "./data.ts";
import { CLASSES, HIDDEN, logits, type Parameters, PIXELS } from "./network.ts";
import { progressBar } from "./progress.ts";

const EPOCHS = 5;
const BATCH = 128;
const LEARNING_RATE = 0.15;
const MOMENTUM = 0.9;

const initialParameters = jit((key: Tensor): Parameters => {
  const [first, second] = random.split(key);
  const glorot = nn.initializers.glorotUniform();
  return {
    w1: glorot(first, [PIXELS, HIDDEN]),
    b1: np.zeros([HIDDEN]),
    w2: glorot(second, [HIDDEN, CLASSES]),
    b2: np.zeros([CLASSES]),
  };
});

const loss = (parameters: Parameters, pixels: Tensor, labels: Tensor): Tensor =>
  optim.softmaxCrossEntropyWithIntegerLabels(logits(parameters, pixels.reshape([BATCH, PIXELS])), labels).mean();

export function train({ count, pixels, labels }: Digits): Parameters {
  const batches = Math.floor(count / BATCH);
  const optimizer = optim.sgd(optim.linearSchedule(LEARNING_RATE, 0, EPOCHS * batches), { momentum: MOMENTUM });
  const step = jit((parameters: Parameters, state: optim.OptState, images: Tensor, digits: Tensor) => {
    const [value, gradients] = valueAndGrad(loss)(parameters, images, digits);
    const [updates, next] = optimizer.update(gradients, state);
    return { parameters: optim.applyUpdates(parameters, updates), state: next, loss: value };
  });

  const [weightsKey, orderKey] = random.split(random.key(0));
  const orderFor = jit((epoch: number) => random.permutation(random.foldIn(orderKey, epoch), count));
  let parameters = initialParameters(weightsKey);
  let state = optimizer.init(parameters);
  const batch = { pixels: new Float32Array(BATCH * PIXELS), labels: new Int32Array(BATCH) };
  const report = progressBar("training", EPOCHS * batches);
  for (let epoch = 0; epoch < EPOCHS; epoch++) {
    const order = orderFor(epoch).data();
    for (let done = 0; done < batches; done++) {
      for (let row = 0; row < BATCH; row++) {
        const image = order[done * BATCH + row];
        batch.pixels.set(pixels.subarray(image * PIXELS, (image + 1) * PIXELS), row * PIXELS);
        batch.labels[row] = labels[image];
      }
      const next = step(parameters, state, batch.pixels, batch.labels);
      ({ parameters, state } = next);
      report(epoch * batches + done + 1, () => `loss ${next.loss.item().toFixed(3)}`);
    }
  }
  return parameters;
}
