import { isInexact, NUMBER_DTYPE } from "../ir/dtype.ts";
import type { Graph, Operation, Value } from "../ir/graph.ts";
import { pathOf } from "../ir/names.ts";
import { isControl } from "../ir/operations.ts";
import { quoted } from "../ir/text/printer.ts";
import { formatType } from "../ir/types.ts";
import type { Buffer } from "../loops/expr.ts";
import { Emitter } from "../ops/emitter.ts";
import { newBuilder } from "../ops/index.ts";
import { rebuild } from "../ops/walk.ts";
import {
  buffersRead,
  buffersWritten,
  isKernel,
  isLoopCondition,
  type Kernel,
  kernelsOf,
  mapBlocks,
  type ProgramStep,
} from "./kernel.ts";
import { describeKernel, sourceLines } from "./print.ts";
import { type ProgramContext, stepsOf } from "./steps.ts";

// Implements the debug options that print or check the inputs and outputs of every kernel. The extra kernels are added
// after fusion and buffer planning. So the kernels under watch are the same as without the options, except that they
// are not bundled.

export interface WatchOptions {
  readonly printOutputs?: boolean;
  readonly checkInputNumerics?: boolean;
  readonly checkOutputNumerics?: boolean;
}

export const checksKernels = (watch: WatchOptions = {}): boolean =>
  Boolean(watch.checkInputNumerics || watch.checkOutputNumerics);

export const watchesKernels = (watch: WatchOptions = {}): boolean =>
  Boolean(watch.printOutputs) || checksKernels(watch);

function emitInputWatch(b: Emitter, watch: WatchOptions, value: Value, position: number, owner: string): void {
  if (!watch.checkInputNumerics || !isInexact(value.type.dtype)) return;
  b.op("check_numerics", [value], { message: `Input ${position}, ${formatType(value.type)}, of ${owner}` });
}

function emitOutputWatch(b: Emitter, watch: WatchOptions, value: Value, position: number, owner: string): void {
  const name = `Output ${position}, ${formatType(value.type)}, of ${owner}`;
  if (watch.printOutputs) b.op("print", [b.scalar(1, "bool"), value], { label: name });
  if (watch.checkOutputNumerics && isInexact(value.type.dtype)) b.op("check_numerics", [value], { message: name });
}

/** Whether both kernels write pieces of one op's result, as in a concatenation. It is complete only after the last piece. */
const writeSameResult = (a: ProgramStep | undefined, b: ProgramStep | undefined): boolean =>
  a !== undefined &&
  b !== undefined &&
  isKernel(a) &&
  isKernel(b) &&
  a.ops.at(-1) === b.ops.at(-1) &&
  buffersWritten(a)[0] === buffersWritten(b)[0];

/** If `step` is a `while`, makes it end once a check has failed, since its condition may then never become false. */
function stoppingOnFailure(step: ProgramStep): ProgramStep {
  if (isKernel(step) || step.control !== "loop" || !isLoopCondition(step.repeats)) return step;
  return { ...step, repeats: { ...step.repeats, checked: true } };
}

/** Returns `steps` with the checks and prints of `watch` around each kernel. */
export function watchSteps(context: ProgramContext, steps: readonly ProgramStep[], watch: WatchOptions): ProgramStep[] {
  const numbers = new Map(kernelsOf(steps).map((kernel, i) => [kernel, i]));

  /** Returns the steps that print or check `buffers`. `kernels` are one kernel, or all that write pieces of one result. */
  function watchers(
    kernels: readonly Kernel[],
    buffers: readonly Buffer[],
    emit: typeof emitInputWatch,
  ): ProgramStep[] {
    const ops = [...new Set(kernels.flatMap((kernel) => kernel.ops))];
    const first = numbers.get(kernels[0]);
    const last = numbers.get(kernels[kernels.length - 1]);
    const title = first === last ? `kernel ${first}` : `kernels ${first} to ${last}`;
    const owner = `${title} (${describeKernel({ ...kernels[0], ops })})`;
    const b = new Emitter(newBuilder("watch"));
    const known = new Map<Value, Buffer>();
    for (const [position, buffer] of buffers.entries()) {
      const stored = context.values.get(buffer);
      if (!stored) continue;
      const related =
        emit === emitInputWatch
          ? ops.filter((op) => op.inputs.includes(stored))
          : ops.filter((op) => op === stored.producer);
      b.origin = { location: [...related, ...ops.toReversed()].find((op) => op.location?.position)?.location };
      const value = b.builder.addParameter(stored.type);
      known.set(value, buffer);
      emit(b, watch, value, position, owner);
    }
    return stepsOf(context, b.builder.finalize([]), known, []);
  }

  const visit = (block: readonly ProgramStep[]): ProgramStep[] =>
    block.flatMap((step, i): ProgramStep | ProgramStep[] => {
      if (!isKernel(step)) {
        const watched = mapBlocks(step, visit);
        return checksKernels(watch) ? stoppingOnFailure(watched) : watched;
      }
      const tensors = (buffers: Buffer[]): Buffer[] => buffers.filter((buffer) => buffer !== context.status);
      const written = tensors(buffersWritten(step));
      // Skip copies of loop state, and the function's own checks and prints.
      if (step.ops.length === 0 || written.length === 0) return step;
      let start = i;
      while (writeSameResult(block[start - 1], step)) start--;
      const pieces = block.slice(start, i + 1) as Kernel[];
      return [
        ...watchers([step], tensors(buffersRead(step)), emitInputWatch),
        step,
        ...(writeSameResult(step, block[i + 1]) ? [] : watchers(pieces, written, emitOutputWatch)),
      ];
    });
  return visit(steps);
}

function describeOperation(op: Operation): string {
  const [line] = sourceLines([op]);
  return `${quoted(pathOf(op))}${line ? ` at ${line}` : ""}`;
}

/** For the interpreter, which has no kernels: `graph` with the checks and prints of `watch` around each op. */
export function watchOperations(graph: Graph, watch: WatchOptions = {}): Graph {
  if (!watchesKernels(watch)) return graph;
  return rebuild(graph, (b, op, inputs) => {
    if (op.traits.literal || op.traits.effect) return b.clone(op, inputs);
    if (isControl(op)) return b.clone(op, inputs, (region) => watchOperations(region, watch));
    const owner = describeOperation(op);
    for (const [i, input] of inputs.entries()) {
      if (input.type.dtype !== NUMBER_DTYPE) emitInputWatch(b, watch, input, i, owner);
    }
    const results = b.clone(op, inputs);
    for (const [i, result] of results.entries()) emitOutputWatch(b, watch, result, i, owner);
    return results;
  });
}
