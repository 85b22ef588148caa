import { freshSeed, SEED_INPUT } from "../../runtime/seed.ts";
import { isPlainObject } from "../core/arguments.ts";
import { currentTrace } from "../core/dispatch.ts";
import { tensorOf } from "../core/tensor.ts";
import type { AnyFunction } from "./functions.ts";
import type { CachingFunction } from "./jit-models.ts";
import { spec } from "./tracing.ts";

// An imported model whose random nodes have no seeds is compiled with an extra seed input, which callers may leave out.

const seededCalls = new WeakSet<AnyFunction>();

/** Notes that `call` draws its random numbers from the input `SEED_INPUT`. */
export function declareSeed(call: AnyFunction): void {
  seededCalls.add(call);
}

export const needsSeed = (f: AnyFunction): boolean => seededCalls.has(f);

/** Adds the seed to the specs or example arguments of `f`, if `f` needs one. */
export function withSeedSpec<Specs>(f: AnyFunction, specs: Specs): Specs {
  if (!needsSeed(f) || !Array.isArray(specs) || !isPlainObject(specs[0])) return specs;
  return specs.with(0, { [SEED_INPUT]: spec("int32", []), ...specs[0] }) as Specs;
}

/** If `f` needs a seed, wraps `compiled` so that each call without one gets a fresh seed. */
export function withFreshSeeds(f: AnyFunction, compiled: CachingFunction): CachingFunction {
  if (!needsSeed(f)) return compiled;
  const call = (given: unknown, ...rest: unknown[]): unknown => {
    // An enclosing trace would bake this seed in as a constant.
    if (currentTrace() || !isPlainObject(given)) return compiled(given, ...rest);
    const seed = tensorOf({ dtype: "int32", shape: [], data: freshSeed() });
    return compiled({ [SEED_INPUT]: seed, ...given }, ...rest);
  };
  return Object.assign(call, { clearCache: compiled.clearCache });
}
