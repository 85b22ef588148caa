import { floorDivDims, mulDims, productOf } from "../../../../compiler/ir/dim.ts";
import { range } from "../../../../compiler/ir/types.ts";
import { cast } from "../../../../library/core/operands.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, nn, np } from "../../../../library/namespaces.ts";
import { meanKeepdims } from "../../../../library/primitives/reduce.ts";
import { mayEqual, mayMatch, reshape } from "../../../../library/primitives/views.ts";
import { broadcastInto } from "../../../imported/broadcasting.ts";
import { unitVectors } from "../../../imported/reductions.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axisOf, checkShapes } from "../operands.ts";
import { spatialShape, toChannelsFirst, toChannelsLast } from "../vision/spatial.ts";

const epsilonOf = (node: OnnxNode): number => node.float("epsilon", 1e-5);

/** `values`, one for each entry of axis 1 of `x`, in a shape that broadcasts against it. */
function alongChannels(node: OnnxNode, x: Tensor, values: Tensor): Tensor {
  checkShapes(node, mayMatch(values.shape, [x.shape[1]]), "parameters with an entry for each channel", x, values);
  return reshape(cast(values, x.dtype), [values.shape[0], ...x.shape.slice(2).map(() => 1)]);
}

function isTraining(node: OnnxNode): boolean {
  if (node.opset >= 14) return node.int("training_mode", 0) !== 0;
  return node.opset >= 7 ? range(1, 5).some((output) => node.hasOutput(output)) : node.int("is_test", 0) === 0;
}

/** In training mode it also returns the next running mean and variance, and the mean and variance of this batch. */
const batchNormalization: OnnxOp = ([input, ...given], node) => {
  // If `spatial` is 0, each spatial position has its own parameters.
  const channels = node.int("spatial", 1) === 0 ? input.type.shape.slice(1) : [input.shape[1] ?? 1];
  const isSpatial = channels.length === 1 && input.ndim > 2;
  const flat = () => reshape(input, [input.shape[0], productOf(channels)]);
  const x = isSpatial ? toChannelsLast(input) : flat();
  const [scale, bias, runningMean, runningVariance] = given.map((values) => {
    const fits = mayEqual(values.size, productOf(channels));
    checkShapes(node, fits, "parameters with an entry for each channel", input, values);
    return cast(values, x.dtype).ravel();
  });
  const axis = range(0, x.ndim - 1);
  const training = isTraining(node);
  const [mean, variance] = training ? [x.mean({ axis }), x.var({ axis })] : [runningMean, runningVariance];
  const gain = scale.div(variance.add(epsilonOf(node)).sqrt());
  const result = training ? x.sub(mean).mul(gain).add(bias) : x.mul(gain).add(bias.sub(mean.mul(gain)));
  const y = isSpatial ? toChannelsFirst(result) : reshape(result, input.type.shape);
  if (!training) return y;

  const momentum = node.float("momentum", 0.9);
  const next = (running: Tensor, now: Tensor): Tensor => running.mul(momentum).add(now.mul(1 - momentum));
  const statistics = [next(runningMean, mean), next(runningVariance, variance), mean, variance];
  return [y, ...statistics.map((values) => reshape(cast(values, given[2].dtype), given[2].type.shape))];
};

const instanceNormalization: OnnxOp = ([x, scale, bias], node) =>
  nn.layerNorm(x, {
    axis: range(2, 2 + spatialShape(node, x).length),
    epsilon: epsilonOf(node),
    scale: alongChannels(node, x, scale),
    bias: alongChannels(node, x, bias),
  });

const groupNormalization: OnnxOp = ([x, scale, bias], node) => {
  const groups = node.int("num_groups");
  const [batch, channels, ...space] = x.type.shape;
  const divides = x.ndim >= 2 && groups > 0 && mayEqual(channels, mulDims(floorDivDims(channels, groups), groups));
  checkShapes(node, divides, `channels that fall into ${groups} groups`, x);
  const grouped = reshape(x, [batch, groups, floorDivDims(channels, groups), ...space]);
  const standard = nn.layerNorm(grouped, { axis: range(2, grouped.ndim), epsilon: epsilonOf(node) });
  // Before opset 21 the parameters belong to the groups.
  const y = node.opset < 21 ? standard : reshape(standard, x.type.shape);
  return reshape(y.mul(alongChannels(node, y, scale)).add(alongChannels(node, y, bias)), x.type.shape);
};

const trailingAxes = (node: OnnxNode, x: Tensor): number[] => range(axisOf(node, x.ndim, -1), x.ndim);

