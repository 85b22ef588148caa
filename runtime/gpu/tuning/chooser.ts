import type { Size } from "../../manifest.ts";
import { evaluateSize, type Sizes } from "../../sizes.ts";
import { type Gpu, NOT_POOLED } from "../device.ts";
import {
  type Dispatch,
  type GpuFunctionManifest,
  type GpuStep,
  type ScheduleChoice,
  SIZE_LEVELS,
  SPLITTING_SYMBOLS,
} from "../manifest.ts";
import type { Pipelines } from "../pipelines.ts";
import type { BufferTable } from "../submission.ts";
import { describeAdapter, type Winners, winnersOn } from "./adapter.ts";
import { requestTuning, type TuningClient } from "./queue.ts";
import { runTrial, type Trial } from "./trial.ts";

// With fewer terms than this, launching a kernel takes longer than running it, under any schedule.
const MIN_TERMS = 2 ** 18;
// A candidate other than the default is skipped at sizes where its partial sums would take more than this.
const MAX_PART_BYTES = 32 * 2 ** 20;
// How many specializations of one function are cached.
const MAX_SELECTIONS = 64;

/** A choice whose candidates have not been timed yet at the sizes of a call. */
export interface UntunedChoice {
  /** Its index in the function's `choices`. */
  readonly index: number;
  readonly key: string;
  readonly shortlist: readonly number[];
}

/** A function with only one candidate left for each choice, and the kernels that it then runs. */
interface ChosenKernels {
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

/** Removes from `fn` every candidate except `picks[i]` for each choice `i`. */
function withPicks(fn: GpuFunctionManifest, picks: readonly number[]): ChosenKernels {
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
  withPicks(fn, fn.choices?.map(() => 0) ?? []).kernels;

/** The dispatches of one candidate. If several kernels share the choice, it takes those of the first. */
function candidateDispatches(all: readonly Dispatch[], choice: number, candidate: number): Dispatch[] {
  const belongs = ({ when }: Dispatch): boolean => when?.[0] === choice && when[1] === candidate;
  const rest = all.slice(all.findIndex(belongs));
  const end = rest.findIndex((dispatch) => !belongs(dispatch));
  return end < 0 ? rest : rest.slice(0, end);
}

/** The candidates to consider at `sizes`. The first is the one that the cost model prefers. */
function shortlistAt({ symbols, shortlists, parts }: ScheduleChoice, sizes: Sizes): number[] {
  const cell = symbols.slice(0, SPLITTING_SYMBOLS).reduce((earlier, symbol) => {
    const level = SIZE_LEVELS.findIndex(({ below }) => evaluateSize(symbol, sizes) < below);
    return earlier * SIZE_LEVELS.length + level;
  }, 0);
  return shortlists[cell].filter((candidate, i) => i === 0 || evaluateSize(parts[candidate], sizes) <= MAX_PART_BYTES);
}

/** The key of a tuning result: the kernel's hash, and each of its sizes rounded to a power of two. */
const tuningKey = ({ timing, symbols }: ScheduleChoice, sizes: Sizes): string =>
  `${timing?.hash} ${symbols.map((symbol) => 32 - Math.clz32(evaluateSize(symbol, sizes)))}`;

/** Describes a trial like a call with the buffers in `table`. It keeps the weights, and only the sizes of other buffers. */
function trialFor(
  { index, shortlist }: UntunedChoice,
  fn: GpuFunctionManifest,
  sizes: Sizes,
  table: BufferTable,
): Trial {
  const { parts, partsSlot } = (fn.choices as readonly ScheduleChoice[])[index];
  const all = dispatchesIn(fn.dispatches);
  const bytes = Object.fromEntries(
    Object.entries(table).map(([kind, leases]) => [kind, leases.map((lease) => lease.bytes)]),
  );
  const partBytes = Math.max(...shortlist.map((candidate) => evaluateSize(parts[candidate], sizes)));
  // A buffer is a whole number of vectors.
  bytes.slot[partsSlot] = Math.max(bytes.slot[partsSlot] ?? 0, 16 * Math.ceil(partBytes / 16));
  return {
    candidates: shortlist.map((candidate) => candidateDispatches(all, index, candidate)),
    sizes: new Map(sizes),
    symbols: fn.symbols,
    constants: table.constant,
    bytes,
  };
}

/** Picks the schedules for each call of one program, and queues its heavy kernels for tuning. */
export class ScheduleChooser implements TuningClient {
  readonly inBackground: boolean;
  readonly #gpu: Gpu;
  readonly #pipelines: Pipelines;
  readonly #winners: Winners;
  readonly #ref = new WeakRef<TuningClient>(this);
  readonly #selections = new Map<GpuFunctionManifest, Map<string, ChosenKernels>>();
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

  /** Specializes `fn` for a call at `sizes`. Each choice gets the winner of its tuning if there is one, or else its default. */
  select(fn: GpuFunctionManifest, sizes: Sizes): ChosenKernels & { readonly untuned: readonly UntunedChoice[] } {
    const untuned: UntunedChoice[] = [];
    const picks = (fn.choices ?? []).map((choice, index) => {
      const shortlist = shortlistAt(choice, sizes);
      if (!choice.timing) return shortlist[0];
      const key = tuningKey(choice, sizes);
      const winner = this.#winners.get(key);
      const isHeavy = evaluateSize(choice.timing.terms, sizes) >= MIN_TERMS;
      if (winner === undefined && isHeavy) untuned.push({ index, key, shortlist });
      return shortlist.find((candidate) => candidate === winner) ?? shortlist[0];
    });
    const cached = this.#selections.get(fn) ?? new Map<string, ChosenKernels>();
    const selection = cached.get(String(picks)) ?? withPicks(fn, picks);
    if (cached.size > MAX_SELECTIONS) cached.clear();
    this.#selections.set(fn, cached.set(String(picks), selection));
    return { ...selection, untuned };
  }

  /** Queues a trial for each of `untuned` that has not had one. `table` holds the buffers of the call. */
  queueTrials(untuned: readonly UntunedChoice[], fn: GpuFunctionManifest, sizes: Sizes, table: BufferTable): void {
    for (const choice of untuned) {
      const { key, shortlist } = choice;
      if (this.#queued.has(key)) continue;
      this.#queued.add(key);
      if (shortlist.length < 2) continue;
      this.#pending.push({ key, shortlist, trial: trialFor(choice, fn, sizes, table) });
      requestTuning(this.#ref);
    }
  }

  async tuneNext(): Promise<boolean> {
    const [job] = this.#pending;
    if (!job) return false;
    const { key, shortlist, trial } = job;
    const gpu = this.#gpu;
    const isCancelled = (): boolean =>
      this.#pending[0] !== job || gpu.lost || gpu.closed || trial.constants.some(({ id }) => id === NOT_POOLED);
    // Another program may have timed the same kernel by now.
    if (this.#winners.get(key) === undefined) {
      // No call depends on a trial, so a failure is not reported. The kernel keeps its default.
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
