import { fail } from "../../compiler/ir/location.ts";
import { describe } from "../core/arguments.ts";
import { promote } from "../core/operands.ts";
import { Tensor } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";

/** A hyperparameter. A tensor must be a scalar, and may be traced. */
export type Scalar = number | Tensor;

/** A function from the number of steps taken so far to a value, such as a learning rate. */
export type Schedule = (count: Scalar) => Scalar;

export function checkScalar(caller: string, what: string, value: unknown): Scalar {
  if (typeof value === "number" ? !Number.isNaN(value) : value instanceof Tensor && value.ndim === 0)
    return value as Scalar;
  return fail(
    "invalid-argument",
    `The ${what} of ${caller} must be a number or a scalar tensor, but got ${describe(value)}.`,
  );
}

export function checkScalars(caller: string, values: Record<string, unknown>): void {
  for (const [what, value] of Object.entries(values)) checkScalar(caller, what, value);
}

/** Returns `a - b`. Two plain numbers are subtracted in float64, which matters for `1 - 0.999`. */
export const difference = (a: Scalar, b: Scalar): Scalar =>
  typeof a === "number" && typeof b === "number" ? a - b : op("sub", ...promote("optim", [a, b], "float"));
