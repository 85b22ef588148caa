import type { TypedArray } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import {
  DISPATCH_WORK,
  type Dispatch,
  type GpuConstant,
  type GpuFunctionManifest,
  type GpuStep,
  KERNEL_MARK,
  type ScheduleChoice,
} from "../../runtime/gpu/manifest.ts";
import { hashBytes } from "../../runtime/weights.ts";
import { dependsOnData } from "../ir/data-sizes.ts";
import { type Dim, maxDim, mulDims, toSize } from "../ir/dim.ts";
import { DTYPES, isInteger } from "../ir/dtype.ts";
import { fail } from "../ir/location.ts";
import { addTo, memoized } from "../ir/maps.ts";
import {
  buffersOf,
  isCondition,
  isKernel,
  type Kernel,
  type Program,
  type ProgramStep,
  type StageStep,
  statementsOf,
} from "../kernels/kernel.ts";
import { describeKernel, kernelKey } from "../kernels/print.ts";
import { stagesOf, stagesOfKernels } from "../kernels/stages.ts";
import { loopNumbers, routineLoops } from "../kernels/time-limit.ts";
import { bytesIn, plainWeight, WeightTable } from "../kernels/weights.ts";
import { type Buffer, newBuffer, scalarTypeOf } from "../loops/expr.ts";
import { dispatchPlans } from "./families.ts";
import type { DispatchPlan } from "./family.ts";
import { OPAQUE_ZERO } from "./rounding.ts";
import { planRestart, planSlice, progressWords } from "./routine/sliced.ts";
import { isTimed, type ScheduleChoosing, type Shortlists, shortlistsOf } from "./shortlists.ts";
import { dataSymbolsIn, stageFields } from "./stages.ts";
import { atomicType, comment, storedType, typeName } from "./syntax.ts";
import { isDivisible, mayRunLong, workOf } from "./watchdog.ts";
import { OWN, Prelude, Writer } from "./writer.ts";

/** The declarations and the entry point of one dispatch, with `OWN` before its names. */
function writeDispatch(plan: DispatchPlan, w: Writer, symbolCount: number, divisible: boolean): string {
  const inputs =
    "@builtin(workgroup_id) id: vec3u, @builtin(num_workgroups) count: vec3u, @builtin(local_invocation_index) local: u32";
  w.line(`@compute @workgroup_size(${plan.threads})`);
  w.block(`fn ${OWN}main(${inputs})`, () => {
    w.line(`${OPAQUE_ZERO} = id.z;`);
    // One dimension holds at most 65,535 workgroups, so the runtime folds them into two, with a few to spare.
    const group = w.named(w.let(`i32(id.y * count.x + id.x)${divisible ? ` + ${OWN}first_group` : ""}`, "group"));
    w.line(`if (${w.code(w.k.compare("ge", group, w.size(plan.groups)))}) { return; }`);
    w.let("i32(local)", "thread");
    plan.write(w);
  });
  const bindings = [...w.bindings].map(([{ dtype }, { name, form, written }]) => {
    const element =
      form === "atomic" ? `atomic<${atomicType(dtype)}>` : typeName(storedType(scalarTypeOf(dtype)), form === "wide");
    return `var<storage${written ? ", read_write" : ""}> ${name}: array<${element}>;`;
  });
  if (w.usesSizes) bindings.push(`var<uniform> ${OWN}sizes: array<vec4<i32>, ${Math.ceil(symbolCount / 4)}>;`);
  if (divisible) bindings.push(`var<uniform> ${OWN}first_group: i32;`);
  return [...bindings.map((binding, i) => `@group(0) @binding(${i}) ${binding}`), ...w.shared, ...w.lines].join("\n");
}

/** WGSL has no narrow integers, so each takes a word. A constant is only read, and so its elements can share words. */
function isPackable({ dtype, size }: Buffer): boolean {
  const { bits } = DTYPES[dtype];
  return isInteger(dtype) && bits < 32 && ((size as number) * bits) % 32 === 0;
}

