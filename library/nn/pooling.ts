import { productOf } from "../../compiler/ir/dim.ts";
import { workingDType } from "../../compiler/ir/dtype.ts";
import { range } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkFlag, checkOptions, checkPositives } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { resolvePadding, type WindowPadding } from "../lax/window-padding.ts";
import { composite } from "../primitives/composite.ts";
import { filled, op, toFloat } from "../primitives/pointwise.ts";
import { identityOf, reduce } from "../primitives/reduce.ts";
import { pad } from "../primitives/views.ts";

export interface PoolOptions {
  /** The step between windows along each spatial axis. The default is 1. */
  readonly strides?: readonly number[];
  /** The default is "VALID". */
  readonly padding?: WindowPadding;
}

export interface AvgPoolOptions extends PoolOptions {
  /** Whether padding counts as zeros in each mean. The default is true. */
  readonly countIncludePad?: boolean;
}

/**
 * Returns the windows of `x`, padded with `fill`. The first half of the axes index the window, and the rest the
 * position in it.
 */
function windowsOf(
  caller: string,
  x: Tensor,
  fill: number,
  windowShape: readonly number[],
  options: PoolOptions,
): Tensor {
  const window = checkPositives(caller, "window shape", windowShape);
  const strides = checkPositives(caller, "strides", options.strides ?? window.map(() => 1), window.length);
  const batchRank = x.ndim - window.length - 1;
  if (batchRank < 0) shapeMismatch(caller, `${window.length} spatial axes and then the channels`, [x.shape]);
  const widths = resolvePadding(caller, options.padding ?? "VALID", x.type.shape.slice(batchRank, -1), window, strides);
  const everyAxis = <T>(spatial: readonly T[], other: T): T[] => [...Array(batchRank).fill(other), ...spatial, other];
  const padding = everyAxis(widths, [0, 0]);
  const low = padding.map(([before]) => before);
  const high = padding.map(([, after]) => after);
  const padded = pad(caller, x, filled([], fill, x.dtype), { low, high, interior: low.map(() => 0) });
  return apply("windows", [padded], {
    window: everyAxis(window, 1),
    strides: everyAxis(strides, 1),
    dilation: low.map(() => 1),
  });
}

const tapAxes = ({ ndim }: Tensor): number[] => range(ndim / 2, ndim);

/**
 * Returns the maximum of each window of `[...batch, ...space, channels]`. At a tie, the first element gets the
 * derivative.
 */
export function maxPool(x: TensorLike, windowShape: readonly number[], options?: PoolOptions): Tensor {
  const settings = checkOptions("nn.maxPool", options, ["strides", "padding"]);
  const a = toTensor("nn.maxPool", x);
  const windows = windowsOf("nn.maxPool", a, identityOf("max", a.dtype), windowShape, settings);
  return composite("window_max", [windows], {}, (taps) => reduce("max", taps, tapAxes(taps)));
}

/** Returns the mean of each window of `[...batch, ...space, channels]`. */
export function avgPool(x: TensorLike, windowShape: readonly number[], options?: AvgPoolOptions): Tensor {
  const caller = "nn.avgPool";
  const { countIncludePad = true, ...settings } = checkOptions(caller, options, [
    "strides",
    "padding",
    "countIncludePad",
  ]);
  const given = toFloat(caller, x);
  const a = cast(given, workingDType(given.dtype));
  const sums = (values: Tensor): Tensor => {
    const windows = windowsOf(caller, values, 0, windowShape, settings);
    return reduce("sum", windows, tapAxes(windows));
  };
  const totals = sums(a);
  if (checkFlag(caller, "countIncludePad", countIncludePad))
    return cast(op("div", totals, productOf(windowShape)), given.dtype);
  const space = a.type.shape.slice(a.ndim - windowShape.length - 1, -1);
  return cast(op("div", totals, sums(filled([...space, 1], 1, a.dtype))), given.dtype);
}
