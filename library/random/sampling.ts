import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import { checkDType, checkShape } from "../core/arguments.ts";
import { bitcast } from "../core/bits.ts";
import { op } from "../core/pointwise.ts";
import type { Tensor } from "../core/tensor.ts";
import { checkBroadcastable, commonShape } from "../core/views.ts";
import { randomWords } from "./threefry.ts";

// What the samplers share.

const ONE_BITS = 0x3f800000;
const SMALLEST_NORMAL = 2 ** -126;

export function checkSampleType(caller: string, dtype: unknown, choices: readonly DType[]): DType {
  if (choices.includes(checkDType(caller, dtype))) return dtype as DType;
  return fail("unsupported-dtype", `${caller} cannot give ${dtype}. Use ${choices.join(" or ")}.`);
}

/** `shape`, to which `parameters` must broadcast; or without one, the shape that they broadcast to. */
export function sampleShape(caller: string, shape: unknown, parameters: Record<string, Tensor>): Shape {
  const entries = Object.entries(parameters);
  if (shape === undefined || shape === null) return commonShape(caller, [[], ...entries.map(([, x]) => x.type.shape)]);
  const sizes = checkShape(caller, shape);
  for (const [name, x] of entries) checkBroadcastable(caller, name, x, sizes);
  return sizes;
}

/** Uniform in [0, 1): 23 random bits as the mantissa of a float in [1, 2). */
export function unitSamples(key: Tensor, shape: Shape): Tensor {
  const mantissas = op("shift_right_logical", randomWords(key, shape), 9);
  return op("sub", bitcast(op("or", mantissas, ONE_BITS), "float32"), 1);
}

export const uniformSamples = (key: Tensor, shape: Shape, lowest: Tensor, bound: Tensor): Tensor =>
  op("max", lowest, op("add", op("mul", unitSamples(key, shape), op("sub", bound, lowest)), lowest));

export function gumbelSamples(key: Tensor, shape: Shape): Tensor {
  return op("max", unitSamples(key, shape), SMALLEST_NORMAL).log().neg().log().neg();
}