const layerNormalization: OnnxOp = ([x, scale, bias], node) => {
  const axis = trailingAxes(node, x);
  const epsilon = epsilonOf(node);
  const y = nn.layerNorm(x, {
    axis,
    epsilon,
    scale: broadcastInto(scale, x.shape),
    bias: bias && broadcastInto(bias, x.shape),
  });
  if (!node.hasOutput(1) && !node.hasOutput(2)) return y;
  const mean = meanKeepdims(x, axis);
  const inverseDeviation = lax.rsqrt(meanKeepdims(x.sub(mean).square(), axis).add(epsilon));
  return [y, ...[mean, inverseDeviation].map((values) => cast(values, node.dtype("stash_type", "float32")))];
};

const rmsNormalization: OnnxOp = ([x, scale], node) => {
  const unit = x.mul(lax.rsqrt(meanKeepdims(x.square(), trailingAxes(node, x)).add(epsilonOf(node))));
  return cast(unit, scale.dtype).mul(broadcastInto(scale, x.shape));
};

const lpNormalization: OnnxOp = ([x], node) => {
  const p = node.int("p", 2);
  if (p !== 1 && p !== 2) return node.refuse(`Its p must be 1 or 2, but is ${p}.`);
  return unitVectors(x, axisOf(node, x.ndim, -1), p);
};

/** `across_channels` and `normalize_variance` belong to the experimental op that came before opset 9. */
const meanVarianceNormalization: OnnxOp = ([x], node) => {
  const axis = node.ints("axes", node.int("across_channels", 0) ? [0, 1, 2, 3] : [0, 2, 3]);
  const centred = x.sub(x.mean({ axis, keepdims: true }));
  return node.int("normalize_variance", 1) ? centred.div(x.std({ axis, keepdims: true }).add(1e-9)) : centred;
};

const localResponseNormalization: OnnxOp = ([input], node) => {
  const size = node.int("size");
  const others = [1, ...spatialShape(node, input).map(() => 1)];
  const x = toChannelsLast(input);
  const padding = [...others.map(() => [0, 0]), [Math.floor((size - 1) / 2), Math.ceil((size - 1) / 2)]];
  const sums = lax.reduceWindow(x.square(), 0, np.add, [...others, size], { padding });
  const level = sums.mul(node.float("alpha", 1e-4) / size).add(node.float("bias", 1));
  return toChannelsFirst(x.mul(level.pow(-node.float("beta", 0.75))));
};

export const NORMALIZATION: OnnxOps = {
  BatchNormalization: {
    opsets: [1, 29],
    attributes: [
      "epsilon",
      { name: "is_test", before: 7 },
      "momentum",
      "spatial",
      { name: "training_mode", since: 14 },
    ],
    requiredInputs: [0, 1, 2, 3, 4],
    dtypesFrom: [0, 3, 3, 3, 3],
    run: batchNormalization,
  },
  GroupNormalization: {
    opsets: [18, 29],
    attributes: ["epsilon", "num_groups"],
    // Intermediate values always have at least the precision of float32.
    ignoredAttributes: ["stash_type"],
    requiredInputs: [0, 1, 2],
    run: groupNormalization,
  },
  InstanceNormalization: {
    opsets: [1, 29],
    attributes: ["epsilon"],
    requiredInputs: [0, 1, 2],
    run: instanceNormalization,
  },
  LayerNormalization: {
    // Standard since opset 17, but ONNX Runtime has it in every opset.
    opsets: [1, 29],
    attributes: ["axis", "epsilon", "stash_type"],
    requiredInputs: [0, 1],
    dtypesFrom: [0],
    run: layerNormalization,
  },
  LpNormalization: { opsets: [1, 29], attributes: ["axis", "p"], run: lpNormalization },
  LRN: { opsets: [1, 29], attributes: ["alpha", "beta", "bias", "size"], run: localResponseNormalization },
  MeanVarianceNormalization: {
    // Standard since opset 9, but ONNX Runtime has it in every opset.
    opsets: [1, 28],
    attributes: ["across_channels", "axes", "normalize_variance"],
    run: meanVarianceNormalization,
  },
  RMSNormalization: {
    opsets: [23, 29],
    attributes: ["axis", "epsilon"],
    // Intermediate values always have at least the precision of float32.
    ignoredAttributes: ["stash_type"],
    requiredInputs: [0, 1],
    dtypesFrom: [1],
    run: rmsNormalization,
  },
};
