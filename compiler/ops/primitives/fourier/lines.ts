import { elementCount, type TensorData } from "../../../../runtime/arrays.ts";
import type { Conditions } from "../../../ir/conditions.ts";
import type { DType } from "../../../ir/dtype.ts";
import { fail } from "../../../ir/location.ts";
import { formatShape, type Shape, type TensorType } from "../../../ir/types.ts";
import { commonDType, shapeMismatch } from "../../rules/operands.ts";
import { type ComplexVector, newLine } from "./reference.ts";

// Every Fourier op transforms the lines (vectors) along the last axis. The real and imaginary parts are separate
// operands.

/** Checks that `parts` all have one type. Returns its dtype, its leading axes and the length of its last axis. */
export function lineType(
  op: string,
  parts: readonly TensorType[],
  sizes: Conditions,
): { dtype: DType; batch: Shape; length: number } {
  const dtype = commonDType(op, parts);
  if (dtype !== "float32" && dtype !== "float64") {
    fail("dtype-mismatch", `${op} needs float32 or float64, but got ${dtype}.`);
  }
  const shapes = parts.map(({ shape }) => shape);
  const [shape] = shapes;
  if (!shapes.every((other) => sizes.sameShape(shape, other))) shapeMismatch(op, "parts of one shape", shapes);
  const length = shape.at(-1);
  if (typeof length !== "number" || length === 0) {
    fail("shape-mismatch", `${op} needs a last axis of a static size above 0, but got ${formatShape(shape)}.`);
  }
  return { dtype, batch: shape.slice(0, -1), length };
}

/** Calls `visit` with each line of `parts` and its number. Without a second part, the lines are real. */
export function forEachLine(parts: readonly TensorData[], visit: (line: ComplexVector, row: number) => void): void {
  const { shape } = parts[0];
  const length = shape.at(-1) as number;
  const rows = elementCount(shape.slice(0, -1));
  const line = newLine(length);
  for (let row = 0; row < rows; row++) {
    for (const [i, { data }] of parts.entries()) {
      line[i].set(data.subarray(row * length, (row + 1) * length) as ArrayLike<number>);
    }
    visit(line, row);
  }
}
