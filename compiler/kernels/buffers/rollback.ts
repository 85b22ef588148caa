import { addDims, type Dim, mulDims, provablyAtMost } from "../../ir/dim.ts";
import { ExprBuilder } from "../../loops/builder.ts";
import { type Buffer, newBuffer } from "../../loops/expr.ts";
import { atomIndex, flatten, loopsOver, ZERO } from "../../loops/index-math.ts";
import { extentOf } from "../../loops/loops.ts";
import type { Store } from "../../loops/routine.ts";
import type { TargetLimits } from "../../target.ts";
import {
  auxiliaryMap,
  buffersOf,
  buffersWritten,
  isKernel,
  type Kernel,
  kernelsOf,
  membersOf,
  type ProgramStep,
  storesOf,
} from "../kernel.ts";
import type { BufferPlan } from "./plan.ts";

// A call that fails a check must leave its state unchanged. To update that state in place all the same, the program
// keeps an undo log of each update:
//
//   positions[i] = at(i); saved[i] = cache[at(i)]        added
//   cache[at(i)] = fresh[i]
//   …the rest of the function, with its checks…
//   if (status != 0) cache[positions[i]] = saved[i]      added, for the last update first

/** What one store of a kernel overwrites, with an entry for each point of that kernel. */
export interface UndoLog {
  readonly writer: Kernel;
  readonly store: Store;
  /** `NOWHERE` for a point that stored nothing. */
  readonly positions: Buffer;
  readonly saved: Buffer;
  /** Set if the writer stands in a branch, and so may not run. */
  readonly conditional: boolean;
}

const NOWHERE = -1;

/** Returns the kernel that fills a log. It runs before the writer, so points that store to one element all save its old value. */
function saveKernel({ writer: { builder: k, outer }, store, positions, saved }: UndoLog): Kernel {
  const entry = flatten(
    outer.map(atomIndex),
    outer.map(({ extent }) => extent),
  );
  const { buffer, index, condition = k.constant("bool", 1) } = store;
  const stores = [
    { buffer: positions, index: entry, value: k.select(condition, k.index(index), NOWHERE) },
    { buffer: saved, index: entry, value: k.where(condition, () => k.load(buffer, index), 0) },
  ];
  return auxiliaryMap(k, outer, stores);
}

/** Returns the kernel that marks a log as empty, in case its writer does not run. */
function clearKernel({ positions }: UndoLog): Kernel {
  const { variables, index } = loopsOver([positions.size]);
  const k = new ExprBuilder(variables);
  const stores = [{ buffer: positions, index: index[0], value: k.constant("i32", NOWHERE) }];
  return auxiliaryMap(k, variables, stores);
}

/** Returns the kernel that plays a log back after a failure. Entries for one element are equal, so their order does not matter. */
function restoreKernel({ store: { buffer }, positions, saved }: UndoLog, status: Buffer): Kernel {
  const { variables, index } = loopsOver([positions.size]);
  const k = new ExprBuilder(variables);
  const position = k.load(positions, index[0]);
  const condition = k.and(k.compare("ne", k.load(status, ZERO), 0), k.compare("ne", position, NOWHERE));
  const stores = [{ buffer, index: k.position(position), value: k.load(saved, index[0]), condition }];
  return auxiliaryMap(k, variables, stores);
}

/**
 * Returns the logs that undo every store to the memory of `output`, in program order. Returns `undefined` if a loop
 * stores there, which would need a log for each trip, or if the logs would be as large as a copy of `output`.
 */
export function undoLogsOf(output: Buffer, plan: BufferPlan, limits: TargetLimits): UndoLog[] | undefined {
  const location = plan.locations.get(output);
  const storesThere = (kernel: Kernel) =>
    storesOf(kernel).filter(({ buffer }) => plan.locations.get(buffer) === location);
  const logs: UndoLog[] = [];

  function addLogs(step: ProgramStep, conditional: boolean): boolean {
    if (!isKernel(step) && step.control === "branch") return step.branches.flat().every((own) => addLogs(own, true));
    if (isKernel(step) && step.kind === "bundle") return membersOf(step).every((own) => addLogs(own, conditional));
    if (!isKernel(step) || (step.kind !== "map" && step.kind !== "scatter")) {
      return kernelsOf([step])
        .flatMap(buffersWritten)
        .every((buffer) => plan.locations.get(buffer) !== location);
    }
    const points = extentOf(step.outer);
    for (const store of storesThere(step)) {
      const positions = newBuffer("int32", points);
      logs.push({ writer: step, store, positions, saved: newBuffer(output.dtype, points), conditional });
    }
    return true;
  }

  if (!plan.steps.every((step) => addLogs(step, false))) return undefined;
  const entries = logs.reduce<Dim>((sum, { saved }) => addDims(sum, saved.size), 0);
  const canBind = logs.every((log) => buffersOf(saveKernel(log)).length <= limits.buffers);
  return canBind && !provablyAtMost(output.size, entries) ? logs : undefined;
}

/** `plan` with the kernels that fill `logs` and play them back. A log is needed until the end, so it gets new slots. */
export function withRollback(
  plan: BufferPlan,
  logs: readonly UndoLog[],
  status: Buffer,
  limits: TargetLimits,
): BufferPlan {
  if (logs.length === 0) return plan;
  const locations = new Map(plan.locations);
  const slots = [...plan.slots];
  for (const buffer of logs.flatMap(({ positions, saved }) => [positions, saved])) {
    locations.set(buffer, { kind: "slot", index: slots.length });
    slots.push(mulDims(buffer.size, limits.elementBytes(buffer.dtype)));
  }
  const withSaves = (block: readonly ProgramStep[]): ProgramStep[] =>
    block.flatMap((step): ProgramStep | ProgramStep[] => {
      if (isKernel(step))
        return [...logs.filter(({ writer }) => membersOf(step).includes(writer)).map(saveKernel), step];
      return step.control === "branch" ? { ...step, branches: step.branches.map(withSaves) } : step;
    });
  const steps = [
    ...logs.filter(({ conditional }) => conditional).map(clearKernel),
    ...withSaves(plan.steps),
    ...logs.toReversed().map((log) => restoreKernel(log, status)),
  ];
  return { ...plan, steps, locations, slots };
}
