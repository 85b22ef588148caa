import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkOptions } from "../core/arguments.ts";
import { promote, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { channelsLast } from "../lax/products/conv-layouts.ts";
import { convolve } from "../lax/products/convolution.ts";
import type { WindowPadding } from "../lax/window-padding.ts";
import { checkBroadcastable, reshape } from "../primitives/views.ts";

export interface ConvOptions {
  /** The step between windows, for all spatial axes or for each. The default is 1. */
  readonly strides?: number | readonly number[];
  /** The default is "SAME". */
  readonly padding?: WindowPadding;
  /** The dilation of the kernel: how far apart its taps are spread. */
  readonly kernelDilation?: number | readonly number[];
  /** The number of groups that the channels are split into, each with its own kernels. The default is 1. */
  readonly featureGroupCount?: number;
  /** Added to each feature. */
  readonly bias?: TensorLike;
}

/**
 * A convolution layer. `x` is `[batch, ...space, channels]` or a single example, and `kernel` is
 * `[...window, channels, features]`.
 */
export function conv(x: TensorLike, kernel: TensorLike, options?: ConvOptions): Tensor {
  const caller = "nn.conv";
  const settings = checkOptions(caller, options, ["strides", "padding", "kernelDilation", "featureGroupCount", "bias"]);
  const { strides = 1, padding = "SAME", kernelDilation = 1, featureGroupCount, bias } = settings;
  const [a, w] = promote(caller, [x, kernel], "float");
  const isBatch = a.ndim === w.ndim;
  if (w.ndim < 3 || (!isBatch && a.ndim !== w.ndim - 1)) {
    shapeMismatch(caller, "[batch, ...space, channels] and a kernel of [...window, channels, features]", [
      a.shape,
      w.shape,
    ]);
  }
  const perAxis = (value: number | readonly number[]) => (Array.isArray(value) ? value : Array(w.ndim - 2).fill(value));
  const batch = convolve(caller, isBatch ? a : reshape(a, [1, ...a.shape]), w, perAxis(strides), padding, {
    rhsDilation: perAxis(kernelDilation),
    dimensionNumbers: channelsLast(w.ndim),
    featureGroupCount,
  });
  const y = isBatch ? batch : reshape(batch, batch.shape.slice(1));
  return bias === undefined ? y : y.add(checkBroadcastable(caller, "a bias", toTensor(caller, bias, y.dtype), y.shape));
}
