import { fail } from "../../compiler/ir/location.ts";
import {
  COMPILER_OPTION_NAMES,
  type CompilerOptions,
  checkCompilerOptions,
  type DebugOptions,
} from "../../compiler/options.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { checkFunction, checkOptions } from "../core/arguments.ts";
import type { Tensor } from "../core/tensor.ts";
import { checkDebugOptions } from "../execution/debug-options.ts";
import type { IsTensorLike } from "../tree.ts";
import { CompileLog } from "./compile-log.ts";
import { type AnyFunction, checkArgnums } from "./functions.ts";
import { type CacheOptions, cachingFunction } from "./jit-cache.ts";
import { jitModel } from "./jit-models.ts";
import { ArgumentSpecs, type SpecTree } from "./jit-specs.ts";
import { withFreshSeeds, withSeedSpec } from "./model-seeds.ts";
import { wraps } from "./parameter-names.ts";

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

// TypeScript expands a mapped type over an array eagerly. So this is used only for tuples and objects, since the items
// of an array may nest without end.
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

function readOptions(f: AnyFunction, options: JitOptions | undefined): CacheOptions {
  const known = [...COMPILER_OPTION_NAMES, "staticArgnums", "donateArgnums", "specs"] as const;
  const { staticArgnums = [], donateArgnums = [], specs, debug, ...settings } = checkOptions("jit", options, known);
  checkCompilerOptions("jit", settings);
  const statics = checkArgnums("jit", "staticArgnums", staticArgnums);
  const donated = checkArgnums("jit", "donateArgnums", donateArgnums);
  if (donated.some((position) => statics.includes(position)))
    fail("invalid-option", "An argument of jit cannot be both static and donated.");
  const { logCompiles, ...debugOptions } = checkDebugOptions("jit", debug, ["logCompiles"]);
  return {
    settings: { ...settings, debug: debugOptions },
    statics,
    donated,
    specs: specs === undefined ? undefined : new ArgumentSpecs(f, withSeedSpec(f, specs)),
    log: logCompiles ? new CompileLog(f) : undefined,
  };
}

/** `f`, traced and compiled once for each combination of dtypes, shapes and static values that it is called with. */
export function jit<F extends AnyFunction>(f: F, options?: JitOptions): Jitted<F> {
  checkFunction("jit", f);
  const checked = readOptions(f, options);
  if (checked.specs || checked.statics.length > 0) {
    return wraps(f, withFreshSeeds(f, cachingFunction(f, checked))) as Jitted<F>;
  }
  // If `f` is an imported model, `jitModel` adds specs once its named sizes change.
  const jitWith = (specs?: SpecTree) =>
    cachingFunction(f, { ...checked, specs: specs ? new ArgumentSpecs(f, [specs]) : undefined });
  return wraps(f, withFreshSeeds(f, jitModel(f, jitWith))) as Jitted<F>;
}
