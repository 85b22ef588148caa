import { type Dim, floorDivDims, productOf } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape, type Shape, sizeOf } from "../../../compiler/ir/types.ts";
import { checkShape, type ShapeLike } from "../../core/arguments.ts";
import type { Tensor } from "../../core/tensor.ts";
import { mayEqual } from "../../primitives/views.ts";

/** Infers the -1 in `shape`, and checks that it holds as many elements as `x`. */
export function resolveShape(caller: string, x: Tensor, shape: ShapeLike): Shape {
  const requested: Shape = Array.isArray(shape) ? shape : [shape as Dim];
  const inferredAxis = requested.indexOf(-1);
  if (inferredAxis !== requested.lastIndexOf(-1)) {
    fail("invalid-argument", `The shape of ${caller} may hold only one -1, but got ${formatShape(requested)}.`);
  }
  const known = checkShape(caller, inferredAxis < 0 ? requested : requested.with(inferredAxis, 1));
  const size = sizeOf(x.type);
  const product = productOf(known);
  const reject = (reason: string): never =>
    fail("shape-mismatch", `${caller} cannot reshape ${formatShape(x.shape)} to ${formatShape(requested)}: ${reason}.`);
  if (inferredAxis >= 0 && product === 0) reject("beside a 0, the -1 could be any size");
  const resolved = inferredAxis < 0 ? known : known.with(inferredAxis, floorDivDims(size, product));
  if (mayEqual(size, productOf(resolved))) return resolved;
  return reject(inferredAxis < 0 ? `${size} elements against ${product}` : `${size} is not a multiple of ${product}`);
}
