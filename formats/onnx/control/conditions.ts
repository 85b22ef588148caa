import type { Dim } from "../../../compiler/ir/dim.ts";
import { currentTrace } from "../../../library/core/dispatch.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { sizesOf, tryKnown } from "../../imported/known.ts";
import { asTensor, type OnnxValue } from "../values.ts";

/** A condition or a count, which may come as a tensor of one element. */
export function scalarOf(value: OnnxValue, what: string): Tensor {
  const tensor = asTensor(value, what);
  return tensor.ndim === 0 ? tensor : tensor.reshape([]);
}

/** Whether every value can be looked at, as it can outside any trace, and under `grad` alone. */
export const valuesAreVisible = (): boolean => currentTrace()?.evaluates ?? true;

/** The value of a scalar, if it can be had now. */
export const valueNow = (scalar: Tensor): Dim | undefined =>
  (valuesAreVisible() ? sizesOf(scalar) : tryKnown(scalar))?.[0];
