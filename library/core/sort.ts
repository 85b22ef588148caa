import { currentContext } from "./dispatch.ts";
import type { Tensor } from "./tensor.ts";

/** `values`, or else `keys` themselves, in the order that a stable sort of `keys` along `axis` gives. */
export function sortedBy(axis: number, keys: Tensor, values?: Tensor): Tensor {
  return currentContext().apply("sort", values ? [keys, values] : [keys], { attributes: { axis } })[values ? 1 : 0];
}