const wordsOf = memoized((data: TypedArray): Uint32Array => {
  const bytes = data.byteOffset % 4 === 0 ? bytesIn(data) : bytesIn(data).slice();
  return new Uint32Array(bytes.buffer, bytes.byteOffset, bytes.length / 4);
});

/** What the runtime needs to keep a dispatch of `kernel` from running too long. */
function workFields(kernel: Kernel, groups: Dim): Pick<Dispatch, "work" | "divisible"> {
  const work = workOf(kernel);
  if (typeof work === "number" && work < DISPATCH_WORK) return {};
  return { work: toSize(work), ...(isDivisible(kernel, groups) && { divisible: true }) };
}

/** An entry point of the code, and what a dispatch of it needs. */
interface Entry {
  readonly position: number;
  readonly groups: Dim;
  readonly bindings: readonly Buffer[];
  readonly usesSizes: boolean;
  readonly code: string;
}

/** What was written for a kernel: the entries of each of its candidates, and their `choice` if there are several. */
interface WrittenKernel {
  readonly buffers: readonly Buffer[];
  readonly candidates: readonly (readonly Entry[])[];
  readonly choice?: number;
}

/** What the runtime is told of the `candidates` of a kernel. A buffer that the plan has no place for holds partial results. */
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

/** One WGSL module for some programs, which share their weights and any kernels that are alike. */
export class WgslBuild {
  readonly table = new WeightTable();
  readonly constants: GpuConstant[] = [];
  readonly functions: GpuFunctionManifest[];
  /** The kernel of a program that each dispatch runs. */
  readonly kernelOf = new Map<Dispatch, Kernel>();
  /** The numbers, in the code, of the dispatches of each kernel. */
  readonly entryPoints = new Map<Kernel, number[]>();
  readonly #constantNumbers = new Map<string, number>();
  readonly #prelude = new Prelude();
  /** The number and the heading of each kernel, by its code. */
  readonly #kernels = new Map<string, { position: number; heading: string }>();

  readonly #choosing: ScheduleChoosing;

  constructor(programs: readonly Program[], choosing: ScheduleChoosing = "fixed") {
    this.#choosing = choosing;
    this.functions = programs.map((program) => this.#addProgram(program));
  }

  get code(): string {
    const kernels = [...this.#kernels].map(
      ([code, { position, heading }]) =>
        `${KERNEL_MARK}${position}: ${heading}\n${code.replaceAll(OWN, `k${position}_`)}\n`,
    );
    return `// Compiled by tracefuse.\n${this.#prelude.declarations.map((code) => `\n${code}\n`).join("")}${kernels.join("")}`;
  }

  #constant(elements: TypedArray, buffer: Buffer): number {
    const data = isPackable(buffer) ? wordsOf(elements) : elements;
    const dtype = isPackable(buffer) ? "uint32" : buffer.dtype;
    const weight = this.table.positionOf(plainWeight(data));
    const key = `${weight} ${dtype}`;
    const number = this.#constantNumbers.get(key) ?? this.constants.push({ dtype, weight, length: data.length }) - 1;
    this.#constantNumbers.set(key, number);
    return number;
  }

