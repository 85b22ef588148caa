import { TracefuseError } from "../../runtime/errors.ts";
import {
  DISPATCH_WORK,
  type Dispatch,
  type GpuFunctionManifest,
  type GpuStep,
  type ScheduleChoice,
} from "../../runtime/gpu/manifest.ts";
import { hashBytes } from "../../runtime/weights.ts";
import { dependsOnData } from "../ir/data-sizes.ts";
import { type Dim, maxDim, mulDims, toSize } from "../ir/dim.ts";
import { addTo, getOrCompute } from "../ir/maps.ts";
import {
  buffersOf,
  isKernel,
  isLoopCondition,
  type Kernel,
  type Program,
  type ProgramStep,
  type RoutineKernel,
  type StageStep,
  statementsOf,
} from "../kernels/kernel.ts";
import { kernelKey } from "../kernels/print.ts";
import { stagesOf, stagesOfKernels } from "../kernels/stages.ts";
import { type LoopNumbers, loopNumbers, routineLoops } from "../kernels/time-limit.ts";
import { type Buffer, newBuffer } from "../loops/expr.ts";
import type { ConstantTable } from "./constants.ts";
import type { EntryPoint, ModuleText } from "./entry-points.ts";
import { dispatchPlans } from "./families.ts";
import type { DispatchPlan } from "./family.ts";
import { planRestart, planSlice, progressWords } from "./routine/sliced.ts";
import { isTimed, type SchedulePolicy, type Shortlists, shortlistsOf } from "./shortlists.ts";
import { stageFields } from "./stages.ts";
import { isDivisible, mayRunLong, workOf } from "./watchdog.ts";

// Turns the steps of a program into the list of dispatches, loops and branches that `runtime/gpu/` runs.

/** The parts of a `WgslBuild` that all its programs add to. */
export interface ModuleParts {
  readonly text: ModuleText;
  readonly constants: ConstantTable;
  readonly kernelOf: Map<Dispatch, Kernel>;
  readonly entryPoints: Map<Kernel, number[]>;
}

/**
 * The entry points of each candidate schedule of a kernel. If there are several, `choice` is their position in the
 * manifest's `choices`.
 */
interface WrittenKernel {
  readonly buffers: readonly Buffer[];
  readonly candidates: readonly (readonly EntryPoint[])[];
  readonly choice?: number;
}

type BufferRef = Dispatch["buffers"][number];

/**
 * Builds the manifest of one program. It may add two slots after those of the buffer plan. The first holds the partial
 * sums of whichever split product is running, and the second the progress of whichever sliced routine is.
 */
export class ManifestBuilder {
  readonly #program: Program;
  readonly #module: ModuleParts;
  readonly #policy: SchedulePolicy;
  readonly #loopNumbers: LoopNumbers | undefined;
  readonly #stages: readonly StageStep[];
  readonly #stageOfKernel: ReadonlyMap<Kernel, StageStep>;
  /** It is empty if no routine runs in slices. */
  readonly #progress: Buffer;
  readonly #choices: ScheduleChoice[] = [];
  /** By a key that is equal for kernels that can share their code. */
  readonly #written = new Map<string, WrittenKernel>();
  /** The size of the slot of partial sums, and what each stage must enlarge it to. */
  #partBytes: Dim = 0;
  readonly #stagedPartBytes = new Map<StageStep, Dim>();
  #mayNotEnd = false;

  constructor(program: Program, module: ModuleParts, policy: SchedulePolicy) {
    const { kernels, steps } = program;
    this.#program = program;
    this.#module = module;
    this.#loopNumbers = loopNumbers(program);
    this.#stages = stagesOf(steps);
    this.#stageOfKernel = stagesOfKernels(steps);
    // A stage allocates buffers during the call, so a timing run could not know their sizes.
    this.#policy = isTimed(policy) && this.#stages.length > 0 ? "by-size" : policy;
    const hasSlices = this.#loopNumbers !== undefined || kernels.some(mayRunLong);
    const words = hasSlices ? kernels.reduce((most, kernel) => Math.max(most, progressWords(kernel)), 1) : 0;
    this.#progress = newBuffer("int32", words);
  }

