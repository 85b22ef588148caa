import { type DType, isFloat } from "../../../../compiler/ir/dtype.ts";
import type { Shape } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { random } from "../../../../library/namespaces.ts";
import { requireRank } from "../../../imported/required-inputs.ts";
import type { OnnxNode } from "../node.ts";
import type { RandomOpRecord } from "../record.ts";

type Distribution = (key: Tensor, node: OnnxNode, shape: Shape, dtype: DType) => Tensor;

const normal: Distribution = (key, node, shape, dtype) =>
  random.normal(key, { shape, dtype }).mul(node.float("scale", 1)).add(node.float("mean", 0));

const uniform: Distribution = (key, node, shape, dtype) =>
  random.uniform(key, { shape, dtype, minval: node.float("low", 0), maxval: node.float("high", 1) });

/** Floats of 16 bits are drawn as float32. */
const drawnAs = (dtype: DType): DType => (dtype === "float64" ? dtype : "float32");

function sample(distribution: Distribution, key: Tensor, node: OnnxNode, shape: Shape, fallback: DType): Tensor {
  const dtype = node.dtype("dtype", fallback);
  if (!isFloat(dtype)) node.refuse(`It draws floats, and cannot give ${dtype}.`);
  return distribution(key, node, shape, drawnAs(dtype)).astype(dtype);
}

const ofShape = (distribution: Distribution, parameters: readonly string[]): RandomOpRecord => ({
  opsets: [1, 29],
  attributes: ["dtype", "seed", "shape", ...parameters],
  requiredInputs: [],
  draw: (key, _, node) => sample(distribution, key, node, node.ints("shape"), "float32"),
});

const likeInput = (distribution: Distribution, parameters: readonly string[]): RandomOpRecord => ({
  opsets: [1, 29],
  attributes: ["dtype", "seed", ...parameters],
  unwidenedInputs: [0],
  dtypesFrom: [],
  draw: (key, [x], node) => sample(distribution, key, node, x.shape, x.dtype),
});

export const RANDOM: Readonly<Record<string, RandomOpRecord>> = {
  Bernoulli: {
    opsets: [15, 29],
    attributes: ["dtype", "seed"],
    unwidenedInputs: [0],
    dtypesFrom: [],
    draw: (key, [p], node) =>
      random.bernoulli(key, { p: p.astype(drawnAs(p.dtype)) }).astype(node.dtype("dtype", p.dtype)),
  },
  Multinomial: {
    opsets: [7, 29],
    attributes: ["dtype", "sample_size", "seed"],
    draw(key, [logits], node) {
      const [batch] = requireRank("input", logits, 2, 2).shape;
      const classes = random.categorical(key, logits, { shape: [node.int("sample_size", 1), batch] });
      return classes.T.astype(node.dtype("dtype", "int32"));
    },
  },
  RandomNormal: ofShape(normal, ["mean", "scale"]),
  RandomNormalLike: likeInput(normal, ["mean", "scale"]),
  RandomUniform: ofShape(uniform, ["high", "low"]),
  RandomUniformLike: likeInput(uniform, ["high", "low"]),
};
