import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { cast } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { checkKind, op, promoteOperands, toBool } from "../../primitives/pointwise.ts";
import { toWorkingDType } from "../../primitives/reduce.ts";
import { broadcast, checkedBroadcast, commonShape, mayMatch } from "../../primitives/views.ts";
import { jitWhenLarge } from "../../transforms/large-calls.ts";

/** What a loss compares, in one float dtype. */
export type LossOperands = { predictions: Tensor; targets: Tensor };

/**
 * Promotes predictions and targets. Throws if broadcasting would give more losses than either has elements, since
 * `[n, 1]` against `[n]` is nearly always a mistake.
 */
export function pairOf(caller: string, predicted: TensorLike, expected: TensorLike): LossOperands {
  const [predictions, targets] = promoteOperands(caller, [predicted, expected], "float");
  const shapes = [predictions.type.shape, targets.type.shape];
  const common = commonShape(caller, shapes);
  if (!shapes.some((shape) => mayMatch(shape, common))) {
    shapeMismatch(caller, "predictions and targets of which one broadcasts to the shape of the other", shapes);
  }
  return { predictions: checkKind(caller, predictions, ["float"]), targets };
}

/**
 * Defines a loss of a pair and optional further tensors. `body` gets the pair in at least 32 bits, and its result is
 * rounded once.
 */
export function defineLoss<More extends Record<string, Tensor | undefined>, Settings = null>(
  body: (operands: LossOperands & More, settings: Settings) => Tensor,
): (operands: LossOperands & More, settings: Settings) => Tensor {
  const run = jitWhenLarge((operands: LossOperands & More, settings: Settings) => {
    const { predictions, targets } = operands;
    const wide = { ...operands, predictions: toWorkingDType(predictions), targets: toWorkingDType(targets) };
    return cast(body(wide, settings), predictions.dtype);
  });
  return (operands, settings) => run(operands.predictions.size, operands, settings);
}

/** Returns the option `where`, in the shape of `x`. */
export const maskFor = (caller: string, where: TensorLike | null | undefined, x: Tensor): Tensor | undefined =>
  where === undefined || where === null
    ? undefined
    : checkedBroadcast(caller, "the option where", toBool(caller, where), x.type.shape);

/** Returns `x`, with 0 outside `mask`. */
export const masked = (x: Tensor, mask: Tensor | undefined): Tensor => (mask ? op("select", mask, x, 0) : x);

/** Broadcasts two batches of vectors to one shape. Unlike in `pairOf`, both may grow, which compares all pairs. */
export function broadcastPair(caller: string, predicted: TensorLike, expected: TensorLike): LossOperands {
  const both = promoteOperands(caller, [predicted, expected], "float");
  const shapes = both.map(({ type }) => type.shape);
  const shape = commonShape(caller, shapes);
  const [predictions, targets] = both.map((x) => broadcast(checkKind(caller, x, ["float"]), shape));
  return { predictions, targets };
}
