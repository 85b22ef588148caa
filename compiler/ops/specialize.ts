import { type Attributes, mapDims, Opaque } from "../ir/attributes.ts";
import { formatCondition, substituteCondition } from "../ir/conditions.ts";
import { allBoundSizes, bindsSizes } from "../ir/data-sizes.ts";
import { type Dim, namedDim, substituteDim } from "../ir/dim.ts";
import { Graph, type Operation } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { getOrCompute } from "../ir/maps.ts";
import type { TensorType } from "../ir/types.ts";
import { Emitter } from "./emitter.ts";
import { newBuilder } from "./index.ts";
import { walkAndEmit } from "./walk.ts";

// Substitutes values for named sizes throughout a graph.

/** Returns a cached function that substitutes `sizes` into a size. */
function substitutionOf(sizes: ReadonlyMap<string, Dim>): (dim: Dim) => Dim {
  const known = new Map<Dim, Dim>();
  const substitute = (dim: Dim): Dim => substituteDim(dim, (name) => sizes.get(name));
  return (dim) => getOrCompute(known, dim, substitute);
}

/**
 * A custom derivative rule builds its graph on demand, in the original sizes. This wraps the rule to specialize that
 * graph too.
 */
function specializeRule(attributes: Attributes, sizes: ReadonlyMap<string, Dim>): Attributes {
  if (!(attributes.rule instanceof Opaque)) return attributes;
  const rule = attributes.rule.value as (...args: unknown[]) => { graph: Graph };
  const specialized: typeof rule = (...args) => {
    const result = rule(...args);
    return { ...result, graph: specialize(result.graph, sizes) };
  };
  return { ...attributes, rule: new Opaque(specialized) };
}

/** `graph` with the named sizes in `sizes` fixed. */
export function specialize(graph: Graph, sizes: ReadonlyMap<string, Dim>): Graph {
  if (sizes.size === 0) return graph;
  const fix = substitutionOf(sizes);
  const fixType = ({ dtype, shape }: TensorType): TensorType => ({ dtype, shape: shape.map(fix) });
  const b = new Emitter(newBuilder(graph.name));
  for (const condition of graph.conditions) {
    if (b.builder.sizes.assume(substituteCondition(condition, sizes))) continue;
    const given = [...sizes].map(([name, size]) => `${name} = ${size}`).join(", ");
    fail("shape-mismatch", `${graph.name} needs ${formatCondition(condition)}, but got ${given}.`);
  }
  const parameters = graph.parameters.map(({ type, name }) => b.builder.addParameter(fixType(type), name));
  const results = walkAndEmit(b, graph, parameters, (_, op, inputs) => {
    const { attributes, regions } = specializeOperation(op, sizes, fix);
    return b.emit(op.kind, inputs, attributes, regions);
  });
  return new Graph({ ...b.builder.finalize(results, graph.signature), optimized: graph.optimized });
}

/** The attributes and regions of `op` with the named sizes in `sizes` fixed. */
export const specializeOperation = (op: Operation, sizes: ReadonlyMap<string, Dim>, fix = substitutionOf(sizes)) => ({
  attributes: specializeRule(mapDims(op.attributes, fix), sizes),
  regions: op.regions.map((region) => specialize(region, sizes)),
});

/** `graph` with the data sizes that it binds renamed. `nameAt` is given the position of each among them. */
export function renameDataSizes(graph: Graph, nameAt: (position: number) => Dim): Graph {
  if (!bindsSizes(graph)) return graph;
  const renamed = new Map(allBoundSizes(graph).map((name, i) => [name, nameAt(i)]));
  return [...renamed].every(([name, size]) => size === namedDim(name)) ? graph : specialize(graph, renamed);
}
