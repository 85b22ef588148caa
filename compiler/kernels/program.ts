import type { Graph, Value } from "../ir/graph.ts";
import { sizeOf } from "../ir/types.ts";
import { type Buffer, newBuffer } from "../loops/expr.ts";
import type { TargetInfo } from "../target.ts";
import { planBuffers } from "./buffers/plan.ts";
import { type BufferLocation, kernelsOf, type Program } from "./kernel.ts";
import { inputsOf, manifestOf } from "./manifest.ts";
import { logLayoutOf } from "./routines/log.ts";
import { type ProgramContext, stepsOf } from "./steps.ts";
import { type Watch, watchesKernels, watchSteps } from "./watch.ts";

/**
 * Fuses a graph of primitives into kernels, and plans its memory. A result may be computed in place of a `donated`
 * parameter.
 */
export function buildProgram(
  graph: Graph,
  target: TargetInfo,
  donated: ReadonlyMap<number, number | "any"> = new Map(),
  watch: Watch = {},
): Program {
  const { limits } = target;
  const log = logLayoutOf(graph, watch.printOutputs);
  const context: ProgramContext = {
    limits,
    status: newBuffer("int32", log?.words ?? 1),
    checks: [],
    constants: new Map(),
    values: new Map(),
  };
  const locations = new Map<Buffer, BufferLocation>([[context.status, { kind: "status" }]]);
  const placed = ({ type }: Value, location: BufferLocation): Buffer => {
    const buffer = newBuffer(type.dtype, sizeOf(type));
    locations.set(buffer, location);
    return buffer;
  };
  const inputs = inputsOf(graph).flatMap(({ value, slot }, index) =>
    value ? { value, slot, index, buffer: placed(value, { kind: "input", index }) } : [],
  );
  const outputs = graph.results.map((value, index) => placed(value, { kind: "output", index }));
  const all = stepsOf(context, graph, new Map(inputs.map(({ value, buffer }) => [value, buffer])), outputs);
  for (const [buffer, data] of context.constants) locations.set(buffer, { kind: "constant", data });

  const inputOf = new Map<Buffer | undefined, (typeof inputs)[number]>(inputs.map((input) => [input.buffer, input]));
  const allows = (input: Buffer, output: Buffer): boolean => {
    const slot = inputOf.get(input)?.slot;
    const taker = slot && !slot.number ? donated.get(slot.leaf) : undefined;
    return taker === "any" || (taker !== undefined && outputs[taker] === output);
  };
  const { reused, ...plan } = planBuffers(all, locations, limits, { outputs, allows });
  const steps = watchesKernels(watch) ? watchSteps(context, plan.steps, watch) : plan.steps;
  // Those that watch come last, so that the others keep their numbers.
  const kernels = [...new Set([...kernelsOf(plan.steps), ...kernelsOf(steps)])];
  const manifest = manifestOf(graph, context.checks, log);
  const slots = manifest.outputs.map((slot, i) => {
    const input = inputOf.get(reused.get(outputs[i]));
    return input ? { ...slot, reuses: input.index } : slot;
  });
  return { ...plan, target, values: context.values, steps, kernels, manifest: { ...manifest, outputs: slots } };
}
