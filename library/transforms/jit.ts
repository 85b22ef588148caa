import { fail } from "../../compiler/ir/location.ts";
import { COMPILER_OPTION_NAMES, type CompilerOptions, checkCompilerOptions } from "../../compiler/options.ts";
import { withoutChecks } from "../../compiler/passes/pipeline.ts";
import { tracingGeneration } from "../../compiler/tracing/engines.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { checkFunction, checkOptions } from "../core/arguments.ts";
import { BoundedCache } from "../core/bounded-cache.ts";
import { currentTrace } from "../core/dispatch.ts";
import { type Executable, makeExecutable } from "../core/executable.ts";
import { isWhole } from "../core/operands.ts";
import { replay } from "../core/replay.ts";
import { Tensor } from "../core/tensor.ts";
import { unflatten } from "../core/trees.ts";
import { type IsTensorLike, leaves } from "../tree.ts";
import { CallKey } from "./call-key.ts";
import { type AnyFunction, checkArgnums, wraps } from "./functions.ts";
import { type TracedFunction, traceFunction } from "./tracing.ts";

export interface JitOptions extends CompilerOptions {
  /** The positions of arguments that are passed as they are. Each new value of one compiles the function again. */
  readonly staticArgnums?: number | readonly number[];
  /** The positions of arguments whose tensors are given up: their storage goes to later results, and using them throws. */
  readonly donateArgnums?: number | readonly number[];
}

/** `T`, or `T` with numbers and typed arrays in place of its tensors. */
export type Argument<T> = IsTensorLike<T> extends true ? T : ArgumentNode<T>;

type ArgumentNode<T> = T extends Tensor
  ? Tensor | TypedArray | number
  : T extends AnyFunction | ArrayBufferView
    ? T
    : T extends object
      ? { readonly [Key in keyof T]: Argument<T[Key]> }
      : T;

/** A function that takes what `F` does, and gives `Result`. */
export type Transformed<F extends AnyFunction, Result> = F extends (...args: infer Args) => unknown
  ? (...args: { [I in keyof Args]: Argument<Args[I]> }) => Result
  : never;

// Enough for every shape of a real workload, and few enough that a stream of new shapes cannot fill memory.
const CACHED_SHAPES = 256;

interface Variant extends TracedFunction {
  executable?: Executable;
}

function suits({ wholeness }: Variant, inputs: readonly (Tensor | number)[]): boolean {
  if (wholeness.size === 0) return true;
  for (const [position, whole] of wholeness) if (isWhole("jit", inputs[position]) !== whole) return false;
  return true;
}

/** `f`, traced and compiled once for each combination of dtypes, shapes and static values that it is called with. */
export function jit<F extends AnyFunction>(f: F, options?: JitOptions): Transformed<F, ReturnType<F>> {
  checkFunction("jit", f);
  const known = [...COMPILER_OPTION_NAMES, "staticArgnums", "donateArgnums"] as const;
  const { staticArgnums = [], donateArgnums = [], ...settings } = checkOptions("jit", options, known);
  checkCompilerOptions("jit", settings);
  const statics = checkArgnums("jit", "staticArgnums", staticArgnums);
  const donated = checkArgnums("jit", "donateArgnums", donateArgnums);
  if (donated.some((position) => statics.includes(position)))
    fail("invalid-option", "An argument of jit cannot be both static and donated.");
  const isStatic = (position: number, count: number): boolean =>
    statics.length > 0 && (statics.includes(position) || statics.includes(position - count));

  const cache = new BoundedCache<Variant[]>(CACHED_SHAPES);
  let generation = tracingGeneration();
  let recent: { tokens: readonly unknown[]; variants: Variant[] } | undefined;

  function variantFor(key: CallKey, args: readonly unknown[]): Variant {
    if (generation !== tracingGeneration()) {
      generation = tracingGeneration();
      cache.clear();
      recent = undefined;
    }
    if (!recent || !key.matches(recent.tokens)) {
      recent = { tokens: key.tokens, variants: cache.obtain(String(key), () => []) };
    }
    const { variants } = recent;
    for (const variant of variants) if (suits(variant, key.inputs)) return variant;
    const traced = traceFunction(f, args, { isStatic: (position) => isStatic(position, args.length) });
    // A graph that holds values of an enclosing trace is of no use once that has ended.
    if (!traced.captures.some((capture) => capture.traced)) variants.push(traced);
    return traced;
  }

  const jitted = (...args: unknown[]): unknown => {
    const key = new CallKey();
    for (let i = 0; i < args.length; i++) key.add(args[i], isStatic(i, args.length));
    const variant = variantFor(key, args);
    const { graph, result, captures } = variant;
    if (currentTrace()) {
      // An outer transformation gets the graph as traced: passes would have taken out its stopGradient barriers.
      const inlined = settings.removeChecks ? withoutChecks(graph) : graph;
      return unflatten(result, replay(inlined, [...key.inputs, ...captures]));
    }
    variant.executable ??= makeExecutable(graph, settings);
    const outputs = variant.executable(captures.length > 0 ? [...key.inputs, ...captures] : key.inputs);
    for (const position of donated) {
      for (const leaf of leaves(args.at(position))) if ((leaf as unknown) instanceof Tensor) (leaf as Tensor).dispose();
    }
    return unflatten(result, outputs);
  };
  return wraps(f, jitted) as Transformed<F, ReturnType<F>>;
}
