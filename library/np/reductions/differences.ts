import { maxDim, minDim, subDims } from "../../../compiler/ir/dim.ts";
import { workingDType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { omit } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkAxis, checkInteger, checkOptions } from "../../core/arguments.ts";
import { promote, resultType, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { checkBroadcast, op } from "../../primitives/pointwise.ts";
import { inWorkingDType, reduce } from "../../primitives/reduce.ts";
import { axisLast, broadcast, join, mayMatch, narrow } from "../../primitives/views.ts";

/** Returns `x` without its last entry along `axis`, and without its first. */
function neighbours(x: Tensor, axis: number): [earlier: Tensor, later: Tensor] {
  const length = x.type.shape[axis];
  const count = maxDim(subDims(length, 1), 0);
  return [narrow(x, axis, 0, count), narrow(x, axis, minDim(length, 1), count)];
}

function difference(x: Tensor, axis: number): Tensor {
  const [earlier, later] = neighbours(x, axis);
  return op(x.dtype === "bool" ? "ne" : "sub", later, earlier);
}

export interface DiffOptions {
  /** How many times to take differences. The default is 1. */
  readonly n?: number;
  /** The default is the last axis. */
  readonly axis?: number;
  /** Entries, or one scalar, to put before the tensor before differences are taken. */
  readonly prepend?: TensorLike;
  /** Entries, or one scalar, to put after the tensor before differences are taken. */
  readonly append?: TensorLike;
}

/**
 * Returns the differences of neighbouring entries along an axis: `x[i + 1] - x[i]`. For bools, returns whether they
 * differ.
 */
export function diff(x: TensorLike, options?: DiffOptions): Tensor {
  const caller = "np.diff";
  const { n = 1, axis = -1, prepend, append } = checkOptions(caller, options, ["n", "axis", "prepend", "append"]);
  if (checkInteger(caller, "option n", n) < 0)
    fail("invalid-option", `The option n of ${caller} cannot be negative, but got ${n}.`);
  const a = toTensor(caller, x);
  if (n === 0) return a;
  const along = checkAxis(caller, axis, a.ndim);
  const { shape } = a.type;
  const operands = [prepend, a, append].filter((part) => part !== undefined);
  const parts = promote(caller, operands).map((part) => {
    if (part.ndim === 0) return broadcast(part, shape.with(along, 1));
    if (part.ndim === a.ndim && mayMatch(omit(part.shape, [along]), omit(shape, [along]))) return part;
    return shapeMismatch(caller, `prepend and append to match the tensor but along axis ${along}`, [shape, part.shape]);
  });
  let result = join(parts, along);
  for (let i = 0; i < n && result.type.shape[along] !== 0; i++) result = difference(result, along);
  return result;
}

export interface Ediff1dOptions {
  /** Values to put before the differences. */
  readonly toBegin?: TensorLike;
  /** Values to put after the differences. */
  readonly toEnd?: TensorLike;
}

/** Returns the differences of neighbours in the flattened tensor. */
export function ediff1d(x: TensorLike, options?: Ediff1dOptions): Tensor {
  const caller = "np.ediff1d";
  const { toBegin, toEnd } = checkOptions(caller, options, ["toBegin", "toEnd"]);
  const steps = difference(toTensor(caller, x).ravel(), 0);
  const parts = [toBegin, steps, toEnd].flatMap((part) =>
    part === undefined ? [] : [toTensor(caller, part, steps.dtype).ravel()],
  );
  return join(parts, 0);
}

export interface TrapezoidOptions {
  /** Where the samples lie: one position for each entry of the axis, or for each element. */
  readonly x?: TensorLike;
  /** The distance between samples, when there is no `x`. The default is 1. */
  readonly dx?: TensorLike;
  /** The default is the last axis. */
  readonly axis?: number;
}

/** Returns the integral along an axis, by the trapezoidal rule. */
export function trapezoid(y: TensorLike, options?: TrapezoidOptions): Tensor {
  const caller = "np.trapezoid";
  const { x, dx = 1, axis = -1 } = checkOptions(caller, options, ["x", "dx", "axis"]);
  const dtype = resultType(caller, [y, x ?? dx], "float");
  const heights = toTensor(caller, y, dtype);
  const spacing = toTensor(caller, x ?? dx, workingDType(dtype));

  const samples = axisLast(caller, heights, axis);
  const widths =
    x === undefined
      ? spacing
      : difference(spacing.ndim === 1 ? spacing : axisLast(caller, spacing, axis), spacing.ndim - 1);
  return inWorkingDType(samples, (wide) => {
    const [left, right] = neighbours(wide, wide.ndim - 1);
    checkBroadcast(`${caller}, over the intervals of y and ${x === undefined ? "dx" : "x"},`, [left, widths]);
    const areas = left.add(right).mul(widths);
    return reduce("sum", areas, [areas.ndim - 1]).mul(0.5);
  });
}
