import type { Dim } from "../../compiler/ir/dim.ts";
import { DTYPES } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import type { AttentionSettings } from "../../compiler/ops/primitives/attention/form.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkInteger, checkList } from "../core/arguments.ts";
import { toIndex, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { checkBroadcastable, mayMatch, reshape } from "../primitives/views.ts";

// Checks the options of `dotProductAttention` that mask keys, and converts them to the form that the op `attention`
// takes.

export function checkMask(caller: string, mask: TensorLike, scores: Shape): Tensor {
  const visible = checkBroadcastable(caller, "a mask", toTensor(caller, mask), scores);
  if (visible.dtype !== "bool") fail("dtype-mismatch", `The mask of ${caller} must be bool, but got ${visible.dtype}.`);
  return visible;
}

export function checkSequenceLengths(caller: string, option: string, lengths: TensorLike, batch: Dim): Tensor {
  const ends = toIndex(`The option ${option} of ${caller}`, lengths);
  if (!mayMatch(ends.type.shape, [batch])) shapeMismatch(caller, `${option} of [${batch}]`, [ends.type.shape]);
  return reshape(ends, [batch, 1, 1, 1]);
}

export function checkWindow(caller: string, window: unknown, isCausal: boolean): AttentionSettings {
  if (window === undefined) return isCausal ? { window_right: 0 } : {};
  const { highest } = DTYPES.int32;
  const sides = Array.isArray(window) ? checkList(caller, "localWindowSize", window, 2) : [window, window];
  const [left, right] = sides.map((side) =>
    Math.max(-highest, Math.min(checkInteger(caller, "localWindowSize", side), highest)),
  );
  return { window_left: left, window_right: isCausal ? Math.min(right, 0) : right };
}