  /** Gives no entry for a dispatch that writes nothing, as a loop over empty state does: wgpu refuses one without bindings. */
  #write(kernel: Kernel, plan: DispatchPlan, program: Program): Entry | [] {
    const { manifest, locations } = program;
    const symbols = [...manifest.symbols, ...dataSymbolsIn(program)].map(String);
    const w = new Writer(kernel.builder, this.#prelude, symbols);
    for (const buffer of buffersOf(kernel)) {
      if (locations.get(buffer)?.kind === "constant" && isPackable(buffer)) w.packed.add(buffer);
    }
    const code = writeDispatch(plan, w, symbols.length, isDivisible(kernel, plan.groups));
    if (![...w.bindings.values()].some(({ written }) => written)) return [];
    // A buffer that was set aside for the progress of a routine is among the bindings.
    const most = program.target.limits.buffers + (program.target.limits.reservedBuffers ?? 0);
    if (w.bindings.size > most) {
      const op = kernel.ops[kernel.ops.length - 1];
      fail(
        "device-limit",
        `${op.kind} needs ${w.bindings.size} buffers at once, and WebGPU allows ${most}.`,
        op.location,
      );
    }
    const known = this.#kernels.get(code) ?? {
      position: this.#kernels.size,
      heading: `${comment(describeKernel(kernel)).slice("// ".length)}\n${comment(plan.description)}`,
    };
    this.#kernels.set(code, known);
    return {
      position: known.position,
      groups: plan.groups,
      bindings: [...w.bindings.keys()],
      usesSizes: w.usesSizes,
      code,
    };
  }

  #writeAll(kernel: Kernel, plans: readonly DispatchPlan[], program: Program): Entry[] {
    return plans.flatMap((plan) => this.#write(kernel, plan, program));
  }

  /** The first candidate stands in for any other that needs more bindings than the device has. */
  #writeCandidates(kernel: Kernel, { candidates }: Shortlists, program: Program): Entry[][] {
    const written: Entry[][] = [];
    for (const { family, schedule } of candidates) {
      try {
        written.push(this.#writeAll(kernel, family.emit(schedule, kernel, program.target), program));
      } catch (error) {
        if (written.length === 0 || !(error instanceof TracefuseError && error.code === "device-limit")) throw error;
        written.push(written[0]);
      }
    }
    return written;
  }

  #addProgram(program: Program): GpuFunctionManifest {
    const { manifest, steps, locations, slots } = program;
    const loops = loopNumbers(program);
    // Where routines run in slices, the last slot, after that of the parts, holds the progress of whichever is running.
    const hasSlices = loops !== undefined || program.kernels.some(mayRunLong);
    const words = hasSlices ? program.kernels.reduce((most, kernel) => Math.max(most, progressWords(kernel)), 1) : 0;
    const progress = newBuffer("int32", words);
    // The parts of a split product take a slot of their own, which all such products share.
    let partBytes: Dim = 0;
    const stages = stagesOf(steps);
    const stageOfKernel = stagesOfKernels(steps);
    const stagedParts = new Map<StageStep, Dim>();
    const place = (buffer: Buffer, kernel?: Kernel): Dispatch["buffers"][number] => {
      if (buffer === progress) return ["slot", slots.length + 1];
      const location = locations.get(buffer);
      if (location?.kind === "constant") return ["constant", this.#constant(location.data, buffer)];
      if (location) return [location.kind, location.kind === "status" ? 0 : location.index];
      const stage = kernel && dependsOnData(buffer.size) ? stageOfKernel.get(kernel) : undefined;
      if (stage) stagedParts.set(stage, maxDim(stagedParts.get(stage) ?? 0, mulDims(buffer.size, 4)));
      // The slot must exist before a stage can enlarge it.
      partBytes = maxDim(partBytes, stage ? 4 : mulDims(buffer.size, 4));
      return ["slot", slots.length];
    };
    const choices: ScheduleChoice[] = [];
    // A stage allocates buffers while the call runs, so their sizes are not known when a trial is set up.
    const choosing = isTimed(this.#choosing) && stages.length > 0 ? "by-size" : this.#choosing;
    const writeKernel = (kernel: Kernel, plans?: DispatchPlan[]): WrittenKernel => {
      const buffers = buffersOf(kernel);
      const lists = plans || stageOfKernel.get(kernel) ? undefined : shortlistsOf(kernel, program, choosing);
      if (!lists)
        return { buffers, candidates: [this.#writeAll(kernel, plans ?? dispatchPlans(kernel, program), program)] };
      const candidates = this.#writeCandidates(kernel, lists, program);
      choices.push(choiceOf(lists, candidates, program));
      return { buffers, candidates, choice: choices.length - 1 };
    };
    /** The first of the kernels that are alike. */
    const written = new Map<string | undefined, WrittenKernel>();
    const dispatchesOf = (kernel: Kernel, plans?: DispatchPlan[]): Dispatch[] => {
      const own = buffersOf(kernel);
      const key =
        kernel.kind === "routine" ? undefined : `${own.map(({ size }) => size)}\n${kernelKey(kernel, locations)}`;
      const model = written.get(key) ?? writeKernel(kernel, plans);
      if (key !== undefined) written.set(key, model);
      const { choice } = model;
      const placeOwn = (binding: Buffer): Dispatch["buffers"][number] => {
        const buffer = own[model.buffers.indexOf(binding)] ?? binding;
        if (choice === undefined || locations.has(buffer)) return place(buffer, kernel);
        // The runtime enlarges the slot for the candidate that it picks, so a call never pays for the parts of another.
        partBytes = maxDim(partBytes, 4);
        return ["slot", slots.length];
      };
      return model.candidates.flatMap((entries, candidate) =>
        entries.map(({ position, groups, bindings, usesSizes }): Dispatch => {
          addTo(this.entryPoints, kernel, position);
          const buffers = bindings.map(placeOwn);
          const dispatch: Dispatch = {
            kernel: position,
            groups: toSize(groups),
            ...workFields(kernel, groups),
            buffers: usesSizes ? [...buffers, ["sizes", 0]] : buffers,
            ...(choice !== undefined && { when: [choice, candidate] }),
          };
          this.kernelOf.set(dispatch, kernel);
          return dispatch;
        }),
      );
    };
    const stepsOf = (kernel: Kernel): GpuStep[] => {
      const numbers = loops ? routineLoops(statementsOf(kernel)).map((loop) => loops.get(loop) as number) : [];
      if (kernel.kind !== "routine" || (numbers.length === 0 && !mayRunLong(kernel))) return dispatchesOf(kernel);
      const [restart, slice] = dispatchesOf(kernel, [
        planRestart(progress),
        planSlice(kernel, progress, loops !== undefined),
      ]);
      const flag = place(progress);
      if (!loops) return [restart, { test: [slice], flag, body: [] }];
      // Between slices the flag is one of the routine's loops, counted from 1.
      const reported = [numbers[0], ...numbers];
      const report = { index: flag, branches: reported.map(() => []), loops: reported };
      const between = numbers.length === 1 ? { body: [], loop: numbers[0] } : { body: [report] };
      return [restart, { test: [slice], flag, ...between }];
    };
    let mayNotEnd = program.kernels.some(
      (kernel) => kernel.kind === "routine" && kernel.ops.some(({ kind }) => kind === "while"),
    );
    const convert = (block: readonly ProgramStep[]): GpuStep[] =>
      block.flatMap((step): GpuStep | GpuStep[] => {
        if (isKernel(step)) return stepsOf(step);
        if (step.control === "stage")
          return { stage: stages.indexOf(step), values: step.values.map((value) => place(value)) };
        if (step.control === "branch") return { index: place(step.index), branches: step.branches.map(convert) };
        const { repeats } = step;
        const loop = loops?.get(step);
        if (!isCondition(repeats)) return { loop, trips: toSize(repeats), body: convert(step.body) };
        mayNotEnd = true;
        return { loop, test: convert(repeats.steps), flag: place(repeats.flag), body: convert(step.body) };
      });
    const dispatches = convert(steps);
    const extra = hasSlices ? [partBytes, 4 * words] : partBytes === 0 ? [] : [partBytes];
    return {
      ...manifest,
      ...stageFields(program, stagedParts),
      slots: [...slots, ...extra].map((bytes) => (dependsOnData(bytes) ? 0 : toSize(bytes))),
      dispatches,
      ...(choices.length > 0 && { choices }),
      ...(mayNotEnd && { mayNotEnd }),
    };
  }
}
