import type { Conditions } from "../../ir/conditions.ts";
import { DTYPES, type DType, type DTypeKind } from "../../ir/dtype.ts";
import { fail } from "../../ir/location.ts";
import { formatShape, type Shape, sameShape, type TensorType } from "../../ir/types.ts";

// Checks on operands, for the `infer` rules.

export const FLOATS: readonly DTypeKind[] = ["float"];
export const INTEGERS: readonly DTypeKind[] = ["signed", "unsigned"];
export const NUMBERS: readonly DTypeKind[] = [...INTEGERS, "float"];
export const ARITHMETIC: readonly DTypeKind[] = [...NUMBERS, "complex"];
export const BITS: readonly DTypeKind[] = [...INTEGERS, "bool"];
export const ANY: readonly DTypeKind[] = [...NUMBERS, "bool"];

/** Returns the dtype that all `inputs` share. Throws if they differ, or if its kind is not `accepted`. */
export function commonDType(op: string, inputs: readonly TensorType[], accepted: readonly DTypeKind[] = ANY): DType {
  const { dtype } = inputs[0];
  const other = inputs.find((input) => input.dtype !== dtype);
  if (other) fail("dtype-mismatch", `${op} needs operands of one dtype, but got ${dtype} and ${other.dtype}.`);
  if (!accepted.includes(DTYPES[dtype].kind)) fail("dtype-mismatch", `${op} is not defined for ${dtype}.`);
  return dtype;
}

/** Throws "`op` needs `requirement`, but got" the shapes. */
export function shapeMismatch(op: string, requirement: string, shapes: readonly Shape[]): never {
  return fail("shape-mismatch", `${op} needs ${requirement}, but got ${shapes.map(formatShape).join(" and ")}.`);
}

/** NumPy's broadcasting. Only a literal 1 stretches; any other sizes must agree. */
export function broadcastShapes(op: string, shapes: readonly Shape[], sizes: Conditions): Shape {
  return shapes.reduce((a, b) => {
    if (b.length === 0 || sameShape(a, b)) return a;
    if (a.length === 0) return b;
    const rank = Math.max(a.length, b.length);
    const result = [];
    for (let axis = 0; axis < rank; axis++) {
      const x = a[axis - rank + a.length] ?? 1;
      const y = b[axis - rank + b.length] ?? 1;
      if (x !== 1 && y !== 1 && !sizes.equal(x, y)) shapeMismatch(op, "shapes that broadcast together", shapes);
      // Of two sizes that must be equal, prefer the one that is a number.
      const takesY = x === 1 || (y !== 1 && typeof y === "number");
      result.push(takesY ? y : x);
    }
    return result;
  });
}

/** Each of `axes` must be an axis of `shape`, and none may come twice. */
export function checkAxes(op: string, axes: readonly number[], shape: Shape): void {
  if (axes.every((axis, i) => axis < shape.length && axes.indexOf(axis) === i)) return;
  fail("invalid-axis", `${op} needs distinct axes of the shape ${formatShape(shape)}, but got ${formatShape(axes)}.`);
}

/** Each list must have `count` entries. */
export function checkLengths(op: string, count: number, lists: Record<string, readonly unknown[]>): void {
  for (const [name, { length }] of Object.entries(lists)) {
    if (length !== count) fail("invalid-argument", `${op} needs ${count} entries in "${name}", but got ${length}.`);
  }
}
