// A character-level transformer: learned positions, causal attention, layer norm before each block, and relu.

import { randomArrays } from "./arrays.js";
import { greedyTokens, trainingLosses } from "./transformer-reference.js";

const SIZES = { vocabulary: 64, context: 64, width: 64, heads: 4, hidden: 256, layers: 2, epsilon: 1e-5 };

/** A flat record, in which the name of a layer's parameter starts with the layer's number; see `layersOf`. */
function initialParams({ uniform, weights }) {
  const { vocabulary, context, width, hidden, layers } = SIZES;
  const norm = (name) => ({ [`${name}Scale`]: uniform([width], 0.5, 1.5), [`${name}Bias`]: uniform([width], -0.1) });
  const layer = () => ({
    ...norm("attention"),
    wq: weights([width, width]),
    wk: weights([width, width]),
    wv: weights([width, width]),
    wo: weights([width, width]),
    ...norm("mlp"),
    w1: weights([width, hidden]),
    b1: uniform([hidden], -0.1),
    w2: weights([hidden, width]),
    b2: uniform([width], -0.1),
  });
  const params = { embedding: uniform([vocabulary, width]), positions: uniform([context, width]) };
  for (let index = 0; index < layers; index++) {
    for (const [name, value] of Object.entries(layer())) params[`${index}.${name}`] = value;
  }
  return { ...params, ...norm("final"), unembedding: weights([width, vocabulary]) };
}

/** One step of SGD on the mean cross-entropy. The constants are the initial parameters. */
export const transformerStep = (batch) => ({
  program: "transformerStep",
  size: `${batch}×${SIZES.context} tokens`,
  stateful: true,
  create() {
    const random = randomArrays();
    const draw = () => random.integers([batch, SIZES.context], SIZES.vocabulary);
    const batches = [0, 1].map(() => ({ tokens: draw(), targets: draw() }));
    // A batch's second loss shows what was learned from it, and so depends strongly on the gradients.
    return { ...SIZES, calls: [...batches, ...batches], constants: initialParams(random), learningRate: 0.1 };
  },
  reference: (data) => trainingLosses(data).map((loss) => [loss]),
});

/**
 * Fills the context with greedy tokens, starting from `first`, over a key-value cache; the time is that of one token.
 * Under `transformerToken` the host reads each token before it asks for the next, and under `transformerRun` it need not.
 */
export const sampling = (program) => ({
  program,
  size: `${SIZES.context} positions`,
  repeats: SIZES.context,
  create: () => ({
    ...SIZES,
    calls: [7, 42].map((token) => ({ first: { data: Int32Array.of(token), shape: [] } })),
    constants: initialParams(randomArrays()),
  }),
  reference: (data) => data.calls.map(({ first }) => greedyTokens(first.data[0], data)),
});
