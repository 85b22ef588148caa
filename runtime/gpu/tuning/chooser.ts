import type { Size } from "../../manifest.ts";
import { evaluateSize, type Sizes } from "../../sizes.ts";
import type { Gpu } from "../device.ts";
import {
  type Dispatch,
  type GpuFunctionManifest,
  type GpuStep,
  type ScheduleChoice,
  SIZE_LEVELS,
  SPLITTING_SYMBOLS,
} from "../manifest.ts";
import type { Pipelines } from "../pipelines.ts";
import type { Table } from "../submission.ts";
import { describeAdapter, type Winners, winnersOn } from "./adapter.ts";
import { requestTuning, type TuningClient } from "./queue.ts";
import { runTrial, type Trial } from "./trial.ts";

// With fewer terms than this, launching a kernel takes longer than running it, under any schedule.
const LEAST_TERMS = 2 ** 18;
// A rival is passed over at sizes where its partial sums would take more than this.
const MOST_PART_BYTES = 32 * 2 ** 20;
// How many selections of one function are kept ready.
const MOST_SELECTIONS = 64;

/** A function with one candidate for each choice, and the kernels that it then runs. */
export interface Selection {
  readonly fn: GpuFunctionManifest;
  readonly kernels: readonly number[];
}

function dispatchesIn(steps: readonly GpuStep[]): Dispatch[] {
  return steps.flatMap((step) => {
    if ("kernel" in step) return step;
    if ("branches" in step) return step.branches.flatMap(dispatchesIn);
    return "body" in step ? dispatchesIn([...("test" in step ? step.test : []), ...step.body]) : [];
  });
}

function keepPicked(steps: readonly GpuStep[], picks: readonly number[]): GpuStep[] {
  return steps.flatMap((step): GpuStep | [] => {
    if ("kernel" in step) return !step.when || picks[step.when[0]] === step.when[1] ? step : [];
    if ("branches" in step) return { ...step, branches: step.branches.map((branch) => keepPicked(branch, picks)) };
    if (!("body" in step)) return step;
    return {
      ...step,
      ...("test" in step && { test: keepPicked(step.test, picks) }),
      body: keepPicked(step.body, picks),
    };
  });
}

/** `fn` with the candidate `picks[i]` for its choice `i`. */
function select(fn: GpuFunctionManifest, picks: readonly number[]): Selection {
  const slots = [...fn.slots];
  for (const [i, { parts, partsSlot }] of (fn.choices ?? []).entries()) {
    if (parts[picks[i]]) slots[partsSlot] = ["max", slots[partsSlot], parts[picks[i]]] as Size;
  }
  const dispatches = keepPicked(fn.dispatches, picks);
  const kernels = [...new Set(dispatchesIn(dispatches).map(({ kernel }) => kernel))];
  return { fn: { ...fn, slots, dispatches }, kernels };
}

/** The kernels that `fn` runs at typical sizes before any tuning. */
export const typicalKernels = (fn: GpuFunctionManifest): readonly number[] =>
  select(fn, fn.choices?.map(() => 0) ?? []).kernels;

/** The dispatches of a candidate, in the first of the kernels that share its choice. */
function candidateDispatches(all: readonly Dispatch[], choice: number, candidate: number): Dispatch[] {
  const belongs = ({ when }: Dispatch): boolean => when?.[0] === choice && when[1] === candidate;
  const rest = all.slice(all.findIndex(belongs));
  const end = rest.findIndex((dispatch) => !belongs(dispatch));
  return end < 0 ? rest : rest.slice(0, end);
}

/** The candidates that suit `sizes`. The first is the cost model's. */
function shortlistAt({ symbols, shortlists, parts }: ScheduleChoice, sizes: Sizes): number[] {
  const cell = symbols.slice(0, SPLITTING_SYMBOLS).reduce((earlier, symbol) => {
    const level = SIZE_LEVELS.findIndex(({ below }) => evaluateSize(symbol, sizes) < below);
    return earlier * SIZE_LEVELS.length + level;
  }, 0);
  return shortlists[cell].filter((candidate, i) => i === 0 || evaluateSize(parts[candidate], sizes) <= MOST_PART_BYTES);
}

/** Names a kernel and a class of sizes, in which each size stays between two powers of two. */
const tuningKey = ({ timing, symbols }: ScheduleChoice, sizes: Sizes): string =>
  `${timing?.hash} ${symbols.map((symbol) => 32 - Math.clz32(evaluateSize(symbol, sizes)))}`;

