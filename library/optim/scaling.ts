import { fail } from "../../compiler/ir/location.ts";
import { checkFlag, checkFunction, checkOptions } from "../core/arguments.ts";
import { toWorkingDType } from "../primitives/reduce.ts";
import { checkScalar, difference, type Scalar, type Schedule } from "./scalars.ts";
import { type GradientTransformation, leafwise, stateless } from "./transformation.ts";

/** Multiplies the updates by `stepSize`. */
export function scale(stepSize: Scalar): GradientTransformation {
  checkScalar("optim.scale", "stepSize", stepSize);
  return stateless("optim.scale", ({ tensors }) => tensors.map((x) => x.mul(stepSize)));
}

/** Multiplies the updates by what `stepSizeFn` returns for the number of earlier steps. Its state is `{ count }`. */
export function scaleBySchedule(stepSizeFn: Schedule): GradientTransformation {
  const caller = "optim.scaleBySchedule";
  checkFunction(caller, stepSizeFn);
  return leafwise(caller, { slots: {}, counts: true }, (count) => {
    const stepSize = checkScalar("a schedule", "result", stepSizeFn(count));
    return (update) => [update.mul(stepSize), {}];
  });
}

/** Multiplies the updates by `-learningRate`, so that adding them descends. */
export function scaleByLearningRate(
  learningRate: Scalar | Schedule,
  options?: { readonly flipSign?: boolean },
): GradientTransformation {
  const caller = "optim.scaleByLearningRate";
  const { flipSign = true } = checkOptions(caller, options, ["flipSign"]);
  checkFlag(caller, "flipSign", flipSign);
  const signed = (rate: Scalar): Scalar => (flipSign ? difference(0, rate) : rate);
  if (typeof learningRate === "function") {
    return scaleBySchedule((count) => signed(checkScalar("a schedule", "result", learningRate(count))));
  }
  return scale(signed(checkScalar("an optimizer", "learning rate", learningRate)));
}

export interface WeightDecayOptions {
  readonly weightDecay?: Scalar;
  /** Which parameters decay: a tree of booleans like the parameters, or a function from them to such a tree. */
  // biome-ignore lint/suspicious/noExplicitAny: the function takes the caller's own type of parameters
  readonly mask?: ((params: any) => unknown) | object | null;
}

/** Adds `weightDecay * params` to the updates. */
export function addDecayedWeights(options?: WeightDecayOptions): GradientTransformation {
  const caller = "optim.addDecayedWeights";
  const { weightDecay = 0, mask } = checkOptions(caller, options, ["weightDecay", "mask"]);
  checkScalar(caller, "weightDecay", weightDecay);
  return stateless(caller, (updates, params) => {
    if (params === undefined) {
      fail("invalid-argument", "Weight decay needs the parameters. Call update(gradients, state, params).");
    }
    const weights = updates.match("the parameters", params).map(toWorkingDType);
    const flags = mask && updates.entriesOf("the mask", typeof mask === "function" ? mask(params) : mask);
    return updates.tensors.map((x, i) =>
      !flags || checkFlag(caller, "mask", flags[i]) ? x.add(weights[i].mul(weightDecay)) : x,
    );
  });
}
