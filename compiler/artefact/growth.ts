import type { Growth } from "../../runtime/manifest.ts";
import { appendOf } from "../growth/appends.ts";
import { type GrowingParameter, withBuffers } from "../growth/buffers.ts";
import { addDims, type Dim, namedDim, provablyAtMost, subDims, substituteDim, symbolsOf, toSize } from "../ir/dim.ts";
import { type Graph, namedSizesOf } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { inputNames, outputNames, signatureOf } from "../ir/signature.ts";
import { formatShape } from "../ir/types.ts";
import { type Carries, growingAxis } from "./carry.ts";

// Implements the option `grow`: a carried cache becomes a prefix of a buffer whose capacity is fixed by `prepare`.

const CAPACITY = "capacity";

export interface GrowingFunction {
  readonly graph: Graph;
  readonly growth: Growth;
  /** The graph as it was declared. Its dtypes hold, though a buffer for 16-bit floats may be float32 in `graph`. */
  readonly declared: Graph;
}

/** How many entries a run of `graph` appends to each of its caches, which must be the same for all. */
function appendedCount(graph: Graph, carries: Carries, sizes: readonly string[]): Dim {
  const counts = new Set<Dim>();
  for (const [parameter, result] of carries) {
    const axis = growingAxis(graph.parameters[parameter].type.shape, sizes[0]);
    if (axis >= 0) counts.add(subDims(graph.results[result].type.shape[axis], namedDim(sizes[0])));
  }
  const [count = 0] = counts;
  if (counts.size > 1 || !provablyAtMost(0, count) || symbolsOf(count).some((name) => sizes.includes(name))) {
    const expected = `the same number of entries to each cache, whatever ${sizes[0]} is`;
    fail("shape-mismatch", `${graph.name} must append ${expected}, but appends ${[...counts].join(" and ")}.`);
  }
  return count;
}

/**
 * Throws unless state keeps its type, and each input and output is largest when the cache is full, since its view has
 * that size.
 */
function checkShapes(graph: Graph, stateNames: ReadonlySet<string>, sizes: readonly string[]): void {
  const signature = signatureOf(graph);
  const names = [...inputNames(signature), ...outputNames(signature)];
  const oneStepLater = (dim: Dim): Dim =>
    substituteDim(dim, (name) => (sizes.includes(name) ? addDims(namedDim(name), 1) : undefined));
  for (const [i, { type }] of [...graph.parameters, ...graph.results].entries()) {
    const isState = i < graph.parameters.length && stateNames.has(names[i]);
    if (type.shape.every((dim) => (isState ? dim === oneStepLater(dim) : provablyAtMost(dim, oneStepLater(dim)))))
      continue;
    const rule = isState ? `may grow along only one axis, ${sizes[0]}` : "must not shrink as the cache grows";
    fail("shape-mismatch", `In ${graph.name}, ${names[i]} ${rule}, but it is ${formatShape(type.shape)}.`);
  }
}

/**
 * Rewrites `graph` with a buffer for each input in `stateNames` that has an axis of the size `sizes[0]`. Returns
 * `undefined` if there is no such input.
 */
function withGrowingBuffers(
  graph: Graph,
  carries: Carries,
  stateNames: ReadonlySet<string>,
  sizes: readonly string[],
): GrowingFunction | undefined {
  const signature = signatureOf(graph);
  const names = inputNames(signature);
  const axes = graph.parameters.map(({ type }, i) =>
    stateNames.has(names[i]) ? growingAxis(type.shape, sizes[0]) : -1,
  );
  if (axes.every((axis) => axis < 0)) return undefined;
  if (namedSizesOf(graph).includes(CAPACITY)) {
    fail("invalid-option", `A cache that grows has a size "${CAPACITY}", and so has ${graph.name}. Rename that.`);
  }
  const count = appendedCount(graph, carries, sizes);
  const caches = new Map<number, GrowingParameter>();
  for (const [parameter, axis] of axes.entries()) {
    if (axis < 0) continue;
    const result = carries.get(parameter);
    const append = result === undefined ? undefined : appendOf(graph, result);
    const extendsIt = append?.parameter === parameter && append.axis === axis;
    caches.set(parameter, { axis, capacity: CAPACITY, result, append: extendsIt ? append : undefined });
  }
  // The added parameter must not have the name of any function's state, or the runtime would treat it as that state.
  const grown = withBuffers(graph, caches, stateNames);
  checkShapes(grown, stateNames, sizes);
  const own = sizes.filter((size) => namedSizesOf(grown).includes(size));
  return { graph: grown, declared: graph, growth: { sizes: own, capacity: CAPACITY, count: toSize(count) } };
}

/** For each of `graphs` that has a cache which grows along `sizes[0]`: the function to compile in its place. */
export function growCaches(
  graphs: readonly Graph[],
  carries: readonly Carries[],
  sizes: readonly string[],
): (GrowingFunction | undefined)[] {
  if (sizes.length === 0) return [];
  const stateNames = new Set(
    graphs.flatMap((graph, i) => inputNames(signatureOf(graph)).filter((_, parameter) => carries[i].has(parameter))),
  );
  const grown = graphs.map((graph, i) => withGrowingBuffers(graph, carries[i], stateNames, sizes));
  const unused = sizes.find((size) => !grown.some((own) => own?.growth.sizes.includes(size)));
  if (unused === undefined) return grown;
  const owner = unused === sizes[0] ? "No carried input" : "No function with a cache that grows";
  return fail("invalid-option", `${owner} has a size "${unused}" to grow.`);
}
