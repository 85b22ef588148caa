import type { AnyFunction } from "./functions.ts";

// Users see the names of their parameters in errors, in IR text, and as the inputs of an artefact (`inputs.pixels`).
// JavaScript exposes those names only in a function's source text, so this file reads that text. It never runs it.

/** The user's function behind each transformed one, such as `f` behind `jit(grad(f))`. */
const wrapped = new WeakMap<AnyFunction, AnyFunction>();

/** Gives `wrapper` the name and the parameter names of `f`, like Python's `functools.wraps`. */
export function wraps<F extends AnyFunction>(f: AnyFunction, wrapper: F): F {
  wrapped.set(wrapper, wrapped.get(f) ?? f);
  return Object.defineProperty(wrapper, "name", { value: f.name });
}

/**
 * Replaces each destructuring pattern in `list` with `?`, so that the only commas left are those between parameters.
 */
function withoutPatterns(list: string): string {
  const reduced = list.replace(/\{[^{}]*\}|\[[^[\]]*\]/g, "?");
  return reduced === list ? list : withoutPatterns(reduced);
}

/**
 * Returns names for the first `count` parameters of `f`. A parameter that is not a plain identifier gets `arg0`, `arg1`
 * and so on.
 */
export function parameterNames(f: AnyFunction, count: number): string[] {
  const source = Function.prototype.toString.call(wrapped.get(f) ?? f).replace(/\/\*.*?\*\/|\/\/[^\n]*/gs, "");
  const [, lone, list = ""] = /^\s*(?:([\w$]+)\s*=>|[^(]*\(([^()]*)\))/.exec(source) ?? [];
  const names = withoutPatterns(lone ?? list)
    .split(",")
    .map((parameter) => /^\s*([\w$]+)\s*(?:=|$)/.exec(parameter)?.[1]);
  return Array.from({ length: count }, (_, i) => names[i] ?? `arg${i}`);
}
