import { range } from "../../../../compiler/ir/types.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { lax, nn, np } from "../../../../library/namespaces.ts";
import { narrow } from "../../../../library/primitives/views.ts";
import { add, matmul } from "../../../imported/broadcasting.ts";
import { lookUp } from "../../../imported/indices.ts";
import { requireInputs, requireRank } from "../../../imported/required-inputs.ts";
import { addBias, gemm, scaled, transposedIf } from "../math/products.ts";
import type { OnnxNode, OnnxOp, OnnxOps } from "../node.ts";
import { axisOf, WINDOW_ATTRIBUTES } from "../operands.ts";
import { convolve } from "../vision/convolutions.ts";
import { activationsOf } from "./gate-activations.ts";

// The ops into which ONNX Runtime's optimizers fuse several of the standard ones.

/** Applies the node's fused activation, if it has one. */
function activated(x: Tensor, parameters: readonly number[], node: OnnxNode): Tensor {
  const name = node.string("activation", "");
  if (name === "Clip") return x.clip(parameters[0], parameters[1]);
  return name ? activationsOf(node, [name], parameters.slice(0, 1), parameters.slice(1))[0](x) : x;
}

const fusedGemm: OnnxOp = (inputs, node) => {
  const given = ["activation_alpha", "activation_beta"].map((name) => (node.has(name) ? node.float(name) : undefined));
  return activated(gemm(inputs, node), given as number[], node);
};

const fusedMatMul: OnnxOp = (inputs, node) => {
  const [a, b] = ["A", "B"].map((name, i) => {
    const x = node.int(`transBatch${name}`, 0) ? np.moveaxis(inputs[i], 0, -2) : inputs[i];
    return transposedIf(x, node.int(`trans${name}`, 0));
  });
  return scaled(matmul(a, b), node.float("alpha", 1));
};

/** Divides `x` by its root mean square over the axes from `first` on. Returns the result and the inverse RMS. */
function rmsNormalize(x: Tensor, first: number, epsilon: number): [Tensor, Tensor] {
  const meanSquare = x.square().mean({ axis: range(first, x.ndim), keepdims: true });
  const factor = lax.rsqrt(meanSquare.add(epsilon));
  return [x.mul(factor), factor];
}

/** Layer normalization along the last axis. Returns the result, the mean and the inverse standard deviation. */
function normalized(x: Tensor, scale: Tensor, bias: Tensor | undefined, node: OnnxNode, centres = true) {
  const mean = centres ? x.mean({ axis: -1, keepdims: true }) : undefined;
  const [unit, factor] = rmsNormalize(mean ? x.sub(mean) : x, x.ndim - 1, node.float("epsilon", 1e-12));
  return [addBias(unit.mul(scale), bias), mean ?? np.zerosLike(factor), factor];
}

const embedLayerNormalization: OnnxOp = (inputs, node) => {
  const [ids, segmentIds, words, positions, segments, scale, bias, mask, positionIds] = inputs;
  requireRank("input_ids", ids, 2);
  requireRank("position_embedding", positions, 2);
  if (segmentIds) requireInputs(inputs, [4]);
  const rows = (table: Tensor, at: Tensor): Tensor => lookUp(node, table, at);
  const placed = add(
    rows(words, ids),
    positionIds ? rows(positions, positionIds) : narrow(positions, 0, 0, ids.shape[1]),
  );
  const sum = segmentIds ? placed.add(rows(segments, segmentIds)) : placed;
  const lengths = mask ? mask.equal(1).sum({ axis: 1 }) : np.zeros([ids.shape[0]], { dtype: "int32" });
  return [normalized(sum, scale, bias, node)[0], lengths, sum];
};

export const FUSED_LAYERS: OnnxOps = {
  SimplifiedLayerNormalization: {
    opsets: [1, 29],
    attributes: ["axis", "epsilon"],
    // Intermediate values always have at least the precision of float32.
    ignoredAttributes: ["stash_type"],
    requiredInputs: [0, 1],
    dtypesFrom: [1],
    run([x, scale], node) {
      const first = axisOf(node, x.ndim, -1);
      const [unit, factor] = rmsNormalize(x, first, node.float("epsilon", 1e-5));
      return [unit.mul(scale).astype(scale.dtype), factor];
    },
  },
  "com.microsoft.BiasGelu": {
    opsets: [1, 1],
    requiredInputs: [0, 1],
    run: ([x, bias]) => nn.gelu(x.add(bias), { approximate: false }),
  },
  "com.microsoft.EmbedLayerNormalization": {
    opsets: [1, 1],
    attributes: ["epsilon"],
    // A hint for type inference.
    ignoredAttributes: ["mask_index_type"],
    requiredInputs: [0, 2, 3, 5, 6],
    run: embedLayerNormalization,
  },
  "com.microsoft.FastGelu": { opsets: [1, 1], run: ([x, bias]) => nn.gelu(addBias(x, bias), { approximate: true }) },
  "com.microsoft.FusedConv": {
    opsets: [1, 1],
    attributes: [...WINDOW_ATTRIBUTES, "group", "activation", "activation_params"],
    requiredInputs: [0, 1],
    run: ([x, w, bias, residual], node) =>
      activated(addBias(convolve(node, x, w, bias), residual), node.floats("activation_params", []), node),
  },
  "com.microsoft.FusedGemm": {
    opsets: [1, 1],
    attributes: ["alpha", "beta", "transA", "transB", "activation", "activation_alpha", "activation_beta"],
    // This applies only to a fused Selu, which is not supported.
    ignoredAttributes: ["activation_gamma"],
    requiredInputs: [0, 1],
    run: fusedGemm,
  },
  "com.microsoft.FusedMatMul": {
    opsets: [1, 1],
    attributes: ["alpha", "transA", "transB", "transBatchA", "transBatchB"],
    requiredInputs: [0, 1],
    run: fusedMatMul,
  },
  "com.microsoft.Gelu": { opsets: [1, 1], run: ([x]) => nn.gelu(x, { approximate: false }) },
  "com.microsoft.QuickGelu": {
    opsets: [1, 1],
    attributes: ["alpha"],
    run: ([x], node) => x.mul(nn.sigmoid(scaled(x, node.float("alpha", 1.702)))),
  },
  "com.microsoft.SkipLayerNormalization": {
    opsets: [1, 1],
    attributes: ["epsilon"],
    requiredInputs: [0, 1, 2],
    dtypesFrom: [0, undefined, undefined, 0],
    run([x, skip, scale, shift, bias], node) {
      const sum = addBias(x.add(skip), bias);
      return [...normalized(sum, scale, shift, node), sum];
    },
  },
  "com.microsoft.SkipSimplifiedLayerNormalization": {
    opsets: [1, 1],
    attributes: ["epsilon"],
    requiredInputs: [0, 1, 2],
    dtypesFrom: [0, undefined, undefined, 0],
    run([x, skip, scale, bias], node) {
      const sum = addBias(x.add(skip), bias);
      return [...normalized(sum, scale, undefined, node, false), sum];
    },
  },
};
