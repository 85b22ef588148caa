import { addDims, ceilDivDims, type Dim, isDim, maxDim, mulDims, subDims } from "../../../compiler/ir/dim.ts";
import { type DType, isInexact } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { checkDim, checkDType, checkOptions, checkSize, isPlainObject } from "../../core/arguments.ts";
import { cast, toTensor } from "../../core/operands.ts";
import type { Tensor } from "../../core/tensor.ts";
import { op } from "../../primitives/pointwise.ts";
import { iota } from "../../primitives/views.ts";

export interface ArangeOptions {
  readonly stop?: Dim;
  /** The default is 1. */
  readonly step?: number;
  /** The default is int32 if the bounds and the step are whole, and otherwise float32. */
  readonly dtype?: DType;
}

/** What may follow the first bound of `arange`. */
export type ArangeArguments =
  | [options?: ArangeOptions]
  | [stop: Dim, options?: Omit<ArangeOptions, "stop">]
  | [stop: Dim, step: number, options?: Pick<ArangeOptions, "dtype">]
  | [stop: Dim, step: number, dtype: ArangeOptions["dtype"]];

function rangeLength(start: Dim, stop: Dim, step: number): Dim {
  if (step === 0) fail("invalid-argument", "The step of np.arange cannot be zero.");
  if (typeof start === "number" && typeof stop === "number") {
    return checkSize("np.arange", "length", Math.max(Math.ceil((stop - start) / step), 0));
  }
  if (![start, stop, step].every(isDim)) fail("unsupported", "np.arange needs whole numbers beside a symbolic size.");
  return ceilDivDims(maxDim(mulDims(subDims(stop, start), Math.sign(step)), 0), Math.abs(step));
}

/** Returns `start + step * counter`. */
function progression(counter: Tensor, start: Dim, step: number): Tensor {
  const scaled = step === 1 ? counter : op("mul", counter, step);
  return start === 0 ? scaled : op("add", scaled, start);
}

/**
 * Returns evenly spaced numbers up to, but not including, `stop`. With one bound, that is `stop` and the start is 0.
 */
export function arange(first: Dim, ...rest: ArangeArguments): Tensor {
  const caller = "np.arange";
  const hasOptions = isPlainObject(rest.at(-1));
  const bounds = (hasOptions ? rest.slice(0, -1) : rest) as [Dim?, number?, unknown?];
  const known = (["stop", "step", "dtype"] as const).slice(Math.min(bounds.length, 2));
  const options = checkOptions(caller, (hasOptions ? rest.at(-1) : bounds[2]) as ArangeOptions, known);
  const second = bounds[0] ?? options.stop;
  const checkBound = (value: Dim): Dim => (Number.isFinite(value) ? value : checkDim(caller, "bounds and step", value));
  const start = second === undefined ? 0 : checkBound(first);
  const stop = checkBound(second === undefined ? first : second);
  const step = checkBound(bounds[1] ?? options.step ?? 1);
  if (typeof step !== "number") fail("unsupported", `The step of ${caller} cannot be a symbolic size.`);
  const whole = [start, stop, step].every((value) => typeof value !== "number" || Number.isInteger(value));
  const dtype = checkDType(caller, options.dtype ?? (whole ? "int32" : "float32"));
  const length = rangeLength(start, stop, step);
  const counter = iota([length], 0);
  if (isInexact(dtype))
    return cast(progression(cast(counter, dtype === "float64" ? dtype : "float32"), start, step), dtype);
  if (dtype === "int64") return progression(cast(counter, dtype), start, step);
  // Check that the first two values and the last fit the dtype. Then all do, and wrapping int32 arithmetic computes
  // them exactly.
  for (const i of typeof length === "number" ? [0, 1, length - 1].filter((i) => i >= 0 && i < length) : []) {
    if (typeof start === "number") toTensor(caller, addDims(start, i * step), dtype);
  }
  return cast(progression(counter, typeof start === "number" ? start | 0 : start, step | 0), dtype);
}