  build(): GpuFunctionManifest {
    const { manifest, steps, slots } = this.#program;
    const dispatches = this.#convert(steps);
    const progressBytes = mulDims(this.#progress.size, 4);
    const allSlots = [...slots];
    if (progressBytes !== 0) allSlots.push(this.#partBytes, progressBytes);
    else if (this.#partBytes !== 0) allSlots.push(this.#partBytes);
    return {
      ...manifest,
      ...stageFields(this.#program, this.#stagedPartBytes),
      slots: allSlots.map((bytes) => (dependsOnData(bytes) ? 0 : toSize(bytes))),
      dispatches,
      ...(this.#choices.length > 0 && { choices: this.#choices }),
      ...(this.#mayNotEnd && { mayNotEnd: true }),
    };
  }

  #convert(steps: readonly ProgramStep[]): GpuStep[] {
    return steps.flatMap((step): GpuStep | GpuStep[] => {
      if (isKernel(step)) return step.kind === "routine" ? this.#routineSteps(step) : this.#dispatchesOf(step);
      if (step.control === "stage")
        return { stage: this.#stages.indexOf(step), values: step.values.map((value) => this.#refTo(value)) };
      if (step.control === "branch")
        return { index: this.#refTo(step.index), branches: step.branches.map((branch) => this.#convert(branch)) };
      const { repeats } = step;
      const loop = this.#loopNumbers?.get(step);
      if (!isLoopCondition(repeats)) return { loop, trips: toSize(repeats), body: this.#convert(step.body) };
      this.#mayNotEnd = true;
      return {
        loop,
        test: this.#convert(repeats.steps),
        flag: this.#refTo(repeats.flag),
        body: this.#convert(step.body),
      };
    });
  }

  /**
   * A routine that may run long, or that has loops under a timeout, becomes a host loop that dispatches one slice at a
   * time.
   */
  #routineSteps(kernel: RoutineKernel): GpuStep[] {
    if (kernel.ops.some(({ kind }) => kind === "while")) this.#mayNotEnd = true;
    const loops = this.#loopNumbers;
    const numbers = loops ? routineLoops(statementsOf(kernel)).map((loop) => loops.get(loop) as number) : [];
    if (numbers.length === 0 && !mayRunLong(kernel)) return this.#dispatchesOf(kernel);
    const plans = [planRestart(this.#progress), planSlice(kernel, this.#progress, loops !== undefined)];
    const [restart, slice] = this.#dispatchesOf(kernel, plans);
    const flag = this.#refTo(this.#progress);
    if (!loops) return [restart, { test: [slice], flag, body: [] }];
    if (numbers.length === 1) return [restart, { test: [slice], flag, body: [], loop: numbers[0] }];
    // Between slices the flag holds the number of one of the routine's loops, counted from 1. An empty branch on it
    // tells the runtime which loop to name if time runs out.
    const reported = [numbers[0], ...numbers];
    const report = { index: flag, branches: reported.map(() => []), loops: reported };
    return [restart, { test: [slice], flag, body: [report] }];
  }

  /** The dispatches of every candidate of `kernel`, or of `plans` if they are given. */
  #dispatchesOf(kernel: Kernel, plans?: DispatchPlan[]): Dispatch[] {
    const buffers = buffersOf(kernel);
    const written = kernel.kind === "routine" ? this.#write(kernel, plans) : this.#writeOnce(kernel);
    const { choice } = written;
    const refToBinding = (binding: Buffer): BufferRef => {
      // The code may have been written for an identical kernel, whose buffers correspond by position.
      const buffer = buffers[written.buffers.indexOf(binding)] ?? binding;
      if (choice === undefined || this.#program.locations.has(buffer)) return this.#refTo(buffer, kernel);
      // The runtime enlarges the slot for the candidate that it picks, so a call never pays for the partial sums of
      // another.
      return this.#partsSlot(4);
    };
    return written.candidates.flatMap((entries, candidate) =>
      entries.map(({ position, groups, bindings, usesSizes }): Dispatch => {
        const refs = bindings.map(refToBinding);
        const dispatch: Dispatch = {
          kernel: position,
          groups: toSize(groups),
          ...workFields(kernel, groups),
          buffers: usesSizes ? [...refs, ["sizes", 0]] : refs,
          ...(choice !== undefined && { when: [choice, candidate] }),
        };
        addTo(this.#module.entryPoints, kernel, position);
        this.#module.kernelOf.set(dispatch, kernel);
        return dispatch;
      }),
    );
  }

  #writeOnce(kernel: Kernel): WrittenKernel {
    const key = `${buffersOf(kernel).map(({ size }) => size)}\n${kernelKey(kernel, this.#program.locations)}`;
    return getOrCompute(this.#written, key, () => this.#write(kernel));
  }

  #write(kernel: Kernel, plans?: DispatchPlan[]): WrittenKernel {
    const program = this.#program;
    const buffers = buffersOf(kernel);
    const shortlists =
      plans || this.#stageOfKernel.get(kernel) ? undefined : shortlistsOf(kernel, program, this.#policy);
    if (!shortlists) {
      const entries = this.#module.text.write(kernel, plans ?? dispatchPlans(kernel, program), program);
      return { buffers, candidates: [entries] };
    }
    const candidates = this.#writeCandidates(kernel, shortlists);
    this.#choices.push(choiceOf(shortlists, candidates, program));
    return { buffers, candidates, choice: this.#choices.length - 1 };
  }

  /** A candidate that needs more bindings than the device has is replaced by the first. */
  #writeCandidates(kernel: Kernel, { candidates }: Shortlists): EntryPoint[][] {
    const program = this.#program;
    const written: EntryPoint[][] = [];
    for (const { family, schedule } of candidates) {
      try {
        written.push(this.#module.text.write(kernel, family.emit(schedule, kernel, program.target), program));
      } catch (error) {
        if (written.length === 0 || !(error instanceof TracefuseError && error.code === "device-limit")) throw error;
        written.push(written[0]);
      }
    }
    return written;
  }

  /** How the manifest refers to `buffer`. One that the buffer plan does not know holds the partial sums of `kernel`. */
  #refTo(buffer: Buffer, kernel?: Kernel): BufferRef {
    const { locations, slots } = this.#program;
    if (buffer === this.#progress) return ["slot", slots.length + 1];
    const location = locations.get(buffer);
    if (location?.kind === "constant") return ["constant", this.#module.constants.numberOf(location.data, buffer)];
    if (location) return [location.kind, location.kind === "status" ? 0 : location.index];

    const bytes = mulDims(buffer.size, 4);
    const stage = kernel && dependsOnData(buffer.size) ? this.#stageOfKernel.get(kernel) : undefined;
    if (!stage) return this.#partsSlot(bytes);
    this.#stagedPartBytes.set(stage, maxDim(this.#stagedPartBytes.get(stage) ?? 0, bytes));
    // The slot must exist before a stage can enlarge it.
    return this.#partsSlot(4);
  }

  /** The slot of partial sums, which will have at least `bytes`. */
  #partsSlot(bytes: Dim): BufferRef {
    this.#partBytes = maxDim(this.#partBytes, bytes);
    return ["slot", this.#program.slots.length];
  }
}

/** What the runtime needs to keep a dispatch of `kernel` from running too long. */
function workFields(kernel: Kernel, groups: Dim): Pick<Dispatch, "work" | "divisible"> {
  const work = workOf(kernel);
  if (typeof work === "number" && work < DISPATCH_WORK) return {};
  return { work: toSize(work), ...(isDivisible(kernel, groups) && { divisible: true }) };
}

/**
 * The manifest entry from which the runtime picks one of `candidates`. A binding that is not in the buffer plan holds
 * partial sums.
 */
function choiceOf(
  { symbols, shortlists, terms }: Shortlists,
  candidates: WrittenKernel["candidates"],
  { locations, slots }: Program,
): ScheduleChoice {
  const parts = candidates.map((entries) =>
    entries
      .flatMap(({ bindings }) => bindings.filter((buffer) => !locations.has(buffer)))
      .reduce<Dim>((most, { size }) => maxDim(most, mulDims(size, 4)), 0),
  );
  const choice = { symbols, shortlists, parts: parts.map(toSize), partsSlot: slots.length };
  if (terms === undefined) return choice;
  const code = candidates.flatMap((entries) => entries.map((entry) => entry.code)).join("");
  const hash = (hashBytes(new TextEncoder().encode(code)) >>> 0).toString(36);
  return { ...choice, timing: { hash, terms: toSize(terms) } };
}
