import { markOptions } from "../../compiler/inherited-options.ts";
import { holdsAt } from "../../compiler/ir/conditions.ts";
import { newDataSize } from "../../compiler/ir/data-sizes.ts";
import type { Dim } from "../../compiler/ir/dim.ts";
import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail, keepingNoStacks } from "../../compiler/ir/location.ts";
import { hasEffect } from "../../compiler/ir/operations.ts";
import { renameDataSizes } from "../../compiler/ops/specialize.ts";
import {
  COMPILER_OPTION_NAMES,
  type CompilerOptions,
  checkCompilerOptions,
  type DebugOptions,
} from "../../compiler/options.ts";
import { watch } from "../../compiler/passes/find-nan/index.ts";
import { withoutChecks } from "../../compiler/passes/pipeline.ts";
import { tracingGeneration } from "../../compiler/tracing/engines.ts";
import { attemptAt, exampleFor, type Guard, passesGuards } from "../../compiler/tracing/guards.ts";
import { guarded } from "../../compiler/tracing/variants.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import type { Sizes } from "../../runtime/sizes.ts";
import { checkFunction, checkOptions } from "../core/arguments.ts";
import { expectUse } from "../core/conditions.ts";
import { currentTrace } from "../core/dispatch.ts";
import { readFlag } from "../core/flags.ts";
import { isWhole } from "../core/operands.ts";
import { embedsFollowed, isFollowed, isRecording, recordStep } from "../core/recording.ts";
import { replay } from "../core/replay.ts";
import { Tensor } from "../core/tensor.ts";
import { unflatten } from "../core/trees.ts";
import { BoundedCache } from "../execution/bounded-cache.ts";
import { checkDebugOptions } from "../execution/debug-options.ts";
import { type Executable, makeExecutable, targetOf } from "../execution/executable.ts";
import type { IsTensorLike } from "../tree.ts";
import { CallKey } from "./call-key.ts";
import { CompileLog } from "./compile-log.ts";
import { type AnyFunction, checkArgnums } from "./functions.ts";
import { type CachingFunction, jitModel } from "./jit-models.ts";
import { ArgumentSpecs, atSizes, type SpecTree, withScalars } from "./jit-specs.ts";
import { withFreshSeeds, withSeedSpec } from "./model-seeds.ts";
import { wraps } from "./parameter-names.ts";
import { type TracedFunction, traceFunction } from "./tracing.ts";

export interface JitOptions extends CompilerOptions {
  /** The positions of arguments that are passed as they are. Each new value of one compiles the function again. */
  readonly staticArgnums?: number | readonly number[];
  /** The positions of arguments whose tensors are given up: their storage goes to later results, and using them throws. */
  readonly donateArgnums?: number | readonly number[];
  /** A tree of specs, or `null`, for each argument. One compilation serves every value of their named sizes. */
  readonly specs?: readonly SpecTree[];
  readonly debug?: DebugOptions & {
    /** Says through `console.warn` when the function is compiled, and which argument changed. */
    readonly logCompiles?: boolean;
  };
}

/** `T`, or `T` with numbers and typed arrays in place of its tensors. */
export type Argument<T> = IsTensorLike<T> extends true ? T : ArgumentNode<T>;

type ArgumentNode<T> = T extends Tensor
  ? Tensor | TypedArray | Uint8ClampedArray | BigInt64Array | number
  : T extends AnyFunction | ArrayBufferView
    ? T
    : T extends readonly (infer Item)[]
      ? Item[] extends T
        ? readonly Argument<Item>[]
        : ArgumentFields<T>
      : T extends object
        ? ArgumentFields<T>
        : T;

// Mapping over an array is not deferred, so this is kept from arrays of any length, whose items may nest without end.
type ArgumentFields<T> = { readonly [Key in keyof T]: Argument<T[Key]> };

/** A function that takes what `F` does, and gives `Result`. */
export type Transformed<F extends AnyFunction, Result> = F extends (...args: infer Args) => unknown
  ? (...args: { [I in keyof Args]: Argument<Args[I]> }) => Result
  : never;

/** What `jit` gives. */
export type Jitted<F extends AnyFunction> = Transformed<F, ReturnType<F>> & {
  /** Forgets every trace and compilation, so that the next call reads captured variables again, and frees their weights. */
  clearCache(): void;
};

// Enough for every shape of a real workload, and few enough that a stream of new shapes cannot fill memory.
const CACHED_SHAPES = 256;

/** The sizes that a call gives the names in `specs`. */
type BoundSizes = ReadonlyMap<string, Dim>;

interface Variant extends TracedFunction {
  readonly guards: readonly Guard[];
  executable?: Executable;
}

/** What the previous call looked like, and the variants for such calls. */
interface RecentCall {
  readonly tokens: readonly unknown[];
  readonly variants: Variant[];
  readonly sizes: BoundSizes;
  /** The variant whose guards are known to hold at `sizes`. */
  passed?: Variant;
  /** Which of `tokens` are named sizes, once a call has run. */
  sizeNames?: readonly (string | undefined)[];
}

