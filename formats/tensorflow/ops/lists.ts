import type { Dim } from "../../../compiler/ir/dim.ts";
import { workingDType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import type { Shape } from "../../../compiler/ir/types.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { traceRegion } from "../../../library/lax/control/region.ts";
import { lax, np } from "../../../library/namespaces.ts";
import { checkedIndices } from "../../imported/indices.ts";
import { sizesOf, sizeTensor } from "../../imported/known.ts";
import type { TfOp, TfOps } from "./node.ts";

// A TensorList, as recurrent layers use, is stored as its items stacked along axis 0. Items that are not set are zeros.

/** Lists whose item shape is not known until the first item is set. Until then, each is a placeholder vector. */
const unshaped = new WeakSet<Tensor>();

/** An `element_shape`, unless it leaves the rank or a size open. */
function itemShape(given: Tensor): Dim[] | undefined {
  const shape = sizesOf(given, "element_shape");
  return shape.includes(-1) ? undefined : shape;
}

function shaped(list: Tensor, shape: () => Shape | undefined): Tensor {
  if (!unshaped.has(list)) return list;
  const item = shape() ?? fail("unsupported", "This list is read before anything gives the shape of its items.");
  return np.zeros([list.shape[0], ...item], { dtype: list.dtype });
}

/** The initial `state` of a loop, in which each list has the item shape that `body` gives it. */
export function withShapedLists(state: readonly Tensor[], body: (state: readonly Tensor[]) => Tensor[]): Tensor[] {
  if (!state.some((x) => unshaped.has(x))) return [...state];
  const { results } = traceRegion("body", [], () => body(state)).graph;
  return state.map((x, i) => shaped(x, () => results[i].type.shape.slice(1)));
}

const reserve: TfOp = ([given, length], node) => {
  const shape = itemShape(given);
  const dtype = workingDType(node.dtype("element_dtype"));
  const list = np.zeros([...sizesOf(length, "num_elements"), ...(shape ?? [])], { dtype });
  if (!shape) unshaped.add(list);
  return list;
};

const setItem: TfOp = ([list, index, item], node) => {
  if (node.bool("resize_if_index_out_of_bounds", false)) fail("unsupported", "A list cannot grow. Give it a size.");
  return lax.dynamicUpdateSliceInDim(
    shaped(list, () => item.shape),
    item.get(null),
    checkedIndices(node, index, list.shape[0]),
    0,
  );
};

export const LISTS: TfOps = {
  TensorListFromTensor: ([x]) => x,
  TensorListGetItem: ([list, index, shape], node) =>
    lax.dynamicIndexInDim(
      shaped(list, () => itemShape(shape)),
      checkedIndices(node, index, list.shape[0]),
      { keepdims: false },
    ),
  TensorListLength: ([list]) => sizeTensor(list.shape[0]),
  TensorListReserve: reserve,
  TensorListSetItem: setItem,
  TensorListStack: ([list, shape]) => shaped(list, () => itemShape(shape)),
};
