import { type Dim, floorDivDims, productOf } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape, type Shape, sizeOf } from "../../../compiler/ir/types.ts";
import { checkShape, type ShapeLike } from "../../core/arguments.ts";
import type { Tensor } from "../../core/tensor.ts";
import { mayEqual } from "../../primitives/views.ts";

/** `shape` with its -1 worked out, checked to hold as many elements as `x`. */
export function resolveShape(caller: string, x: Tensor, shape: ShapeLike): Shape {
  const asked: Shape = Array.isArray(shape) ? shape : [shape as Dim];
  const open = asked.indexOf(-1);
  if (open !== asked.lastIndexOf(-1)) {
    fail("invalid-argument", `The shape of ${caller} may hold only one -1, but got ${formatShape(asked)}.`);
  }
  const known = checkShape(caller, open < 0 ? asked : asked.with(open, 1));
  const size = sizeOf(x.type);
  const product = productOf(known);
  const reject = (reason: string): never =>
    fail("shape-mismatch", `${caller} cannot reshape ${formatShape(x.shape)} to ${formatShape(asked)}: ${reason}.`);
  if (open >= 0 && product === 0) reject("beside a 0, the -1 could be any size");
  const resolved = open < 0 ? known : known.with(open, floorDivDims(size, product));
  if (mayEqual(size, productOf(resolved))) return resolved;
  return reject(open < 0 ? `${size} elements against ${product}` : `${size} is not a multiple of ${product}`);
}
