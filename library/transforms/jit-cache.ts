import { markOptions } from "../../compiler/inherited-options.ts";
import { holdsAt } from "../../compiler/ir/conditions.ts";
import { newDataSize } from "../../compiler/ir/data-sizes.ts";
import type { Dim } from "../../compiler/ir/dim.ts";
import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { withEagerLocations } from "../../compiler/ir/location.ts";
import { hasEffect } from "../../compiler/ir/operations.ts";
import { renameDataSizes } from "../../compiler/ops/specialize.ts";
import type { CompilerOptions, DebugOptions } from "../../compiler/options.ts";
import { markWatched } from "../../compiler/passes/find-nan/index.ts";
import { withoutChecks } from "../../compiler/passes/pipeline.ts";
import { tracingGeneration } from "../../compiler/tracing/engines.ts";
import { exampleFor, type Guard, passesGuards, traceWithGuards } from "../../compiler/tracing/guards.ts";
import { withGuards } from "../../compiler/tracing/variants.ts";
import { failedWhileRunning } from "../../runtime/jit/leaves.ts";
import type { Sizes } from "../../runtime/sizes.ts";
import { expectUse } from "../core/bool-uses.ts";
import { currentTrace } from "../core/dispatch.ts";
import { readFlag } from "../core/flags.ts";
import { isWhole } from "../core/operands.ts";
import { replay } from "../core/replay.ts";
import { embedsFollowedTensor, isFollowed, isRecording, recordStep } from "../core/tape-recording.ts";
import { Tensor } from "../core/tensor.ts";
import { unflatten } from "../core/trees.ts";
import { type Executable, type Inputs, makeExecutable, targetOf } from "../execution/executable.ts";
import { LruCache } from "../execution/lru-cache.ts";
import { CallKey } from "./call-key.ts";
import type { CompileLog } from "./compile-log.ts";
import type { AnyFunction } from "./functions.ts";
import type { CachingFunction } from "./jit-models.ts";
import { type ArgumentSpecs, atSizes, withScalars } from "./jit-specs.ts";
import { type TracedFunction, traceFunction } from "./tracing.ts";

// The cache behind a jitted function. A call is looked up in two steps:
//
//   1. Its `CallKey` (dtypes, shapes, nesting and static values) finds a list of variants.
//   2. The first variant whose assumptions hold is run. If there is none, the function is traced again.

/** The options of `jit`, once they have been checked. */
export interface CacheOptions {
  readonly settings: CompilerOptions & { readonly debug: DebugOptions };
  /** `staticArgnums` and `donateArgnums`. A negative position counts from the end. */
  readonly statics: readonly number[];
  readonly donated: readonly number[];
  readonly specs: ArgumentSpecs | undefined;
  readonly log: CompileLog | undefined;
}

// Enough for every shape of a real workload, and few enough that a stream of new shapes cannot fill memory.
const CACHED_SHAPES = 256;

/** The values that a call gives to the named sizes in `specs`. */
type BoundSizes = ReadonlyMap<string, Dim>;

/** One trace of the function. It serves the calls that meet its guards on sizes, and its assumptions on scalars. */
interface CachedTrace extends TracedFunction {
  readonly guards: readonly Guard[];
  executable?: Executable;
}

/** The lookup of the previous call. A call with the same tokens reuses it, which is the fast path. */
interface RecentCall {
  readonly tokens: readonly unknown[];
  readonly variants: CachedTrace[];
  readonly sizes: BoundSizes;
  /** The variant whose guards are known to hold at `sizes`. */
  passed?: CachedTrace;
  /** For each token, its name if it is a named size. It is set once a call has run. */
  sizeNames?: readonly (string | undefined)[];
}

/** Adapts `recent` to `key` if they differ only in named sizes, as the steps of a decoder do. */
function resized(recent: RecentCall | undefined, key: CallKey): RecentCall | undefined {
  if (!recent?.sizeNames) return undefined;
  const { variants, sizeNames } = recent;
  const sizes = key.sizesAgainst(recent.tokens, sizeNames);
  return sizes && { tokens: key.tokens, variants, sizes, sizeNames };
}

/** Outside a trace every size is a number, and there is no enclosing trace in which to record the guards. */
const holdsGuards = ({ guards }: CachedTrace, sizes: BoundSizes): boolean =>
  currentTrace() ? passesGuards(guards, sizes) : guards.every(({ condition }) => holdsAt(condition, sizes as Sizes));

const isTraced = (input: Tensor | number): boolean => input instanceof Tensor && input.traced;

