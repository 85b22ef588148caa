import type { ResidentAppend, ResidentResults } from "../../runtime/manifest.ts";
import { GraphBuilder } from "../ir/builder.ts";
import { bindsSizes } from "../ir/data-sizes.ts";
import { type Dim, namedDim, toSize } from "../ir/dim.ts";
import { NUMBER_DTYPE } from "../ir/dtype.ts";
import { Graph, namedSizesOf, type Value } from "../ir/graph.ts";
import { NameSupply } from "../ir/names.ts";
import type { Program } from "../kernels/kernel.ts";
import { conditionsOf } from "../kernels/manifest.ts";
import { Emitter } from "../ops/emitter.ts";
import { buildReplacement, walkAndEmit, withoutDeadCode } from "../ops/walk.ts";
import type { BuildOptions } from "../options.ts";
import { withoutChecks } from "../passes/pipeline.ts";
import { type Append, appendOf, passedThrough } from "./appends.ts";
import { addSizeParameter, type GrowingParameter, withBuffers } from "./buffers.ts";

// Compiles a function for `jit` and `tracefuse/ort`, whose tensors stay on their device between calls. A result that
// extends an argument (an append) or equals one (an alias) then shares that argument's memory.
// runtime/jit/pending-append.ts is the runtime's half.

type Build = (graph: Graph, options: BuildOptions) => Program;

/**
 * Finds the parameters that a result extends along a named size. Those of equal length share a capacity, and so can
 * share kernels.
 */
function findCaches(graph: Graph): Map<number, GrowingParameter & { readonly append: Append }> {
  const supply = new NameSupply();
  for (const name of namedSizesOf(graph)) supply.take(name);
  const capacities = new Map<Dim, string>();
  const caches = new Map<number, GrowingParameter & { append: Append }>();
  for (const result of graph.results.keys()) {
    const append = appendOf(graph, result);
    if (!append || caches.has(append.parameter)) continue;
    const { parameter, axis } = append;
    const length = graph.parameters[parameter].type.shape[axis];
    if (typeof length === "number") continue;
    const capacity = capacities.get(length) ?? supply.take("capacity");
    capacities.set(length, capacity);
    caches.set(parameter, { axis, capacity, result, append, hostClears: true });
  }
  return caches;
}

/**
 * Maps each result that equals a parameter to that parameter. Donated parameters are left out: their memory is reused
 * anyway.
 */
function findAliases(graph: Graph, { donated }: BuildOptions): Map<number, number> {
  const aliases = new Map<number, number>();
  for (const [result, { type }] of graph.results.entries()) {
    const parameter = passedThrough(graph, result);
    if (parameter >= 0 && !donated?.has(parameter) && type.dtype !== NUMBER_DTYPE) aliases.set(result, parameter);
  }
  return aliases;
}

/** `graph` with an empty tensor for each result among `aliases`. */
const withoutAliases = (graph: Graph, aliases: ReadonlyMap<number, number>): Graph =>
  buildReplacement(graph, (b) => {
    const parameters = graph.parameters.map(({ type, name }) => b.builder.addParameter(type, name));
    const results = walkAndEmit(b, graph, parameters, (_, op, operands) => b.clone(op, operands));
    return results.map((result, i) => (aliases.has(i) ? b.zeros({ dtype: "float32", shape: [0] }) : result));
  });

/**
 * Extracts the function that computes `starts`. It takes only the parameters that it needs, and `leaves` are their
 * indices in `graph`.
 */
function startsFunction(graph: Graph, starts: readonly Value[]): { graph: Graph; leaves: number[] } {
  const needed = withoutDeadCode(withoutChecks(new Graph({ ...graph, results: starts, signature: undefined })));
  const read = new Set([...needed.results, ...needed.operations.flatMap(({ inputs }) => inputs)]);
  const leaves = [...needed.parameters.keys()].filter((i) => read.has(needed.parameters[i]));
  const pruned = new Graph({ ...needed, parameters: leaves.map((i) => needed.parameters[i]) });
  const b = new Emitter(new GraphBuilder(`${graph.name}.starts`, graph.dialect));
  const parameters = pruned.parameters.map(({ type, name }) => b.builder.addParameter(type, name));
  addSizeParameter(b, namedSizesOf(graph).map(namedDim));
  const results = walkAndEmit(b, pruned, parameters, (_, op, operands) => b.clone(op, operands));
  return { graph: b.builder.finalize(results), leaves };
}

