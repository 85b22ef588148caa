import type { Model } from "./artefact.ts";

/** How many tokens the cache holds. */
export const CAPACITY = 2048;

const argmax = (logits: Float32Array): number =>
  logits.reduce((best, logit, id) => (logit > logits[best] ? id : best), 0);

/**
 * Returns a generator function that appends a prompt to the text so far, and then yields the likeliest tokens until
 * `end`.
 */
export function conversation({ forward }: Model, end: number, capacity = CAPACITY) {
  const step = forward.prepare({ capacity, n: 1 });
  return function* answer(prompt: readonly number[], limit: number): Generator<number> {
    // Process the whole prompt in one call. It shares its key-value cache with `step`, the call for single tokens.
    const prefill = forward.prepare({ capacity, n: prompt.length }, { state: step.state });
    let id: number;
    try {
      prefill.inputs.ids.set(prompt);
      prefill.run();
      id = argmax(prefill.outputs.logits);
    } finally {
      prefill.close();
    }
    for (let count = 0; count < limit && id !== end; count++) {
      yield id;
      step.inputs.ids[0] = id;
      step.run();
      id = argmax(step.outputs.logits);
    }
  };
}

/** Returns the exponential of the mean negative log-likelihood of each of `ids` after the first. */
export function perplexity({ forward }: Model, ids: readonly number[]): number {
  const step = forward.prepare({ capacity: ids.length, n: 1 });
  let totalLoss = 0;
  for (let i = 1; i < ids.length; i++) {
    step.inputs.ids[0] = ids[i - 1];
    step.run();
    const { logits } = step.outputs;
    totalLoss += Math.log(logits.reduce((sum, logit) => sum + Math.exp(logit - logits[ids[i]]), 0));
  }
  step.close();
  return Math.exp(totalLoss / (ids.length - 1));
}