/** Whether the scalars that the trace depended on are the same: the value of each flag, and whether a number is whole. */
function matchesScalars({ wholeness, flags }: CachedTrace, inputs: Inputs): boolean {
  if (wholeness.size === 0 && flags.size === 0) return true;
  for (const [position, value] of flags) if (readFlag(inputs[position]) !== value) return false;
  for (const [position, whole] of wholeness) if (isWhole("jit", inputs[position]) !== whole) return false;
  return true;
}

/** The indices among `key.inputs` of the leaves of the arguments at `positions`. */
function donatedInputs({ inputs, starts }: CallKey, positions: readonly number[]): number[] {
  const indices: number[] = [];
  for (const [argument, start] of starts.entries()) {
    if (!includesPosition(positions, argument, starts.length)) continue;
    for (let i = start; i < (starts[argument + 1] ?? inputs.length); i++) indices.push(i);
  }
  return indices;
}

/** Whether `positions` names the argument at `position` of `count`, from either end. */
const includesPosition = (positions: readonly number[], position: number, count: number): boolean =>
  positions.length > 0 && (positions.includes(position) || positions.includes(position - count));

class JitCache {
  readonly #f: AnyFunction;
  readonly #options: CacheOptions;
  readonly #variants = new LruCache<CachedTrace[]>(CACHED_SHAPES, (variants) => {
    for (const { executable } of variants) executable?.release();
  });
  #generation = tracingGeneration();
  #recent: RecentCall | undefined;

  constructor(f: AnyFunction, options: CacheOptions) {
    this.#f = f;
    this.#options = options;
  }

  keyOf(args: readonly unknown[]): CallKey {
    const { statics } = this.#options;
    const key = new CallKey();
    for (let i = 0; i < args.length; i++) key.addArgument(args[i], includesPosition(statics, i, args.length));
    return key;
  }

  #isStaticIn(args: readonly unknown[]): (position: number) => boolean {
    return (position) => includesPosition(this.#options.statics, position, args.length);
  }

  #bindSpecs(args: readonly unknown[]) {
    return this.#options.specs?.bind(args, this.#isStaticIn(args));
  }

  /** The arguments as the trace sees them: each tensor that has a spec is replaced by it. */
  #generalize(args: readonly unknown[]): readonly unknown[] {
    return this.#bindSpecs(args)?.generalized ?? args;
  }

  clear(reason: string): void {
    this.#generation = tracingGeneration();
    this.#variants.clear();
    this.#recent = undefined;
    this.#options.log?.restart(reason);
  }

  resemblesLast(args: readonly unknown[]): boolean {
    return resized(this.#recent, this.keyOf(args)) !== undefined;
  }

  /** Returns the cached variant that serves a call, if there is one. Either way, it makes that call the recent one. */
  find(key: CallKey, args: readonly unknown[]): CachedTrace | undefined {
    if (this.#generation !== tracingGeneration()) this.clear("the tracing engine or a gradient has changed");
    if (this.#recent && !key.matches(this.#recent.tokens)) this.#recent = resized(this.#recent, key);
    this.#recent ??= this.#lookUp(key, args);
    const recent = this.#recent;
    for (const variant of recent.variants) {
      if (!matchesScalars(variant, key.inputs) || embedsFollowedTensor(variant.graph)) continue;
      // Inside a trace, the guards are checked at every call, because checking them also records them in that trace.
      if ((variant !== recent.passed || currentTrace()) && !holdsGuards(variant, recent.sizes)) continue;
      recent.passed = variant;
      return variant;
    }
    return undefined;
  }

  /** The slow path, for a call that differs from the previous one. It builds a string key. */
  #lookUp(key: CallKey, args: readonly unknown[]): RecentCall {
    const bound = this.#bindSpecs(args);
    const variants = this.#variants.getOrCreate(String(bound ? this.keyOf(bound.generalized) : key), () => []);
    return { tokens: key.tokens, variants, sizes: bound?.sizes ?? new Map() };
  }

  /** Traces the function for a call that `find` has just found no variant for. */
  trace({ inputs }: CallKey, args: readonly unknown[]): CachedTrace {
    const { variants, sizes } = this.#recent as RecentCall;
    const flagAt = (position: number) => readFlag(inputs[position]);
    // Unlike closures, bound functions add no stack frames, and 500 nested calls of jit must fit on the stack.
    const traceCall = traceFunction.bind(null, this.#f, this.#generalize(args), {
      isStatic: this.#isStaticIn(args),
      flagAt,
    });
    const attempt = traceWithGuards(exampleFor(sizes), (withEagerLocations<TracedFunction>).bind(null, traceCall));
    const { guards } = attempt;
    // This records the guards in any enclosing trace.
    passesGuards(guards, sizes);
    if ("error" in attempt) throw attempt.error;
    const traced = { ...attempt.value, graph: withGuards(attempt.value.graph, guards), guards };
    // A graph that captures values of an enclosing trace is of no use once that trace has ended.
    if (!traced.captures.some((capture) => capture.traced)) variants.push(traced);
    return traced;
  }

  /** Inlines `variant` into the enclosing trace if there is one. Otherwise compiles it if need be, and runs it. */
  call(variant: CachedTrace, key: CallKey, args: readonly unknown[]): unknown {
    const { settings, specs, donated, log } = this.#options;
    const { graph, result, captures } = variant;
    const explicit = specs ? withScalars(graph, key.inputs) : key.inputs;
    const inputs = captures.length > 0 ? [...explicit, ...captures] : explicit;
    const trace = currentTrace();
    // Under `grad` alone, inlined ops on untraced values would run eagerly, one by one, where `findNaN` would miss them.
    const standsAlone = settings.debug.findNaN && trace?.evaluates && !inputs.some(isTraced);
    if (trace && !standsAlone) {
      const replayed = unflatten(result, replay(this.#graphToInline(graph, inputs, args), inputs));
      // A function that checks or prints may be called for that alone.
      if (!graph.operations.some(hasEffect)) expectUse(replayed);
      return replayed;
    }
    log?.note(variant, targetOf(graph, settings, inputs), this.#generalize(args), this.#isStaticIn(args));
    if (specs && this.#recent?.passed === variant) this.#recent.sizeNames ??= key.sizeNames(graph.parameters);
    variant.executable ??= this.#makeExecutable(graph, key);
    const { executable } = variant;
    const outputs = donated.length > 0 ? this.#runDonating(executable, inputs, key) : executable(inputs);
    if (isRecording() && inputs.some(isFollowed)) recordStep(this.#graphToInline(graph, inputs, args), inputs, outputs);
    return unflatten(result, outputs);
  }

  /** An outer transform gets the graph as it was traced. Passes would have removed its stopGradient barriers. */
  #graphToInline(graph: Graph, inputs: Inputs, args: readonly unknown[]): Graph {
    const { settings } = this.#options;
    // Each call gets its own names for sizes that depend on data.
    const renamed = renameDataSizes(graph, newDataSize);
    const bound = this.#bindSpecs(args);
    const sized = bound ? atSizes(renamed, bound.sizes, inputs) : renamed;
    const kept = settings.removeChecks ? withoutChecks(sized) : sized;
    return markOptions(settings.debug.findNaN ? markWatched(kept) : kept, settings);
  }

  #makeExecutable(graph: Graph, key: CallKey): Executable {
    const { settings, donated } = this.#options;
    if (donated.length === 0) return makeExecutable(graph, settings);
    const tensors = donatedInputs(key, donated).filter((i) => graph.parameters[i].type.dtype !== NUMBER_DTYPE);
    return makeExecutable(graph, { ...settings, donated: new Map(tensors.map((i) => [i, "any"])) });
  }

  #runDonating(executable: Executable, inputs: Inputs, key: CallKey): Tensor[] {
    try {
      const outputs = executable(inputs);
      this.#disposeDonated(key);
      return outputs;
    } catch (error) {
      // A donated tensor may be half overwritten by now. After any other error it is intact.
      if (failedWhileRunning(error)) this.#disposeDonated(key);
      throw error;
    }
  }

  #disposeDonated(key: CallKey): void {
    for (const i of donatedInputs(key, this.#options.donated)) {
      const input = key.inputs[i];
      if (input instanceof Tensor) input.dispose();
    }
  }
}

/** Wraps `f` in a function that traces and compiles it once for each kind of call. */
export function cachingFunction(f: AnyFunction, options: CacheOptions): CachingFunction {
  const cache = new JitCache(f, options);
  const jitted = (...args: unknown[]): unknown => {
    const key = cache.keyOf(args);
    return cache.call(cache.find(key, args) ?? cache.trace(key, args), key, args);
  };
  jitted.resemblesLast = (args: readonly unknown[]): boolean => cache.resemblesLast(args);
  jitted.clearCache = (): void => cache.clear("its cache was cleared");
  return jitted;
}
