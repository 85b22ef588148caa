import { jit, np, optim, random, type Tensor, valueAndGrad } from "tracefuse";
import { CONTEXT, initialWeights, predict, type Weights } from "./model.ts";

const BATCH = 8;

/** The mean cross-entropy of each token of `windows` given those before it. */
const loss = (weights: Weights, windows: Tensor): Tensor =>
  optim.softmaxCrossEntropyWithIntegerLabels(predict(weights, windows.get(":", ":-1")), windows.get(":", "1:")).mean();

/** Trains on `text`, a vector of tokens. `report` gets the loss after each step. */
export function train(
  text: Tensor,
  vocabulary: number,
  steps: number,
  report: (done: number, loss: Tensor) => void,
): Weights {
  const [weightsKey, batchesKey] = random.split(random.key(0));
  const optimizer = optim.chain(optim.clipByGlobalNorm(1), optim.adamw(optim.cosineDecaySchedule(1e-2, steps)));
  let weights = initialWeights(weightsKey, vocabulary);
  let state = optimizer.init(weights);

  const step = jit(
    (current: Weights, moments: typeof state, number: number) => {
      const starts = random.randint(random.foldIn(batchesKey, number), [BATCH, 1], 0, text.size - CONTEXT);
      const [value, gradients] = valueAndGrad(loss)(current, text.get(starts.add(np.arange(CONTEXT + 1))));
      const [updates, next] = optimizer.update(gradients, moments, current);
      return { weights: optim.applyUpdates(current, updates), state: next, value };
    },
    { donateArgnums: [0, 1] },
  );
  for (let done = 0; done < steps; done++) {
    const result = step(weights, state, done);
    ({ weights, state } = result);
    report(done + 1, result.value);
  }
  return weights;
}