/** `recent` for `key`, if they differ only in named sizes, as the calls of a generation do. */
function resized(recent: RecentCall | undefined, key: CallKey): RecentCall | undefined {
  if (!recent?.sizeNames) return undefined;
  const { variants, sizeNames } = recent;
  const sizes = key.sizesAgainst(recent.tokens, sizeNames);
  return sizes && { tokens: key.tokens, variants, sizes, sizeNames };
}

/** Outside a trace every size is a number, and nothing needs to hear of the guards. */
const holdsGuards = ({ guards }: Variant, sizes: BoundSizes): boolean =>
  currentTrace() ? passesGuards(guards, sizes) : guards.every(({ condition }) => holdsAt(condition, sizes as Sizes));

const isTraced = (input: Tensor | number): boolean => input instanceof Tensor && input.traced;

function suits({ wholeness, flags }: Variant, inputs: readonly (Tensor | number)[]): boolean {
  if (wholeness.size === 0 && flags.size === 0) return true;
  for (const [position, value] of flags) if (readFlag(inputs[position]) !== value) return false;
  for (const [position, whole] of wholeness) if (isWhole("jit", inputs[position]) !== whole) return false;
  return true;
}

/** The parameters of `graph` that the tensors of the arguments at `positions` are passed to. */
function donatedParameters({ parameters }: Graph, counts: readonly number[], positions: readonly number[]) {
  const donated = new Map<number, "any">();
  let next = 0;
  for (const [position, count] of counts.entries()) {
    const given = positions.includes(position) || positions.includes(position - counts.length);
    for (const end = next + count; next < end; next++) {
      if (given && parameters[next].type.dtype !== NUMBER_DTYPE) donated.set(next, "any");
    }
  }
  return donated;
}

function disposeArguments({ inputs, starts }: CallKey, positions: readonly number[]): void {
  for (const position of positions) {
    const argument = position < 0 ? position + starts.length : position;
    for (let i = starts[argument]; i < (starts[argument + 1] ?? inputs.length); i++) {
      const input = inputs[i];
      if (input instanceof Tensor) input.dispose();
    }
  }
}

function readOptions(f: AnyFunction, options: JitOptions | undefined) {
  const known = [...COMPILER_OPTION_NAMES, "staticArgnums", "donateArgnums", "specs"] as const;
  const { staticArgnums = [], donateArgnums = [], specs, debug, ...settings } = checkOptions("jit", options, known);
  checkCompilerOptions("jit", settings);
  const statics = checkArgnums("jit", "staticArgnums", staticArgnums);
  const donated = checkArgnums("jit", "donateArgnums", donateArgnums);
  if (donated.some((position) => statics.includes(position)))
    fail("invalid-option", "An argument of jit cannot be both static and donated.");
  const { logCompiles, ...inspection } = checkDebugOptions("jit", debug, ["logCompiles"]);
  return {
    settings: { ...settings, debug: inspection },
    statics,
    donated,
    specs: specs === undefined ? undefined : new ArgumentSpecs(f, withSeedSpec(f, specs)),
    log: logCompiles ? new CompileLog(f) : undefined,
  };
}

/** `f`, traced and compiled once for each combination of dtypes, shapes and static values that it is called with. */
export function jit<F extends AnyFunction>(f: F, options?: JitOptions): Jitted<F> {
  checkFunction("jit", f);
  const read = readOptions(f, options);
  if (read.specs || read.statics.length > 0) return wraps(f, withFreshSeeds(f, cachingFunction(f, read))) as Jitted<F>;
  const jitWith = (specs?: SpecTree) =>
    cachingFunction(f, { ...read, specs: specs ? new ArgumentSpecs(f, [specs]) : undefined });
  return wraps(f, withFreshSeeds(f, jitModel(f, jitWith))) as Jitted<F>;
}

