import { TracefuseError } from "../../runtime/errors.ts";
import { refuseDataSizes } from "../ir/data-sizes.ts";
import type { Graph } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import type { Phases } from "../ir/phases.ts";
import { sameType } from "../ir/types.ts";
import type { Program } from "../kernels/kernel.ts";
import { inputSlotsOf } from "../kernels/manifest.ts";
import type { BuildOptions, CompilerOptions } from "../options.ts";
import { programPhases } from "../pipeline.ts";
import type { Carries } from "./carry.ts";
import { withFlagConditions } from "./flags.ts";
import type { GrowingFunction } from "./growth.ts";

import type { ModelFunction } from "./index.ts";

// Compiles one method of an artefact. It becomes several programs, its variants, if one trace cannot serve all its sizes
// or both values of a bool input that picks a branch (a "flag").

type MethodOptions = CompilerOptions & Pick<BuildOptions, "onQuantized">;

/** Compiles `graph`, and records in its manifest which outputs are carried into which inputs. */
function* statefulProgram(graph: Graph, carries: Carries, options: CompilerOptions): Phases<Program> {
  if (carries.size > 0)
    refuseDataSizes(graph, "A prepared call has fixed buffers, so this function cannot carry state.");
  const program = yield* programPhases(graph, {
    ...options,
    rawInputs: true,
    awaitsResults: true,
    compactWeights: true,
    // A failed run must leave the state unchanged. A timeout stops a run before it could undo an in-place update.
    donated: options.timeout ? undefined : carries,
    rollsBack: true,
  });
  const { manifest } = program;
  const outputs = [...manifest.outputs];
  for (const [parameter, result] of carries) {
    outputs[result] = { ...outputs[result], carriesTo: manifest.inputs.findIndex(({ leaf }) => leaf === parameter) };
  }
  return { ...program, manifest: { ...manifest, outputs } };
}

/** The one program of a method whose cache grows. It has no variants, since a prepared call cannot change its function. */
export function* growingProgram(
  { graph, growth, declared }: GrowingFunction,
  carries: Carries,
  options: CompilerOptions,
): Phases<Program> {
  const program = yield* statefulProgram(graph, carries, options);
  const { manifest } = program;
  const inputs = manifest.inputs.map((slot) =>
    carries.has(slot.leaf) ? { ...slot, dtype: declared.parameters[slot.leaf].type.dtype } : slot,
  );
  const outputs = manifest.outputs.map((slot, i) => ({ ...slot, dtype: declared.results[i].type.dtype }));
  return { ...program, manifest: { ...manifest, inputs, outputs, growth } };
}

/** Whether a method that was declared for `usual` can run `other` too: it takes the same inputs, and keeps its state. */
function isInterchangeable(usual: Graph, other: Graph, carries: Carries): boolean {
  const slotsOf = (graph: Graph): string =>
    JSON.stringify([graph.signature, inputSlotsOf(graph).map(({ slot }) => slot)]);
  const keepsType = ([parameter, result]: [number, number]): boolean =>
    sameType(other.parameters[parameter].type, other.results[result].type);
  return slotsOf(usual) === slotsOf(other) && [...carries].every(keepsType);
}

/**
 * Compiles the variants of a method for one value of each flag. If an unusual variant fails to compile, its sizes stay
 * refused.
 */
function* sizeVariants(
  { graph, variants }: ModelFunction,
  carries: Carries,
  options: MethodOptions,
): Phases<Program[]> {
  const programs = [yield* statefulProgram(graph, carries, options)];
  for (const other of variants?.others() ?? []) {
    yield;
    if (!isInterchangeable(graph, other, carries)) continue;
    try {
      programs.push(yield* statefulProgram(other, carries, { ...options, onQuantized: undefined } as CompilerOptions));
    } catch (error) {
      if (!(error instanceof TracefuseError)) throw error;
    }
  }
  return programs;
}

/** Compiles all the variants of a method. Unlike an unusual size, each value of a flag must compile. */
export function* programsOf(method: ModelFunction, carries: Carries, options: MethodOptions): Phases<Program[]> {
  const first = yield* sizeVariants(method, carries, options);
  const all = method.variants?.forAllFlags() ?? [];
  if (all.length < 2) return first;
  const flags = [...new Set(all.flatMap((variants) => [...variants.flags.keys()]))];
  const programs = first.map((program) => withFlagConditions(program, all[0].flags, flags));
  for (const variants of all.slice(1)) {
    const { usual: graph } = variants;
    if (!isInterchangeable(method.graph, graph, carries)) {
      const names = flags.map((position) => graph.parameters[position].name).join(" and ");
      fail("unsupported", `The state of ${graph.name} changes its shape with ${names}. Fix that input, with --const.`);
    }
    const sized = yield* sizeVariants({ graph, variants }, carries, { ...options, onQuantized: undefined });
    programs.push(...sized.map((program) => withFlagConditions(program, variants.flags, flags)));
  }
  return programs;
}
