import { maxDim, productOf, subDims } from "../../../compiler/ir/dim.ts";
import { range } from "../../../compiler/ir/types.ts";
import { lax, np } from "../../../library/namespaces.ts";
import { toChannelsLast, toDataFormat } from "./layout.ts";
import type { TfOp, TfOps } from "./node.ts";

/** Returns the result, the next running mean and variance, and the mean and variance that were used. */
const batchNorm: TfOp = ([input, scale, offset, runningMean, runningVariance], node) => {
  const x = toChannelsLast(node, input);
  const axis = range(0, x.ndim - 1);
  const training = node.bool("is_training", true);
  const [mean, variance] = training ? [x.mean({ axis }), x.var({ axis })] : [runningMean, runningVariance];
  const gain = scale.mul(lax.rsqrt(variance.add(node.float("epsilon", 1e-4))));
  const y = toDataFormat(node, x.sub(mean).mul(gain).add(offset));
  if (!training) return [y, mean, variance, mean, variance];

  const count = productOf(x.shape.slice(0, -1));
  const unbiased = variance.mul(count).div(maxDim(subDims(count, 1), 1));
  const rate = node.float("exponential_avg_factor", 1);
  if (rate === 1) return [y, mean, unbiased, mean, variance];
  const next = [runningMean.mul(1 - rate).add(mean.mul(rate)), runningVariance.mul(1 - rate).add(unbiased.mul(rate))];
  return [y, ...next, mean, variance];
};

const localResponseNorm: TfOp = ([x], node) => {
  const radius = node.int("depth_radius", 5);
  const padding = [
    [0, 0],
    [0, 0],
    [0, 0],
    [radius, radius],
  ];
  const sums = lax.reduceWindow(x.square(), 0, np.add, [1, 1, 1, 2 * radius + 1], { padding });
  return x.mul(sums.mul(node.float("alpha", 1)).add(node.float("bias", 1)).pow(-node.float("beta", 0.5)));
};

export const NORMALIZATION: TfOps = {
  BiasAdd: ([x, bias], node) => toDataFormat(node, toChannelsLast(node, x).add(bias)),
  BiasAddV1: ([x, bias]) => x.add(bias),
  FusedBatchNorm: batchNorm,
  FusedBatchNormV2: batchNorm,
  FusedBatchNormV3: (inputs, node) => [batchNorm(inputs, node), np.zeros([])].flat(),
  LRN: localResponseNorm,
};
