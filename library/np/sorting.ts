import { sizeOf } from "../../compiler/ir/types.ts";
import { checkAxis, checkFlag, checkOptions } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import { sortedBy } from "../core/sort.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { iota, reshape, reverse } from "../core/views.ts";

export interface SortOptions {
  /** The last axis by default. `null` sorts the flattened tensor. */
  readonly axis?: number | null;
  readonly descending?: boolean;
  /** Equal elements keep their order, whichever is asked for. */
  readonly stable?: boolean;
}

function sorted(
  caller: string,
  x: TensorLike,
  options: SortOptions | undefined,
  wanted: "values" | "positions",
): Tensor {
  const {
    axis = -1,
    descending = false,
    stable = true,
  } = checkOptions(caller, options, ["axis", "descending", "stable"]);
  checkFlag(caller, "stable", stable);
  checkFlag(caller, "descending", descending);
  const given = toTensor(caller, x);
  const keys = axis === null ? reshape(given, [sizeOf(given.type)]) : given;
  const along = checkAxis(caller, axis ?? 0, keys.ndim);
  const turned = (a: Tensor): Tensor => (descending ? reverse(a, [along]) : a);
  if (wanted === "values") return turned(sortedBy(along, keys));
  // Turning before as well as after keeps ties in their order.
  return turned(sortedBy(along, turned(keys), turned(iota(keys.type.shape, along))));
}

/** The elements in ascending order along an axis, with NaN last. */
export const sort = (x: TensorLike, options?: SortOptions): Tensor => sorted("np.sort", x, options, "values");

/** The int32 positions that would sort `x` along an axis. */
export const argsort = (x: TensorLike, options?: SortOptions): Tensor => sorted("np.argsort", x, options, "positions");
