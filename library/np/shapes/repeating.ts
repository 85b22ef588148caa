import { type Dim, mulDims, productOf } from "../../../compiler/ir/dim.ts";
import { checkTensorSize } from "../../../compiler/ir/limits.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { sizeOf } from "../../../compiler/ir/types.ts";
import { checkInteger, checkOptions, checkShape, checkSize, type ShapeLike } from "../../core/arguments.ts";
import { toIndex, toTensor } from "../../core/operands.ts";
import { Tensor, type TensorLike, tensorOf } from "../../core/tensor.ts";
import { gather } from "../../indexing/gather.ts";
import { modulo } from "../../indexing/positions.ts";
import { filled, op } from "../../primitives/pointwise.ts";
import { alongAxis, broadcast, checkedBroadcast, iota, mayEqual, reshape } from "../../primitives/views.ts";
import { cumsum } from "../reductions/cumulative.ts";
import { knownIntegers } from "./known-integers.ts";

const CALLER = "np.repeat";

export interface RepeatOptions {
  /** The default repeats the elements of the flattened tensor. */
  readonly axis?: number | null;
  /**
   * The size of the axis in the result, which is required if `repeats` is traced. The result is truncated, or padded
   * with the last entry.
   */
  readonly totalRepeatLength?: Dim | null;
}

function repeatEvenly(x: Tensor, axis: number, count: Dim): Tensor {
  const { shape } = x.type;
  const copies = broadcast(reshape(x, shape.toSpliced(axis + 1, 0, 1)), shape.toSpliced(axis + 1, 0, count));
  return reshape(copies, shape.with(axis, mulDims(shape[axis], count)));
}

function repeatUnevenly(x: Tensor, axis: number, given: readonly Dim[]): Tensor {
  const { shape } = x.type;
  if (!mayEqual(given.length, shape[axis])) {
    fail(
      "shape-mismatch",
      `${CALLER} needs one count or one for each of ${shape[axis]} entries, but got ${given.length}.`,
    );
  }
  const counts = given.map((count) => checkInteger(CALLER, "repeats", count));
  const length = counts.reduce((total, count) => total + count, 0);
  checkTensorSize("int32", [length]);
  const data = new Int32Array(length);
  let end = 0;
  for (const [entry, count] of counts.entries()) {
    data.fill(entry, end, end + count);
    end += count;
  }
  const sources = tensorOf({ dtype: "int32", shape: [data.length], data });
  return gather(CALLER, broadcast(x, shape.with(axis, counts.length)), [axis], [sources], axis);
}

/** Repeats by traced counts. Each output position reads the last entry whose copies start at or before it. */
function repeatToLength(x: Tensor, axis: number, repeats: Tensor, length: Dim): Tensor {
  const size = x.type.shape[axis];
  const counts = checkedBroadcast(CALLER, "repeats", repeats, [size]);
  if (size === 0) return x;
  const starts = filled([length], 0, "int32")
    .at(op("sub", cumsum(counts), counts))
    .add(1);
  return gather(CALLER, x, [axis], [op("sub", cumsum(starts), 1)], axis);
}

function knownCounts(repeats: TensorLike): Dim[] {
  const known = knownIntegers(CALLER, "argument repeats", repeats, "Give the option totalRepeatLength.");
  return [known].flat().map((count) => checkSize(CALLER, "repeats", count));
}

/** Repeats each entry along an axis. `repeats` is one count for all entries, or a count for each. */
export function repeat(x: TensorLike, repeats: TensorLike, options?: RepeatOptions): Tensor {
  const { axis = null, totalRepeatLength = null } = checkOptions(CALLER, options, ["axis", "totalRepeatLength"]);
  const [a, along] = alongAxis(CALLER, toTensor(CALLER, x), axis);
  if (totalRepeatLength === null) {
    const counts = knownCounts(repeats);
    return counts.length === 1 ? repeatEvenly(a, along, counts[0]) : repeatUnevenly(a, along, counts);
  }
  // Validate plain counts, although only their tensor is used below.
  if (!(repeats instanceof Tensor)) knownCounts(repeats);
  return repeatToLength(a, along, toIndex(CALLER, repeats), checkSize(CALLER, "totalRepeatLength", totalRepeatLength));
}

/** Returns the elements of `x` in row-major order, truncated or repeated to fill `newShape`. */
export function resize(x: TensorLike, newShape: ShapeLike): Tensor {
  const a = toTensor("np.resize", x);
  const shape = checkShape("np.resize", newShape);
  const size = sizeOf(a.type);
  if (size === 0) return filled(shape, 0, a.dtype);
  const sources = modulo(iota([productOf(shape)], 0), size);
  return reshape(gather("np.resize", reshape(a, [size]), [0], [sources], 0), shape);
}
