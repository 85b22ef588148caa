import type { Growth } from "../../runtime/manifest.ts";
import { addDims, type Dim, namedDim, provablyAtMost, subDims, substituteDim, symbolsOf, toSize } from "../ir/dim.ts";
import { Graph, namedSizesOf, type Operation, type Value } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { NameSupply } from "../ir/names.ts";
import { inputNames, outputNames, signatureOf } from "../ir/signature.ts";
import { formatShape } from "../ir/types.ts";
import type { Emitter } from "../ops/emitter.ts";
import { remake, splice } from "../ops/walk.ts";
import { type Carries, growingAxis } from "./carry.ts";

// A cache that grows becomes a buffer of a fixed capacity, whose start is the cache:
//
//   func @step(%keys: f32[past, 64], …)            func @step(%buffer: f32[capacity, 64], …, %length: f32[past, 0])
//     %all = concatenate %keys, %new          →      %next = dynamic_update_slice %buffer, %new, past, 0
//     return %all                                    %all = slice %next : f32[n + past, 64]
//                                                    return %next
//
// That is ordinary state, which the buffer plan updates in place. The empty parameter is there to name the length.

const CAPACITY = "capacity";

export interface GrowingFunction {
  readonly graph: Graph;
  readonly growth: Growth;
}

/** Writes `parts` into `buffer` one after another along `axis`, from `start` on. */
function writeAt(b: Emitter, buffer: Value, parts: readonly Value[], axis: number, start: Dim): Value {
  let result = buffer;
  let next = start;
  for (const part of parts) {
    const starts = part.type.shape.map((_, i) => b.size(i === axis ? next : 0));
    result = b.op("dynamic_update_slice", [result, part, ...starts]);
    next = addDims(next, part.type.shape[axis]);
  }
  return result;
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
    const wanted = `the same number of entries to each cache, whatever ${sizes[0]} is`;
    fail("shape-mismatch", `${graph.name} must append ${wanted}, but appends ${[...counts].join(" and ")}.`);
  }
  return count;
}

/** Throws unless each input and output is largest when the cache is full, which is the size of its view, and all state keeps its type. */
function checkShapes(graph: Graph, stateNames: ReadonlySet<string>, sizes: readonly string[]): void {
  const signature = signatureOf(graph);
  const names = [...inputNames(signature), ...outputNames(signature)];
  const later = (dim: Dim): Dim =>
    substituteDim(dim, (name) => (sizes.includes(name) ? addDims(namedDim(name), 1) : undefined));
  for (const [i, { type }] of [...graph.parameters, ...graph.results].entries()) {
    const isState = i < graph.parameters.length && stateNames.has(names[i]);
    if (type.shape.every((dim) => (isState ? dim === later(dim) : provablyAtMost(dim, later(dim))))) continue;
    const rule = isState ? `may grow along only one axis, ${sizes[0]}` : "must not shrink as the cache grows";
    fail("shape-mismatch", `In ${graph.name}, ${names[i]} ${rule}, but it is ${formatShape(type.shape)}.`);
  }
}

/**
 * `graph` with a buffer for each input among `stateNames` that has an axis of the size `sizes[0]`, and what the runtime must
 * know of that. It is `undefined` if there is no such input.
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
  const length = namedDim(sizes[0]);
  const count = appendedCount(graph, carries, sizes);

  /** By op: the cache that it appends to, where its result is the next value of that cache. */
  const appends = new Map<Operation, number>();
  for (const [parameter, result] of carries) {
    const op = graph.results[result].producer;
    if (op?.kind !== "concatenate" || op.attributes.axis !== axes[parameter]) continue;
    if (op.inputs[0] === graph.parameters[parameter]) appends.set(op, parameter);
  }

  const remade = remake(graph, (b) => {
    const buffers = graph.parameters.map(({ type, name }, i) =>
      b.builder.addParameter(
        axes[i] < 0 ? type : { ...type, shape: type.shape.with(axes[i], namedDim(CAPACITY)) },
        name,
      ),
    );
    b.builder.addParameter({ dtype: "float32", shape: [length, 0] }, "length");
    const inputs = buffers.map((buffer, i) => (axes[i] < 0 ? buffer : b.narrow(buffer, axes[i], 0, length)));
    const updated = new Map<number, Value>();
    const results = splice(b, graph, inputs, (_, op, operands) => {
      const cache = appends.get(op);
      if (cache === undefined) return b.repeat(op, operands);
      const next = writeAt(b, buffers[cache], operands.slice(1), axes[cache], length);
      updated.set(cache, next);
      return [b.narrow(next, axes[cache], 0, addDims(length, count))];
    });
    for (const [cache, result] of carries) {
      if (axes[cache] < 0) continue;
      // A next value that is not a plain append is written whole.
      results[result] = updated.get(cache) ?? writeAt(b, buffers[cache], [results[result]], axes[cache], 0);
    }
    return results;
  });
  // Under the name of another function's state, the new parameter would be taken for that.
  const supply = new NameSupply();
  for (const name of stateNames) supply.take(name);
  const parameters = [...signature.parameters, { name: supply.take("length"), structure: graph.parameters.length }];
  const grown = new Graph({ ...remade, signature: { ...signature, parameters } });
  checkShapes(grown, stateNames, sizes);
  const own = sizes.filter((size) => namedSizesOf(grown).includes(size));
  return { graph: grown, growth: { sizes: own, capacity: CAPACITY, count: toSize(count) } };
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
