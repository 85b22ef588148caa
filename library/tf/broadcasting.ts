import type { Dim } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { isStatic, range, type Shape } from "../../compiler/ir/types.ts";
import { checkShape } from "../core/arguments.ts";
import { isTypedArray } from "../core/data.ts";
import { cast, toIndex, toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { concatenate, stack } from "../np/index.ts";
import { filled, op } from "../primitives/pointwise.ts";
import { broadcast, commonShape, mayEqual } from "../primitives/views.ts";
import { assertThat, isKnown, readSizes, reject, type Sizes, shapeText, sizesOfVector } from "./inputs.ts";

const incompatible = (a: readonly unknown[], b: readonly unknown[]): string =>
  `Incompatible shapes: ${shapeText(a)} vs. ${shapeText(b)}`;

const mayBroadcast = (from: Dim, to: Dim): boolean => from === 1 || mayEqual(from, to);

const readShape = (caller: string, what: string, value: Sizes): Shape =>
  checkShape(caller, readSizes(caller, what, value));

/** Repeats `input` along new leading axes, and along its axes of size 1, until it has `shape`. */
export function BroadcastTo(input: TensorLike, shape: Sizes): Tensor {
  const caller = "tf.BroadcastTo";
  const x = toTensor(caller, input);
  const target = readShape(caller, "shape", shape);
  const added = target.length - x.ndim;
  if (added < 0) {
    const reason = `Rank of input (${x.ndim}) must be no greater than rank of output shape (${target.length})`;
    reject(caller, "shape-mismatch", reason);
  }
  if (!x.type.shape.every((size, axis) => mayBroadcast(size, target[added + axis])))
    reject(caller, "shape-mismatch", incompatible(x.shape, target));
  return broadcast(x, target);
}

const CALLER = "tf.BroadcastArgs";

/** Returns `sizes` as a vector from which other ops can read a shape, even while tracing. */
function vectorOf(sizes: Shape, dtype: DType): Tensor {
  if (isStatic(sizes)) return toTensor(CALLER, sizes, dtype);
  const vector = stack(sizes.map((size) => toTensor(CALLER, size, dtype)));
  sizesOfVector.set(vector, sizes);
  return vector;
}

function broadcastKnown(a: Shape, b: Shape): Shape {
  const fits = (size: Dim, other: Dim = 1): boolean => other === 1 || mayBroadcast(size, other);
  if (!a.every((size, axis) => fits(size, b[axis - a.length + b.length])))
    reject(CALLER, "shape-mismatch", incompatible(a, b));
  if (isStatic(a) && isStatic(b)) return commonShape(CALLER, [a, b]);
  // Adding tensors of the two shapes makes the agreement of their symbolic sizes a condition of the graph.
  return op("add", filled(a, 0, "int32"), filled(b, 0, "int32")).type.shape;
}

function broadcastTraced(shapes: readonly Tensor[]): Tensor {
  const invalid = shapes.find(({ shape }) => shape.length !== 1 || !isStatic(shape));
  if (invalid)
    reject(CALLER, "shape-mismatch", `A shape must be a vector of known length, not ${shapeText(invalid.shape)}`);
  const rank = Math.max(...shapes.map(({ size }) => size));
  const [a, b] = shapes.map((shape) => concatenate([filled([rank - shape.size], 1, "int32"), shape]));
  const result = op("select", op("eq", a, 1), b, a);
  const fits = op("and", op("or", op("eq", b, 1), op("eq", b, result)), op("ge", result, 0));
  const entries = shapes.flatMap((shape) => [...shape]);
  const slots = range(0, entries.length).map((i) => `{${i}}`);
  assertThat(CALLER, fits, incompatible(slots.slice(0, shapes[0].size), slots.slice(shapes[0].size)), entries);
  return result;
}

/** Returns the shape that tensors of the shapes `s0` and `s1` broadcast to, as a vector of integers. */
export function BroadcastArgs(s0: Sizes, s1: Sizes): Tensor {
  const isWide = (s: Sizes): boolean =>
    (s instanceof Tensor || isTypedArray(s)) && toTensor(CALLER, s).dtype === "int64";
  const dtype = isWide(s0) || isWide(s1) ? "int64" : "int32";
  if (isKnown(s0) && isKnown(s1))
    return vectorOf(broadcastKnown(readShape(CALLER, "s0", s0), readShape(CALLER, "s1", s1)), dtype);
  const shapes = [s0, s1].map((s, i) =>
    isKnown(s) ? vectorOf(readShape(CALLER, `s${i}`, s), "int32") : toIndex(CALLER, s as Tensor),
  );
  return cast(broadcastTraced(shapes), dtype);
}
