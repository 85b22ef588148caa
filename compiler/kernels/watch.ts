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
  isCondition,
  isKernel,
  type Kernel,
  kernelsOf,
  type ProgramStep,
} from "./kernel.ts";
import { describeKernel, sourceLines } from "./print.ts";
import { type ProgramContext, stepsOf } from "./steps.ts";

// The debug options that look at every kernel. They add kernels of their own once fusion and the buffer plan are done, so
// the kernels that they look at are the ones that run without them, though not in bundles.

export interface Watch {
  readonly printOutputs?: boolean;
  readonly checkInputNumerics?: boolean;
  readonly checkOutputNumerics?: boolean;
}

export const checksKernels = (watch: Watch = {}): boolean =>
  Boolean(watch.checkInputNumerics || watch.checkOutputNumerics);

export const watchesKernels = (watch: Watch = {}): boolean => Boolean(watch.printOutputs) || checksKernels(watch);

function emitInputWatch(b: Emitter, watch: Watch, value: Value, position: number, owner: string): void {
  if (!watch.checkInputNumerics || !isInexact(value.type.dtype)) return;
  b.op("check_numerics", [value], { message: `Input ${position}, ${formatType(value.type)}, of ${owner}` });
}

function emitOutputWatch(b: Emitter, watch: Watch, value: Value, position: number, owner: string): void {
  const name = `Output ${position}, ${formatType(value.type)}, of ${owner}`;
  if (watch.printOutputs) b.op("print", [b.scalar(1, "bool"), value], { label: name });
  if (watch.checkOutputNumerics && isInexact(value.type.dtype)) b.op("check_numerics", [value], { message: name });
}

/** Whether both kernels write pieces of one op's result, which is whole only after the last such kernel. */
const arePieces = (a: ProgramStep | undefined, b: ProgramStep | undefined): boolean =>
  a !== undefined &&
  b !== undefined &&
  isKernel(a) &&
  isKernel(b) &&
  a.ops.at(-1) === b.ops.at(-1) &&
  buffersWritten(a)[0] === buffersWritten(b)[0];

/** `steps`, with the checks and prints of `watch` around each kernel. */
export function watchSteps(context: ProgramContext, steps: readonly ProgramStep[], watch: Watch): ProgramStep[] {
  const numbers = new Map(kernelsOf(steps).map((kernel, i) => [kernel, i]));

  /** `kernels` are one kernel, or the pieces of one result. */
  function watchers(
    kernels: readonly Kernel[],
    buffers: readonly Buffer[],
    emit: typeof emitInputWatch,
  ): ProgramStep[] {
    const ops = [...new Set(kernels.flatMap((kernel) => kernel.ops))];
    const [first, last] = [kernels[0], kernels[kernels.length - 1]].map((kernel) => numbers.get(kernel));
    const title = first === last ? `kernel ${first}` : `kernels ${first} to ${last}`;
    const owner = `${title} (${describeKernel({ ...kernels[0], ops })})`;
    const b = new Emitter(newBuilder("watch"));
    const known = new Map<Value, Buffer>();
    for (const [position, buffer] of buffers.entries()) {
      const held = context.values.get(buffer);
      if (!held) continue;
      const suspects =
        emit === emitInputWatch
          ? ops.filter((op) => op.inputs.includes(held))
          : ops.filter((op) => op === held.producer);
      b.origin = { location: [...suspects, ...ops.toReversed()].find((op) => op.location?.position)?.location };
      const value = b.builder.addParameter(held.type);
      known.set(value, buffer);
      emit(b, watch, value, position, owner);
    }
    return stepsOf(context, b.builder.finalize([]), known, []);
  }

  const visit = (block: readonly ProgramStep[]): ProgramStep[] =>
    block.flatMap((step, i): ProgramStep | ProgramStep[] => {
      if (!isKernel(step)) {
        if (step.control === "stage") return step;
        if (step.control === "branch") return { ...step, branches: step.branches.map(visit) };
        const { repeats: own } = step;
        const repeats = isCondition(own)
          ? { ...own, steps: visit(own.steps), checked: own.checked || checksKernels(watch) }
          : own;
        return { ...step, repeats, body: visit(step.body) };
      }
      const tensors = (buffers: Buffer[]): Buffer[] => buffers.filter((buffer) => buffer !== context.status);
      const written = tensors(buffersWritten(step));
      // What is left out only moves the state of a loop, or is a check or a print of the function's own.
      if (step.ops.length === 0 || written.length === 0) return step;
      let start = i;
      while (arePieces(block[start - 1], step)) start--;
      const pieces = block.slice(start, i + 1) as Kernel[];
      return [
        ...watchers([step], tensors(buffersRead(step)), emitInputWatch),
        step,
        ...(arePieces(step, block[i + 1]) ? [] : watchers(pieces, written, emitOutputWatch)),
      ];
    });
  return visit(steps);
}

function describeOperation(op: Operation): string {
  const [line] = sourceLines([op]);
  return `${quoted(pathOf(op))}${line ? ` at ${line}` : ""}`;
}

/** For the interpreter, which has no kernels: `graph` with the checks and prints of `watch` around each op. */
export function watchOperations(graph: Graph, watch: Watch = {}): Graph {
  if (!watchesKernels(watch)) return graph;
  return rebuild(graph, (b, op, inputs) => {
    if (op.traits.literal || op.traits.effect) return b.repeat(op, inputs);
    if (isControl(op)) return b.repeat(op, inputs, (region) => watchOperations(region, watch));
    const owner = describeOperation(op);
    for (const [i, input] of inputs.entries()) {
      if (input.type.dtype !== NUMBER_DTYPE) emitInputWatch(b, watch, input, i, owner);
    }
    const results = b.repeat(op, inputs);
    for (const [i, result] of results.entries()) emitOutputWatch(b, watch, result, i, owner);
    return results;
  });
}
