import { dataSizesOf } from "../../ir/data-sizes.ts";
import { atTypicalSizes, mulDims, productOf } from "../../ir/dim.ts";
import { getOrCompute } from "../../ir/maps.ts";
import type { Buffer } from "../../loops/expr.ts";
import type { TargetLimits } from "../../target.ts";
import {
  buffersRead,
  buffersWritten,
  isKernel,
  isLoopCondition,
  type Kernel,
  kernelsOf,
  type LoopStep,
  membersOf,
  type ProgramStep,
  type StageStep,
} from "../kernel.ts";
import { describeKernel } from "../print.ts";
import { stagesOpenedBy } from "../stages.ts";
import type { BufferPlan, Donations } from "./plan.ts";

// Checks a buffer plan without the liveness analysis that made it. It walks the steps as they were before the plan, tracks
// which buffers each piece of memory holds, and fails where a buffer is read after another has overwritten it.

/** What memory may hold at one point of a program, over all paths that reach that point. */
interface MemoryState {
  /** The buffers whose elements each piece of memory holds. A dropped copy makes that more than one. */
  readonly contents: Map<unknown, ReadonlySet<Buffer>>;
  /** The buffers that have been overwritten, each with the kernel that did it. */
  readonly overwritten: Map<Buffer, Kernel>;
  /** The stages that are sure to have allocated their buffers. */
  readonly allocated: Set<StageStep>;
}

const copyOf = ({ contents, overwritten, allocated }: MemoryState): MemoryState => ({
  contents: new Map(contents),
  overwritten: new Map(overwritten),
  allocated: new Set(allocated),
});

/** Merges `other` into `state`, as where two paths meet. Only the buffers that `includes` accepts are merged. */
function join(state: MemoryState, other: MemoryState, includes = (_: Buffer): boolean => true): MemoryState {
  for (const [memory, buffers] of other.contents) {
    const own = state.contents.get(memory);
    if (own !== buffers) state.contents.set(memory, new Set([...(own ?? []), ...[...buffers].filter(includes)]));
  }
  for (const [buffer, kernel] of other.overwritten) if (includes(buffer)) state.overwritten.set(buffer, kernel);
  for (const stage of state.allocated) if (!other.allocated.has(stage)) state.allocated.delete(stage);
  return state;
}

function reject(fault: string): never {
  throw new Error(`The buffer plan is wrong: ${fault}. This is a bug in tracefuse.`);
}

const bufferName = ({ id, dtype, size }: Buffer): string => `buffer ${id} (${dtype}[${size}])`;
const kernelName = (kernel: Kernel): string => `the kernel "${describeKernel(kernel)}"`;

/** Whether `kernel` stores to every element of `buffer`, so that it does not matter what that held. */
const fills = (kernel: Kernel, buffer: Buffer): boolean =>
  kernel.kind === "linalg" ||
  (kernel.kind === "map" &&
    productOf(kernel.outer.map(({ extent }) => extent)) === buffer.size &&
    kernel.stores.some((store) => store.buffer === buffer && !store.condition && !store.combine));

class PlanVerifier {
  readonly #plan: BufferPlan;
  readonly #remaining: ReadonlySet<Kernel>;

  constructor(plan: BufferPlan) {
    this.#plan = plan;
    this.#remaining = new Set(kernelsOf(plan.steps));
  }

  /** Returns a key that is equal for two buffers if they share memory. */
  memoryOf(buffer: Buffer): unknown {
    const { locations, reused } = this.#plan;
    const location = locations.get(buffer) ?? reject(`${bufferName(buffer)} has no location`);
    if (location.kind === "constant" || location.kind === "status") return location;
    for (const [output, input] of location.kind === "output" ? reused : []) {
      const own = locations.get(output);
      if (own?.kind === "output" && own.index === location.index) return this.memoryOf(input);
    }
    return `${location.kind} ${location.index}`;
  }

  /** Notes that the memory of `buffer` holds its elements. */
  markValid(state: MemoryState, buffer: Buffer): void {
    const memory = this.memoryOf(buffer);
    state.contents.set(memory, new Set(state.contents.get(memory)).add(buffer));
    state.overwritten.delete(buffer);
  }

  read(state: MemoryState, buffer: Buffer, reader: () => string): void {
    const stage = this.#plan.allocatedBy.get(buffer);
    if (stage && !state.allocated.has(stage))
      reject(`${reader()} needs ${bufferName(buffer)}, which may not be allocated`);
    const culprit = state.overwritten.get(buffer);
    if (culprit && buffer.size !== 0) {
      reject(`${reader()} needs ${bufferName(buffer)}, which ${kernelName(culprit)} has overwritten`);
    }
  }

