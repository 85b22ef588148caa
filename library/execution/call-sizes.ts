import { bindsSizes, isDataCondition } from "../../compiler/ir/data-sizes.ts";
import { type Dim, substituteDim, toSize } from "../../compiler/ir/dim.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { memoized } from "../../compiler/ir/maps.ts";
import { formatType } from "../../compiler/ir/types.ts";
import { conditionsOf } from "../../compiler/kernels/manifest.ts";
import type { StaticType } from "../../compiler/ops/primitive.ts";
import { type Sizes, selectVariant } from "../../runtime/sizes.ts";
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

/**
 * For each result, the index of the first result with the same type. A decoder returns dozens of caches of one type.
 */
const firstOfSameType = memoized(({ results }: Graph): number[] => {
  const firsts = new Map<string, number>();
  return results.map(({ type }, i) => {
    const text = formatType(type);
    if (!firsts.has(text)) firsts.set(text, i);
    return firsts.get(text) as number;
  });
});

export function resultTypesAt(graph: Graph, sizes: Sizes): StaticType[] {
  const types: StaticType[] = [];
  for (const first of firstOfSameType(graph)) {
    if (first < types.length) {
      types.push(types[first]);
      continue;
    }
    const { dtype, shape: declared } = graph.results[first].type;
    const shape = declared.map((dim) => valueOfDim(dim, sizes));
    checkTensorSize(dtype, shape);
    types.push({ dtype, shape });
  }
  return types;
}

const asOnlyVariant = memoized((graph: Graph) => [{ name: graph.name, conditions: conditionsOf(graph) }]);

function checkSizes(graph: Graph, sizes: Sizes): CallSizes {
  const isStaged = bindsSizes(graph);
  // `valueOfDim` throws for a size that has leaked from a finished trace. It would otherwise pass any condition.
  for (const condition of graph.conditions) {
    if (isStaged && isDataCondition(condition)) continue;
    valueOfDim(condition.left, sizes);
    valueOfDim(condition.right, sizes);
  }
  selectVariant(asOnlyVariant(graph), graph.name, sizes);
  return { sizes, results: isStaged ? undefined : resultTypesAt(graph, sizes) };
}

/**
 * Returns a function that reads the named sizes of `graph` from inputs that are known to fit its parameters.
 * Consecutive calls with equal sizes get the same object, so that later stages can cache by identity.
 */
export function callSizesOf(graph: Graph): (inputs: readonly (Tensor | number)[]) => CallSizes {
  const declared = graph.parameters.map(({ type }) => type.shape.map(toSize));
  const named = declared.flatMap((shape, leaf) =>
    shape.flatMap((name, axis) => (typeof name === "string" ? { name, leaf, axis } : [])),
  );
  // The first axis to show a name decides it.
  const axes = named.filter(({ name }, i) => named.findIndex((other) => other.name === name) === i);
  if (axes.length === 0) {
    const only = checkSizes(graph, new Map());
    return () => only;
  }
  let last: CallSizes | undefined;
  return (inputs) => {
    const sizeAt = ({ leaf, axis }: (typeof axes)[number]) => (inputs[leaf] as Tensor).type.shape[axis] as number;
    if (last && axes.every((place) => last?.sizes.get(place.name) === sizeAt(place))) return last;
    last = checkSizes(graph, new Map(axes.map((place) => [place.name, sizeAt(place)])));
    return last;
  };
}
