import { addDims, type Dim, floorDivDims, subDims } from "../../../compiler/ir/dim.ts";
import type { DType } from "../../../compiler/ir/dtype.ts";
import { axesOf } from "../../../compiler/ir/types.ts";
import { checkAxis, checkDType, checkOptions, checkSize } from "../../core/arguments.ts";
import { apply } from "../../core/dispatch.ts";
import { cast, resultType, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { checkKind, op, toScalar } from "../../primitives/pointwise.ts";
import { iota, narrow } from "../../primitives/views.ts";

export interface ShiftOptions {
  /** The axes to shift. The default is all of them. */
  readonly axes?: number | readonly number[] | null;
}

export interface FrequencyOptions {
  /** The time from one sample to the next. The default is 1. */
  readonly d?: TensorLike;
  readonly dtype?: DType | null;
}

/** Returns how many of `n` bins have a frequency that is not negative. */
const upperHalf = (n: Dim): Dim => subDims(n, floorDivDims(n, 2));

/** Returns `x` with the first `leading(size)` entries of each axis moved to its end. */
function rotated(
  caller: string,
  x: TensorLike,
  options: ShiftOptions | undefined,
  leading: (size: Dim) => Dim,
): Tensor {
  const { axes } = checkOptions(caller, options, ["axes"]);
  let result = toTensor(caller, x);
  const { shape } = result.type;
  for (const given of [axes ?? axesOf(shape)].flat()) {
    const axis = checkAxis(caller, given, shape.length);
    const count = leading(shape[axis]);
    const halves = [narrow(result, axis, count, subDims(shape[axis], count)), narrow(result, axis, 0, count)];
    result = apply("concatenate", halves, { axis });
  }
  return result;
}

/** Moves the bin of frequency 0 to the middle of each axis. */
export const fftshift = (x: TensorLike, options?: ShiftOptions): Tensor =>
  rotated("np.fft.fftshift", x, options, upperHalf);

/** Undoes `fftshift`. */
export const ifftshift = (x: TensorLike, options?: ShiftOptions): Tensor =>
  rotated("np.fft.ifftshift", x, options, (size) => floorDivDims(size, 2));

function frequencies(
  caller: string,
  n: Dim,
  options: FrequencyOptions | undefined,
  cycles: (n: Dim) => Tensor,
): Tensor {
  const { d = 1, dtype } = checkOptions(caller, options, ["d", "dtype"]);
  const length = checkSize(caller, "n", n);
  const requested = dtype == null ? undefined : checkDType(caller, dtype);
  const computed = requested === "float64" || resultType(caller, [d], "float") === "float64" ? "float64" : "float32";
  const result = op("div", cast(cycles(length), computed), op("mul", toScalar(caller, "d", d, computed), length));
  return checkKind(caller, cast(result, requested ?? computed), ["float"]);
}

/** Returns the frequency of each bin of an `fft` of `n` samples, in cycles per unit of `d`. */
export const fftfreq = (n: Dim, options?: FrequencyOptions): Tensor =>
  frequencies("np.fft.fftfreq", n, options, (length) => {
    const bin = iota([length], 0);
    return op("select", op("lt", bin, upperHalf(length)), bin, op("sub", bin, length));
  });

/** Returns the frequency of each bin of an `rfft` of `n` samples, in cycles per unit of `d`. */
export const rfftfreq = (n: Dim, options?: FrequencyOptions): Tensor =>
  frequencies("np.fft.rfftfreq", n, options, (length) => iota([addDims(floorDivDims(length, 2), 1)], 0));