  /** Returns the state after `steps`. It may modify `before`. */
  walk(steps: readonly ProgramStep[], before: MemoryState): MemoryState {
    let state = before;
    for (const step of steps) {
      if (isKernel(step)) {
        if (this.#remaining.has(step)) this.#kernel(step, state);
        else this.#droppedCopy(step, state);
      } else if (step.control === "stage") {
        for (const value of step.values) this.read(state, value, () => "a stage");
        for (const stage of stagesOpenedBy(step)) state.allocated.add(stage);
      } else if (step.control === "branch") {
        this.read(state, step.index, () => "a branch");
        state = step.branches.map((branch) => this.walk(branch, copyOf(state))).reduce((a, b) => join(a, b));
      } else {
        state = this.#loop(step, state);
      }
    }
    return state;
  }

  #kernel(kernel: Kernel, state: MemoryState): void {
    const written = buffersWritten(kernel);
    const needed = [
      ...buffersRead(kernel),
      ...written.filter((buffer) => !membersOf(kernel).some((member) => fills(member, buffer))),
    ];
    for (const buffer of needed) this.read(state, buffer, () => kernelName(kernel));
    for (const buffer of written) {
      const memory = this.memoryOf(buffer);
      for (const other of state.contents.get(memory) ?? []) state.overwritten.set(other, kernel);
      state.contents.delete(memory);
      this.markValid(state, buffer);
    }
    // The points of a kernel run in any order, so none of its stores may overwrite another buffer that it uses.
    for (const buffer of [...needed, ...written]) this.read(state, buffer, () => kernelName(kernel));
  }

  #droppedCopy(kernel: Kernel, state: MemoryState): void {
    const [{ buffer, index, value }, ...others] = kernel.stores;
    const isCopy = others.length === 0 && fills(kernel, buffer) && value.op === "load" && value.index.key === index.key;
    if (!isCopy) reject(`${kernelName(kernel)} is left out, but is not a copy`);
    if (this.memoryOf(value.buffer) !== this.memoryOf(buffer)) {
      reject(`the copy of ${bufferName(value.buffer)} to ${bufferName(buffer)} is left out, but they lie apart`);
    }
    this.read(state, value.buffer, () => "a copy that is left out");
    this.markValid(state, buffer);
  }

  #loop({ repeats, body }: LoopStep, entry: MemoryState): MemoryState {
    const test = (state: MemoryState): MemoryState => {
      if (!isLoopCondition(repeats)) return state;
      const after = this.walk(repeats.steps, state);
      this.read(after, repeats.flag, () => "the condition of a loop");
      return after;
    };
    // Only buffers from before the loop carry over to the next trip. Each trip writes the others afresh.
    const outer = new Set([
      ...[...entry.contents.values()].flatMap((buffers) => [...buffers]),
      ...entry.overwritten.keys(),
    ]);
    const afterTrip = this.walk(body, test(copyOf(entry)));
    // A second trip meets what the first has overwritten, and a third would meet nothing new.
    const exit = test(join(entry, afterTrip, (buffer) => outer.has(buffer)));
    this.walk(body, copyOf(exit));
    return exit;
  }
}

/** Throws unless `plan` gives the results that `steps` would if every buffer had memory of its own. */
export function verifyPlan(
  steps: readonly ProgramStep[],
  initialized: readonly Buffer[],
  limits: TargetLimits,
  donations: Donations,
  plan: BufferPlan,
): void {
  const stageOfSlot = new Map<number, StageStep | undefined>();
  for (const [buffer, location] of plan.locations) {
    if (location.kind === "slot") {
      const stage = plan.allocatedBy.get(buffer);
      if (getOrCompute(stageOfSlot, location.index, () => stage) !== stage)
        reject(`slot ${location.index} is in two stages`);
      if (!dataSizesOf(plan.slots[location.index]).every((name) => stage?.known.has(name))) {
        reject(`slot ${location.index} is allocated before its size is known`);
      }
    }
    const bytes = mulDims(buffer.size, limits.elementBytes(buffer.dtype));
    if (location.kind === "slot" && atTypicalSizes(bytes) > atTypicalSizes(plan.slots[location.index])) {
      reject(`${bufferName(buffer)} does not fit slot ${location.index}`);
    }
  }
  for (const [output, input] of plan.reused) {
    if (!donations.allows(input, output))
      reject(`an output takes the place of ${bufferName(input)}, which is not donated`);
  }
  const verifier = new PlanVerifier(plan);
  const start: MemoryState = { contents: new Map(), overwritten: new Map(), allocated: new Set() };
  for (const buffer of initialized) verifier.markValid(start, buffer);
  const end = verifier.walk(steps, start);
  const donated = new Set(plan.reused.values());
  for (const buffer of [...donations.outputs, ...initialized]) {
    if (!donated.has(buffer)) verifier.read(end, buffer, () => "the caller");
  }
}