/** Renumbers the inputs of `program` to read the caller's `leaves`. The input that only passes sizes gets -1. */
function withLeaves(program: Program, leaves: readonly number[]): Program {
  const inputs = program.manifest.inputs.map((slot) => ({ ...slot, leaf: leaves[slot.leaf] ?? -1 }));
  return { ...program, manifest: { ...program.manifest, inputs } };
}

/** Gives `program`, which was compiled from a rewrite of `graph`, the types and conditions of the original `graph`. */
function withDeclaredTypes(program: Program, graph: Graph, resident: ResidentResults): Program {
  const { manifest } = withLeaves(program, [...graph.parameters.keys()]);
  const typeOf = ({ type }: Value) => ({ dtype: type.dtype, shape: type.shape.map(toSize) });
  const inputs = manifest.inputs.map((slot) =>
    slot.number || slot.leaf < 0 ? slot : { ...slot, ...typeOf(graph.parameters[slot.leaf]) },
  );
  const isLinear = program.target.memory === "linear";
  // On wasm, the runtime passes a growing buffer as both input and output. On a GPU, the output `reuses` the input.
  const grown = new Set(isLinear ? resident.appends.map(({ output }) => output) : []);
  // On a GPU, an alias output stays empty, or each call would allocate a buffer for it.
  const empty = new Set(isLinear ? [] : resident.aliases.map(({ output }) => output));
  const outputs = manifest.outputs.map((slot, i) => ({
    ...slot,
    ...(!empty.has(i) && typeOf(graph.results[i])),
    reuses: grown.has(i) ? undefined : slot.reuses,
  }));
  return { ...program, manifest: { ...manifest, inputs, outputs, conditions: conditionsOf(graph), resident } };
}

/**
 * Compiles `graph` for resident tensors. If write positions depend on data, it also returns a second program, made by
 * `buildStarts`, which the runtime calls first to learn them.
 */
export function residentPrograms(graph: Graph, options: BuildOptions, build: Build, buildStarts = build): Program[] {
  // The options that watch kernels would show the unwritten part of a buffer.
  const isWatched = Object.values(options.debug ?? {}).some(Boolean);
  if (isWatched || namedSizesOf(graph).length === 0) return [build(graph, options)];
  // A program with stages updates nothing in place.
  if (bindsSizes(graph)) return [build(graph, options)];
  const aliases = findAliases(graph, options);
  const stripped = aliases.size > 0 ? withoutAliases(graph, aliases) : graph;
  const caches = findCaches(stripped);
  if (caches.size + aliases.size === 0) return [build(graph, options)];

  const donated = new Map(options.donated);
  for (const [parameter, { append }] of caches) donated.set(parameter, append.result);
  const program = build(caches.size > 0 ? withBuffers(stripped, caches) : stripped, { ...options, donated });
  const { inputs, outputs } = program.manifest;
  const inputOf = (parameter: number): number => inputs.findIndex(({ leaf }) => leaf === parameter);
  const isInPlace = [...caches].every(
    ([parameter, { append }]) => outputs[append.result].reuses === inputOf(parameter),
  );
  if (!isInPlace) return [build(graph, options)];

  const starts = [...new Set([...caches.values()].flatMap(({ append }) => append.starts ?? []))];
  const appends = [...caches].map(
    ([parameter, { axis, capacity, append }]): ResidentAppend => ({
      input: inputOf(parameter),
      output: append.result,
      axis,
      capacity,
      starts: append.starts && starts.indexOf(append.starts),
    }),
  );
  const shared = [...aliases].map(([output, parameter]) => ({ input: inputOf(parameter), output }));
  const main = withDeclaredTypes(program, graph, { appends, aliases: shared });
  if (starts.length === 0) return [main];
  const extracted = startsFunction(stripped, starts);
  const quiet = { ...options, donated: undefined, dump: undefined };
  return [main, withLeaves(buildStarts(extracted.graph, quiet), extracted.leaves)];
}
