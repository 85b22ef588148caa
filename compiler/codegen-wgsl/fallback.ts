import { addDims, type Dim, maxDim, minDim, mulDims, subDims } from "../ir/dim.ts";
import type { Threshold } from "../kernels/scheduling.ts";
import type { DispatchPlan } from "./family.ts";

const onlyIf = (flag: Dim, plan: DispatchPlan): DispatchPlan => ({ ...plan, groups: mulDims(plan.groups, flag) });

/**
 * `usual` for calls that reach a threshold, and `small` for those below it, such as one token. The dispatches that a call
 * does not want have no workgroups, so the runtime does not encode them.
 */
export function withFallback(usual: DispatchPlan[], small: DispatchPlan[], { size, least }: Threshold): DispatchPlan[] {
  const isPositive = (count: Dim): Dim => minDim(maxDim(count, 0), 1);
  const reaches = isPositive(addDims(size, 1 - least));
  const isBelow = isPositive(subDims(least, size));
  return [
    ...usual.map((plan) => onlyIf(reaches, plan)),
    ...small.map((plan) => ({ ...onlyIf(isBelow, plan), description: `if ${size} < ${least}, ${plan.description}` })),
  ];
}
