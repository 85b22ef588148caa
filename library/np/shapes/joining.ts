import type { DType } from "../../../compiler/ir/dtype.ts";
import { checkLimit, LIMITS } from "../../../compiler/ir/limits.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { omit, range } from "../../../compiler/ir/types.ts";
import { shapeMismatch } from "../../../compiler/ops/rules/operands.ts";
import { checkAxis, checkOptions } from "../../core/arguments.ts";
import { toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { flattened, join, mayMatch, narrow, reshape } from "../../primitives/views.ts";
import { checkedJoin, toParts } from "./parts.ts";

export interface AxisOptions {
  /** The default is 0. */
  readonly axis?: number;
}

export interface StackOptions extends AxisOptions {
  /** The default is the dtype that the parts promote to. */
  readonly dtype?: DType;
}

export interface ConcatenateOptions extends Pick<StackOptions, "dtype"> {
  /** The default is 0; `null` flattens the parts first. */
  readonly axis?: number | null;
}

/** Joins tensors along an existing axis. */
export function concatenate(arrays: readonly TensorLike[] | Tensor, options?: ConcatenateOptions): Tensor {
  const caller = "np.concatenate";
  const { axis = 0, dtype } = checkOptions(caller, options, ["axis", "dtype"]);
  const parts = toParts(caller, arrays, dtype).map((part) => (axis === null ? flattened(part) : part));
  return checkedJoin(caller, parts, axis ?? 0);
}

export interface AppendOptions {
  /** The default flattens both tensors first. */
  readonly axis?: number | null;
}

/** Appends `values` to `x` along an axis. */
export function append(x: TensorLike, values: TensorLike, options?: AppendOptions): Tensor {
  const { axis = null } = checkOptions("np.append", options, ["axis"]);
  const parts = toParts("np.append", [x, values], undefined);
  return checkedJoin("np.append", axis === null ? parts.map(flattened) : parts, axis ?? 0);
}

/** Joins tensors of one shape along a new axis. */
export function stack(arrays: readonly TensorLike[] | Tensor, options?: StackOptions): Tensor {
  const { axis = 0, dtype } = checkOptions("np.stack", options, ["axis", "dtype"]);
  const parts = toParts("np.stack", arrays, dtype);
  const { shape } = parts[0].type;
  const mismatched = parts.find((part) => !mayMatch(part.shape, shape));
  if (mismatched) shapeMismatch("np.stack", "tensors of one shape", [shape, mismatched.shape]);
  const along = checkAxis("np.stack", axis, shape.length + 1);
  const layers = parts.map((part) => reshape(part, part.type.shape.toSpliced(along, 0, 1)));
  return join(layers, along);
}

/** Splits `x` into its entries along an axis. It is the inverse of `stack`. */
export function unstack(x: TensorLike, options?: AxisOptions): Tensor[] {
  const a = toTensor("np.unstack", x);
  const { shape } = a.type;
  const axis = checkAxis("np.unstack", checkOptions("np.unstack", options, ["axis"]).axis ?? 0, a.ndim);
  const count = shape[axis];
  if (typeof count !== "number") {
    fail("traced-value", `np.unstack must know how many entries there are, but the size ${count} is symbolic.`);
  }
  checkLimit(count, LIMITS.treeNodes, () => `np.unstack would give ${count} tensors`);
  return range(0, count).map((i) => reshape(narrow(a, axis, i, 1), omit(shape, [axis])));
}
