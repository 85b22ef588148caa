import { bindsSizes } from "../ir/data-sizes.ts";
import type { Graph, Value } from "../ir/graph.ts";
import { isCheck } from "../ir/operations.ts";
import { sizeOf } from "../ir/types.ts";
import { type Buffer, newBuffer } from "../loops/expr.ts";
import type { TargetInfo } from "../target.ts";
import { planBuffers } from "./buffers/plan.ts";
import { undoLogsOf, withRollback } from "./buffers/rollback.ts";
import { verifyPlan } from "./buffers/verify.ts";
import { type BufferLocation, kernelsOf, type Program } from "./kernel.ts";
import { inputSlotsOf, manifestOf } from "./manifest.ts";
import { logLayoutOf } from "./routines/log.ts";
import { type ProgramContext, stepsOf } from "./steps.ts";
import { checksKernels, type WatchOptions, watchesKernels, watchSteps } from "./watch.ts";

export interface ProgramOptions {
  /** Maps each donated parameter to the result that may reuse its memory, or to `"any"`. */
  readonly donated?: ReadonlyMap<number, number | "any">;
  /** Whether a run that fails a check must leave the donated parameters as they were. */
  readonly rollsBack?: boolean;
  readonly watch?: WatchOptions;
  /** Whether to verify the buffer plan. */
  readonly verify?: boolean;
}

/** Fuses a graph of primitives into kernels, and plans its memory. */
export function buildProgram(graph: Graph, target: TargetInfo, options: ProgramOptions = {}): Program {
  const { watch = {} } = options;
  // A stage can end the call midway, with no chance to undo an update in place.
  const donated = bindsSizes(graph) ? undefined : options.donated;
  const { limits } = target;
  const log = logLayoutOf(graph, watch.printOutputs);
  const context: ProgramContext = {
    limits,
    // The options that watch kernels read buffers between them.
    bundles: Boolean(limits.costlyLaunches) && !watchesKernels(watch),
    status: newBuffer("int32", log?.words ?? 1),
    checks: [],
    constants: new Map(),
    values: new Map(),
  };
  const locations = new Map<Buffer, BufferLocation>([[context.status, { kind: "status" }]]);
  const newBufferAt = ({ type }: Value, location: BufferLocation): Buffer => {
    const buffer = newBuffer(type.dtype, sizeOf(type));
    locations.set(buffer, location);
    return buffer;
  };
  const inputs = inputSlotsOf(graph).flatMap(({ value, slot }, index) =>
    value ? { value, slot, index, buffer: newBufferAt(value, { kind: "input", index }) } : [],
  );
  const outputs = graph.results.map((value, index) => newBufferAt(value, { kind: "output", index }));
  const steps = stepsOf(context, graph, new Map(inputs.map(({ value, buffer }) => [value, buffer])), outputs);
  for (const [buffer, data] of context.constants) locations.set(buffer, { kind: "constant", data });

  const inputOf = new Map<Buffer | undefined, (typeof inputs)[number]>(inputs.map((input) => [input.buffer, input]));
  const notInPlace = new Set<Buffer>();
  const allows = (input: Buffer, output: Buffer): boolean => {
    const slot = inputOf.get(input)?.slot;
    if (!slot || slot.number || notInPlace.has(output)) return false;
    const recipient = donated?.get(slot.leaf);
    return recipient === "any" || (recipient !== undefined && outputs[recipient] === output);
  };
  const donations = { outputs, allows };
  let planned = planBuffers(steps, locations, limits, donations);

  // If a failed check must leave the inputs unchanged, an output may reuse an input only if its updates can be undone.
  const needsRollback = options.rollsBack && (checksKernels(watch) || context.checks.some(isCheck));
  const undoLogs = (output: Buffer) => (needsRollback ? undoLogsOf(output, planned, limits) : []);
  for (const output of planned.reused.keys()) if (!undoLogs(output)) notInPlace.add(output);
  if (notInPlace.size > 0) planned = planBuffers(steps, locations, limits, donations);

  if (options.verify) {
    const initialized = [...inputs.map(({ buffer }) => buffer), ...context.constants.keys()];
    verifyPlan(steps, initialized, limits, donations, planned);
  }

  const logs = [...planned.reused.keys()].flatMap((output) => undoLogs(output) ?? []);
  const watched = watchesKernels(watch) ? { ...planned, steps: watchSteps(context, planned.steps, watch) } : planned;
  const { reused, ...plan } = withRollback(watched, logs, context.status, limits);
  // Kernels that were added for debugging or rollback come last, so that the others keep their numbers.
  const kernels = [...new Set([...kernelsOf(planned.steps), ...kernelsOf(plan.steps)])];
  const manifest = manifestOf(graph, context.checks, log);
  const outputSlots = manifest.outputs.map((slot, i) => {
    const input = inputOf.get(reused.get(outputs[i]));
    return input ? { ...slot, reuses: input.index } : slot;
  });
  return { ...plan, target, values: context.values, kernels, manifest: { ...manifest, outputs: outputSlots } };
}
