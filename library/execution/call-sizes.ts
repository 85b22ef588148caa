import { bindsSizes, isDataCondition } from "../../compiler/ir/data-sizes.ts";
import { type Dim, substituteDim, toSize } from "../../compiler/ir/dim.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { conditionsOf } from "../../compiler/kernels/manifest.ts";
import type { StaticType } from "../../compiler/ops/primitive.ts";
import { SizeBindings, type Sizes, selectVariant } from "../../runtime/sizes.ts";
import type { Tensor } from "../core/tensor.ts";

/** The named sizes of one call, and the types of its results. */
export interface CallSizes {
  readonly sizes: Sizes;
  /** `undefined` if the graph has sizes that depend on data. */
  readonly results: readonly StaticType[] | undefined;
}

function valueOfDim(dim: Dim, sizes: Sizes): number {
  const size = substituteDim(dim, (name) => sizes.get(name));
  if (typeof size === "number") return size;
  return fail("leaked-tracer", "A symbolic size was used after the trace that it belongs to had ended.");
}

export function resultTypesAt(graph: Graph, sizes: Sizes): StaticType[] {
  const results = graph.results.map(({ type }) => ({
    dtype: type.dtype,
    shape: type.shape.map((dim) => valueOfDim(dim, sizes)),
  }));
  for (const { dtype, shape } of results) checkTensorSize(dtype, shape);
  return results;
}

function settle(graph: Graph, sizes: Sizes): CallSizes {
  const isStaged = bindsSizes(graph);
  // This refuses a size of a trace that has ended, which would pass any condition.
  for (const condition of graph.conditions) {
    if (!(isStaged && isDataCondition(condition)))
      for (const side of [condition.left, condition.right]) valueOfDim(side, sizes);
  }
  selectVariant([{ name: graph.name, conditions: conditionsOf(graph) }], graph.name, sizes);
  return { sizes, results: isStaged ? undefined : resultTypesAt(graph, sizes) };
}

/**
 * Reads the named sizes of `graph` off inputs that are known to fit its parameters. Calls in a row with the same sizes get
 * the same object, so that whatever depends on them is worked out once.
 */
export function callSizesOf(graph: Graph): (inputs: readonly (Tensor | number)[]) => CallSizes {
  const declared = graph.parameters.map(({ type }) => type.shape.map(toSize));
  const axes = declared.flatMap((shape, leaf) =>
    shape.flatMap((name, axis) => (typeof name === "string" ? { name, leaf, axis } : [])),
  );
  if (axes.length === 0) {
    const only = settle(graph, new Map());
    return () => only;
  }
  let last: CallSizes | undefined;
  return (inputs) => {
    const sizeAt = ({ leaf, axis }: (typeof axes)[number]) => (inputs[leaf] as Tensor).type.shape[axis] as number;
    if (last && axes.every((place) => last?.sizes.get(place.name) === sizeAt(place))) return last;
    const bindings = new SizeBindings();
    for (const [leaf, input] of inputs.entries()) {
      if (typeof input !== "number") bindings.bind(String(leaf), declared[leaf], input.type.shape as number[]);
    }
    last = settle(graph, bindings.sizes);
    return last;
  };
}