function cachingFunction(f: AnyFunction, options: ReturnType<typeof readOptions>): CachingFunction {
  const { settings, statics, donated, specs, log } = options;
  const isStatic = (position: number, count: number): boolean =>
    statics.length > 0 && (statics.includes(position) || statics.includes(position - count));
  const staticIn = (args: readonly unknown[]) => (position: number) => isStatic(position, args.length);
  /** The arguments as the trace sees them: with a spec in the place of each tensor that has one. */
  const generalize = (args: readonly unknown[]) => specs?.bind(args, staticIn(args)).general ?? args;

  function keyOf(args: readonly unknown[]): CallKey {
    const key = new CallKey();
    for (let i = 0; i < args.length; i++) key.addArgument(args[i], isStatic(i, args.length));
    return key;
  }

  const cache = new BoundedCache<Variant[]>(CACHED_SHAPES, (variants) => {
    for (const { executable } of variants) executable?.release();
  });
  let generation = tracingGeneration();
  let recent: RecentCall | undefined;

  function clear(reason: string): void {
    generation = tracingGeneration();
    cache.clear();
    recent = undefined;
    log?.restart(reason);
  }

  function cachedVariant(key: CallKey, args: readonly unknown[]): Variant | undefined {
    if (generation !== tracingGeneration()) clear("the tracing engine or a gradient has changed");
    if (recent && !key.matches(recent.tokens)) recent = resized(recent, key);
    if (!recent) {
      const bound = specs?.bind(args, staticIn(args));
      const variants = cache.obtain(String(bound ? keyOf(bound.general) : key), () => []);
      recent = { tokens: key.tokens, variants, sizes: bound?.sizes ?? new Map() };
    }
    const { variants, sizes } = recent;
    for (const variant of variants) {
      if (!suits(variant, key.inputs) || embedsFollowed(variant.graph)) continue;
      // An enclosing trace must be told of the guards each time.
      if ((variant !== recent.passed || currentTrace()) && !holdsGuards(variant, sizes)) continue;
      recent.passed = variant;
      return variant;
    }
    return undefined;
  }

  /** Traces `f` for a call that `cachedVariant` has just found none for. */
  function newVariant({ inputs }: CallKey, args: readonly unknown[]): Variant {
    const { variants, sizes } = recent as NonNullable<typeof recent>;
    const flagAt = (position: number) => readFlag(inputs[position]);
    // Bound functions add no frames to the stack, which 500 nested calls of jit must fit.
    const traceCall = traceFunction.bind(null, f, generalize(args), { isStatic: staticIn(args), flagAt });
    const attempt = attemptAt(exampleFor(sizes), (keepingNoStacks<TracedFunction>).bind(null, traceCall));
    const { guards } = attempt;
    passesGuards(guards, sizes);
    if ("error" in attempt) throw attempt.error;
    const traced = { ...attempt.value, graph: guarded(attempt.value.graph, guards), guards };
    // A graph that holds values of an enclosing trace is of no use once that has ended.
    if (!traced.captures.some((capture) => capture.traced)) variants.push(traced);
    return traced;
  }

  /** An outer transformation gets the graph as traced: passes would have taken out its stopGradient barriers. */
  function asTraced(graph: Graph, inputs: readonly (Tensor | number)[], args: readonly unknown[]): Graph {
    // Each call binds sizes of its own.
    const own = renameDataSizes(graph, newDataSize);
    const sized = specs ? atSizes(own, specs.bind(args, staticIn(args)).sizes, inputs) : own;
    const kept = settings.removeChecks ? withoutChecks(sized) : sized;
    return markOptions(settings.debug.findNaN ? watch(kept) : kept, settings);
  }

  function executableFor(graph: Graph, { inputs, starts }: CallKey): Executable {
    if (donated.length === 0) return makeExecutable(graph, settings);
    const counts = starts.map((start, i) => (starts[i + 1] ?? inputs.length) - start);
    return makeExecutable(graph, { ...settings, donated: donatedParameters(graph, counts, donated) });
  }

  function runDonating(executable: Executable, inputs: readonly (Tensor | number)[], key: CallKey) {
    try {
      const outputs = executable(inputs);
      disposeArguments(key, donated);
      return outputs;
    } catch (error) {
      // Only a check or a timeout fails once the function has begun, by when a donated tensor may be half overwritten.
      if (error instanceof TracefuseError && ["check-failed", "timeout"].includes(error.code))
        disposeArguments(key, donated);
      throw error;
    }
  }

  function call(variant: Variant, key: CallKey, args: readonly unknown[]): unknown {
    const { graph, result, captures } = variant;
    const own = specs ? withScalars(graph, key.inputs) : key.inputs;
    const inputs = captures.length > 0 ? [...own, ...captures] : own;
    const trace = currentTrace();
    // Under `grad` alone, ops on values that are not traced run at once and one by one, where `findNaN` would miss them.
    const standsAlone = settings.debug.findNaN && trace?.evaluates && !inputs.some(isTraced);
    if (trace && !standsAlone) {
      const replayed = unflatten(result, replay(asTraced(graph, inputs, args), inputs));
      // A function that checks or prints may be called for that alone.
      if (!graph.operations.some(hasEffect)) expectUse(replayed);
      return replayed;
    }
    log?.note(variant, targetOf(graph, settings, inputs), generalize(args), staticIn(args));
    if (specs && recent?.passed === variant) recent.sizeNames ??= key.sizeNames(graph.parameters);
    variant.executable ??= executableFor(graph, key);
    const { executable } = variant;
    const outputs = donated.length > 0 ? runDonating(executable, inputs, key) : executable(inputs);
    if (isRecording() && inputs.some(isFollowed)) recordStep(asTraced(graph, inputs, args), inputs, outputs);
    return unflatten(result, outputs);
  }

  const jitted = (...args: unknown[]): unknown => {
    const key = keyOf(args);
    return call(cachedVariant(key, args) ?? newVariant(key, args), key, args);
  };
  jitted.resemblesLast = (args: readonly unknown[]): boolean => resized(recent, keyOf(args)) !== undefined;
  jitted.clearCache = (): void => clear("its cache was cleared");
  return jitted;
}
