import type { Attributes } from "../../compiler/ir/attributes.ts";
import { workingDType } from "../../compiler/ir/dtype.ts";
import { checkChoice, checkOptions } from "../core/arguments.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { computeMean } from "../np/reductions/implementations.ts";
import { type CompositeName, composite } from "../primitives/composite.ts";
import { op, toFloat, toScalar } from "../primitives/pointwise.ts";
import { type Axis, inWorkingDType, meanKeepdims, reducedAxes } from "../primitives/reduce.ts";
import { checkBroadcastable } from "../primitives/views.ts";

interface NormalizeOptions {
  /** The default is the last axis. */
  readonly axis?: Axis;
  /** Added to the variance. The default is 1e-5. */
  readonly epsilon?: TensorLike;
}

export interface StandardizeOptions extends NormalizeOptions {
  /** The mean to subtract, in place of that of the tensor. */
  readonly mean?: TensorLike;
  /** The variance to scale by, in place of that of the tensor. */
  readonly variance?: TensorLike;
  /** A bool tensor that selects the elements to include in the mean and the variance. */
  readonly where?: TensorLike;
  /**
   * How to compute the variance around a given `mean`: "fast", the default, is `mean(x²) - mean²`, and "stable" is
   * `mean((x - mean)²)`.
   */
  readonly algorithm?: "fast" | "stable";
}

export interface LayerNormOptions extends NormalizeOptions {
  /** Multiplies the standardized values. It broadcasts against them. */
  readonly scale?: TensorLike;
  /** Added after scaling. It broadcasts against the standardized values. */
  readonly bias?: TensorLike;
}

function normalize(caller: string, name: CompositeName, x: TensorLike, options: LayerNormOptions): Tensor {
  const { axis = -1, epsilon = 1e-5, scale, bias } = options;
  const given = toFloat(caller, x);
  const a = cast(given, workingDType(given.dtype));
  const axes = reducedAxes(caller, axis, a);
  const offset = toScalar(caller, "epsilon", epsilon, a.dtype);
  const steps: { kind: "mul" | "add"; operand: Tensor }[] = [];
  const addStep = (kind: "mul" | "add", what: string, value: TensorLike): void => {
    steps.push({ kind, operand: checkBroadcastable(caller, what, toTensor(caller, value, a.dtype), a.type.shape) });
  };
  if (scale !== undefined) addStep("mul", "a scale", scale);
  if (bias !== undefined) addStep("add", "a bias", bias);
  const attributes: Attributes = typeof epsilon === "number" ? { axes, epsilon } : { axes };
  const result = composite(name, [a, ...steps.map(({ operand }) => operand)], attributes, (input, ...operands) => {
    // Use two passes: `mean(x²) - mean²` would lose a small variance around a large mean.
    const centred = input.sub(meanKeepdims(input, axes));
    const standard = centred.mul(op("rsqrt", meanKeepdims(centred.square(), axes).add(offset)));
    return steps.reduce((value, { kind }, i) => op(kind, value, operands[i]), standard);
  });
  return cast(result, given.dtype);
}

/** Returns `x` shifted and scaled to mean 0 and variance 1 along an axis. */
export function standardize(x: TensorLike, options?: StandardizeOptions): Tensor {
  const caller = "nn.standardize";
  const settings = checkOptions(caller, options, ["axis", "epsilon", "mean", "variance", "where", "algorithm"]);
  const { axis = -1, epsilon = 1e-5, mean, variance, where, algorithm = "fast" } = settings;
  const isFast = checkChoice(caller, "algorithm", algorithm, ["fast", "stable"]) === "fast";
  if ((mean ?? variance ?? where) === undefined) return normalize(caller, "standardize", x, settings);
  return inWorkingDType(toFloat(caller, x), (a) => {
    const meanOf = (values: Tensor): Tensor => computeMean(caller, values, { axis, where, keepdims: true });
    const known = (what: string, value: TensorLike): Tensor =>
      checkBroadcastable(caller, `the option ${what}`, toTensor(caller, value, a.dtype), a.type.shape);
    const centre = mean === undefined ? meanOf(a) : known("mean", mean);
    const centred = a.sub(centre);
    const measured = (): Tensor =>
      isFast && mean !== undefined ? op("max", meanOf(a.square()).sub(centre.square()), 0) : meanOf(centred.square());
    const spread = variance === undefined ? measured() : known("variance", variance);
    return centred.mul(op("rsqrt", spread.add(toScalar(caller, "epsilon", epsilon, a.dtype))));
  });
}

/** Returns `standardize(x) * scale + bias`. */
export const layerNorm = (x: TensorLike, options?: LayerNormOptions): Tensor =>
  normalize(
    "nn.layerNorm",
    "layer_norm",
    x,
    checkOptions("nn.layerNorm", options, ["axis", "epsilon", "scale", "bias"]),
  );
