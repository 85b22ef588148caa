import type { Tensor } from "../../../../library/core/tensor.ts";
import { nn, np } from "../../../../library/namespaces.ts";
import type { OnnxNode } from "../node.ts";

export type Activation = (x: Tensor) => Tensor;

interface ActivationKind {
  /** The default of each parameter that it takes. */
  readonly alpha?: number;
  readonly beta?: number;
  readonly apply: (x: Tensor, alpha: number, beta: number) => Tensor;
}

const ACTIVATION_KINDS = new Map<string, ActivationKind>([
  ["affine", { alpha: 1, beta: 0, apply: (x, alpha, beta) => x.mul(alpha).add(beta) }],
  ["elu", { alpha: 1, apply: (x, alpha) => nn.elu(x, { alpha }) }],
  ["hardsigmoid", { alpha: 0.2, beta: 0.5, apply: (x, alpha, beta) => x.mul(alpha).add(beta).clip(0, 1) }],
  ["leakyrelu", { alpha: 0.01, apply: (x, negativeSlope) => nn.leakyRelu(x, { negativeSlope }) }],
  ["relu", { apply: (x) => nn.relu(x) }],
  ["scaledtanh", { alpha: 1, beta: 1, apply: (x, alpha, beta) => x.mul(beta).tanh().mul(alpha) }],
  ["sigmoid", { apply: (x) => nn.sigmoid(x) }],
  ["softplus", { apply: (x) => nn.softplus(x) }],
  ["softsign", { apply: (x) => nn.softSign(x) }],
  ["tanh", { apply: (x) => x.tanh() }],
  ["thresholdedrelu", { alpha: 1, apply: (x, alpha) => np.where(x.greater(alpha), x, 0) }],
]);

/** The activations called `names`. Each takes the next of `alphas` and of `betas` if it has such a parameter. */
export function activationsOf(
  node: OnnxNode,
  names: readonly string[],
  alphas: readonly number[],
  betas: readonly number[],
): Activation[] {
  const nextAlpha = alphas.values();
  const nextBeta = betas.values();
  return names.map((name) => {
    const kind = ACTIVATION_KINDS.get(name.toLowerCase()) ?? node.refuse(`The activation "${name}" is not known.`);
    const alpha = kind.alpha === undefined ? 0 : (nextAlpha.next().value ?? kind.alpha);
    const beta = kind.beta === undefined ? 0 : (nextBeta.next().value ?? kind.beta);
    return (x) => kind.apply(x, alpha, beta);
  });
}
