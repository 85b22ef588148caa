import { DTYPES, type DType } from "../../compiler/ir/dtype.ts";
import { sizeOf } from "../../compiler/ir/types.ts";
import { checkChoice, checkFlag, checkInteger, checkOptions } from "../core/arguments.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { castForStore, op } from "../primitives/pointwise.ts";
import { mayEqual, reshape } from "../primitives/views.ts";
import { reject, shapeText } from "./inputs.ts";

export interface DequantizeOptions {
  /** The default is "MIN_COMBINED". */
  readonly mode?: "MIN_COMBINED" | "MIN_FIRST" | "SCALED";
  /** Whether the lowest signed integer was left unused. It matters only in the mode "SCALED". */
  readonly narrowRange?: boolean;
  /** The axis that has a range for each entry. The default, -1, is not the last axis: it means one range for all. */
  readonly axis?: number;
  /** The default is "float32". */
  readonly dtype?: "float32" | "bfloat16";
}

const CALLER = "tf.Dequantize";
const QUANTIZED: readonly DType[] = ["int8", "uint8", "int16", "uint16", "int32"];

/** Returns one end of the ranges, shaped to broadcast against `x`. */
function readBound(name: string, bound: TensorLike, x: Tensor, axis: number): Tensor {
  const values = castForStore(CALLER, bound, "float32");
  const count = axis < 0 ? 1 : x.type.shape[axis];
  if (values.ndim > 1 || !mayEqual(sizeOf(values.type), count)) {
    const need = axis < 0 ? "one element" : `as many elements as input on the dequantization axis (${count})`;
    reject(CALLER, "shape-mismatch", `${name} must have ${need}, but its shape is ${shapeText(values.shape)}`);
  }
  return reshape(values, axis < 0 ? [] : x.type.shape.slice(axis).fill(1).with(0, count));
}

function roundHalfAway(x: Tensor): Tensor {
  const size = op("abs", x);
  const whole = op("floor", size);
  const rounded = op("select", op("ge", op("sub", size, whole), 0.5), op("add", whole, 1), whole);
  return op("select", op("lt", x, 0), op("neg", rounded), rounded);
}

/** Returns the floats that the integers of `input` stand for, given the range that they were quantized from. */
export function Dequantize(
  input: TensorLike,
  minRange: TensorLike,
  maxRange: TensorLike,
  options?: DequantizeOptions,
): Tensor {
  const settings = checkOptions(CALLER, options, ["mode", "narrowRange", "axis", "dtype"]);
  const { mode = "MIN_COMBINED", narrowRange = false, axis = -1, dtype = "float32" } = settings;
  checkChoice(CALLER, "mode", mode, ["MIN_COMBINED", "MIN_FIRST", "SCALED"]);
  checkChoice(CALLER, "dtype", dtype, ["float32", "bfloat16"]);
  checkFlag(CALLER, "narrowRange", narrowRange);
  const x = toTensor(CALLER, input);
  if (!QUANTIZED.includes(x.dtype))
    reject(CALLER, "dtype-mismatch", `input must be one of ${QUANTIZED.join(", ")}, but is ${x.dtype}`);
  if (checkInteger(CALLER, "axis", axis) < -1 || axis >= x.ndim)
    reject(CALLER, "invalid-axis", `axis must be -1, or from 0 to below the rank ${x.ndim}, but got ${axis}`);
  const min = readBound("min_range", minRange, x, axis);
  const max = readBound("max_range", maxRange, x, axis);
  const lowest = Number(DTYPES[x.dtype].lowest);
  const highest = Number(DTYPES[x.dtype].highest);
  const levels = cast(x, "float32");

  if (mode === "SCALED") {
    const upward = op("div", max, highest);
    const scale = lowest === 0 ? upward : op("max", op("div", min, lowest + Number(narrowRange)), upward);
    return cast(op("mul", levels, scale), dtype);
  }
  const step = op("div", op("sub", max, min), highest - lowest);
  if (mode === "MIN_COMBINED") return cast(op("add", op("mul", op("sub", levels, lowest), step), min), dtype);
  // The range is moved to a multiple of the step, so that 0 is one of its levels.
  const isPoint = op("eq", step, 0);
  const moved = op("mul", roundHalfAway(op("div", min, op("select", isPoint, 1, step))), step);
  const origin = op("sub", op("select", isPoint, min, moved), op("mul", step, lowest));
  return cast(op("add", origin, op("mul", levels, step)), dtype);
}