/** Picks the schedules for each call of one program, and has those of its heavy kernels timed. */
export class ScheduleChooser implements TuningClient {
  readonly inBackground: boolean;
  readonly #gpu: Gpu;
  readonly #pipelines: Pipelines;
  readonly #winners: Winners;
  readonly #ref = new WeakRef<TuningClient>(this);
  readonly #selections = new Map<GpuFunctionManifest, Map<string, Selection>>();
  /** The keys that have been queued. One whose trial fails keeps its default, and is not tried again. */
  readonly #queued = new Set<string>();
  #pending: { key: string; shortlist: readonly number[]; trial: Trial }[] = [];

  constructor(gpu: Gpu, pipelines: Pipelines) {
    const { name, isSoftware } = describeAdapter(gpu.device);
    this.inBackground = !isSoftware;
    this.#gpu = gpu;
    this.#pipelines = pipelines;
    this.#winners = winnersOn(name);
  }

  /** `fn` as a call of `sizes` runs it: with the winners of tuning where there are any, and else the defaults. */
  select(fn: GpuFunctionManifest, sizes: Sizes): Selection {
    const picks = (fn.choices ?? []).map((choice) => {
      const shortlist = shortlistAt(choice, sizes);
      const winner = choice.timing && this.#winners.get(tuningKey(choice, sizes));
      return shortlist.find((candidate) => candidate === winner) ?? shortlist[0];
    });
    const known = this.#selections.get(fn) ?? new Map<string, Selection>();
    const selection = known.get(String(picks)) ?? select(fn, picks);
    if (known.size > MOST_SELECTIONS) known.clear();
    this.#selections.set(fn, known.set(String(picks), selection));
    return selection;
  }

  /** Queues a trial for each heavy kernel of `fn` that is new to the class of `sizes`. Of `table` it keeps only the weights. */
  noteCall(fn: GpuFunctionManifest, sizes: Sizes, table: Table): void {
    for (const [i, choice] of (fn.choices ?? []).entries()) {
      if (!choice.timing || evaluateSize(choice.timing.terms, sizes) < LEAST_TERMS) continue;
      const key = tuningKey(choice, sizes);
      if (this.#queued.has(key) || this.#winners.get(key) !== undefined) continue;
      this.#queued.add(key);
      const shortlist = shortlistAt(choice, sizes);
      if (shortlist.length < 2) continue;
      const all = dispatchesIn(fn.dispatches);
      const bytes = Object.fromEntries(
        Object.entries(table).map(([kind, leases]) => [kind, leases.map((lease) => lease.bytes)]),
      );
      const partBytes = Math.max(...shortlist.map((candidate) => evaluateSize(choice.parts[candidate], sizes)));
      // A buffer is a whole number of vectors.
      bytes.slot[choice.partsSlot] = Math.max(bytes.slot[choice.partsSlot] ?? 0, 16 * Math.ceil(partBytes / 16));
      const trial: Trial = {
        candidates: shortlist.map((candidate) => candidateDispatches(all, i, candidate)),
        sizes: new Map(sizes),
        symbols: fn.symbols,
        constants: table.constant,
        bytes,
      };
      this.#pending.push({ key, shortlist, trial });
      requestTuning(this.#ref);
    }
  }

  async tuneNext(): Promise<boolean> {
    const [job] = this.#pending;
    if (!job) return false;
    const { key, shortlist, trial } = job;
    const gpu = this.#gpu;
    const isCancelled = (): boolean =>
      this.#pending[0] !== job || gpu.lost || gpu.closed || trial.constants.some(({ age }) => age < 0);
    // Another program may have timed the same kernel by now.
    if (this.#winners.get(key) === undefined) {
      // No call depends on a trial, so a failed one is nobody's error. The kernel keeps its default.
      const winner = await runTrial(gpu, this.#pipelines, trial, isCancelled).catch(() => undefined);
      if (winner !== undefined) this.#winners.set(key, shortlist[winner]);
    }
    if (this.#pending[0] === job) this.#pending.shift();
    return true;
  }

  /** Drops the trials that have not ended. A later call queues them again. */
  cancel(): void {
    this.#pending = [];
    this.#queued.clear();
  }
}
