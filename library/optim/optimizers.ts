import { checkFlag, checkOptions } from "../core/arguments.ts";
import { chain, identity } from "./combining.ts";
import {
  ADAM_OPTIONS,
  type AdamOptions,
  RMS_OPTIONS,
  type RmsOptions,
  scaleByAdam,
  scaleByRms,
  scaleByStddev,
  trace,
} from "./moments.ts";
import { checkScalar, type Scalar, type Schedule } from "./scalars.ts";
import { addDecayedWeights, scaleByLearningRate, type WeightDecayOptions } from "./scaling.ts";
import type { GradientTransformation } from "./transformation.ts";

export interface SgdOptions {
  /** The decay of the momentum. By default there is none. */
  readonly momentum?: Scalar | null;
  readonly nesterov?: boolean;
}

export interface AdamwOptions extends AdamOptions, WeightDecayOptions {}

export interface RmspropOptions extends RmsOptions, SgdOptions {
  /** Whether to divide by the standard deviation instead of the root mean square. */
  readonly centered?: boolean;
}

function momentumOf(caller: string, { momentum = null, nesterov = false }: SgdOptions): GradientTransformation {
  checkFlag(caller, "nesterov", nesterov);
  return momentum === null ? identity() : trace(checkScalar(caller, "momentum", momentum), { nesterov });
}

/** Gradient descent, with momentum if it is asked for. */
export function sgd(learningRate: Scalar | Schedule, options?: SgdOptions): GradientTransformation {
  const settings = checkOptions("optim.sgd", options, ["momentum", "nesterov"]);
  return chain(momentumOf("optim.sgd", settings), scaleByLearningRate(learningRate));
}

/** Adam (Kingma and Ba). */
export function adam(learningRate: Scalar | Schedule, options?: AdamOptions): GradientTransformation {
  return chain(scaleByAdam(checkOptions("optim.adam", options, ADAM_OPTIONS)), scaleByLearningRate(learningRate));
}

/** Adam with weight decay, 1e-4 by default, which is multiplied by the learning rate. Its `update` needs the parameters. */
export function adamw(learningRate: Scalar | Schedule, options?: AdamwOptions): GradientTransformation {
  const {
    weightDecay = 1e-4,
    mask,
    ...rest
  } = checkOptions("optim.adamw", options, [...ADAM_OPTIONS, "weightDecay", "mask"]);
  return chain(scaleByAdam(rest), addDecayedWeights({ weightDecay, mask }), scaleByLearningRate(learningRate));
}

/** RMSProp: each step is divided by the root of a moving mean of the squared gradients. */
export function rmsprop(learningRate: Scalar | Schedule, options?: RmspropOptions): GradientTransformation {
  const caller = "optim.rmsprop";
  const {
    centered = false,
    momentum,
    nesterov,
    ...rest
  } = checkOptions(caller, options, [...RMS_OPTIONS, "centered", "momentum", "nesterov"]);
  const normalize = checkFlag(caller, "centered", centered) ? scaleByStddev : scaleByRms;
  return chain(normalize(rest), scaleByLearningRate(learningRate), momentumOf(caller, { momentum, nesterov }));
}
