import type { AnyFunction } from "./functions.ts";

// Users see the names of their parameters in errors, in IR text, and as the inputs of an artefact (`inputs.pixels`).
// JavaScript exposes those names only in a function's source text, so this file reads that text. It never runs it.

/** The user's function behind each transformed one, such as `f` behind `jit(grad(f))`. */
const wrapped = new WeakMap<AnyFunction, AnyFunction>();

/** Gives `wrapper` the name of `f`, and its parameters' names. */
export function wraps<F extends AnyFunction>(f: AnyFunction, wrapper: F): F {
  wrapped.set(wrapper, wrapped.get(f) ?? f);
  return Object.defineProperty(wrapper, "name", { value: f.name });
}

/** `list` with a `?` for each pair of braces or brackets, so that its only commas are those between parameters. */
function withoutPatterns(list: string): string {
  const reduced = list.replace(/\{[^{}]*\}|\[[^[\]]*\]/g, "?");
  return reduced === list ? list : withoutPatterns(reduced);
}

/** Names for the first `count` parameters of `f`: those in its source where they are plain, else `arg0` and so on. */
export function parameterNames(f: AnyFunction, count: number): string[] {
  const source = Function.prototype.toString.call(wrapped.get(f) ?? f).replace(/\/\*.*?\*\/|\/\/[^\n]*/gs, "");
  const [, lone, list = ""] = /^\s*(?:([\w$]+)\s*=>|[^(]*\(([^()]*)\))/.exec(source) ?? [];
  const names = withoutPatterns(lone ?? list)
    .split(",")
    .map((parameter) => /^\s*([\w$]+)\s*(?:=|$)/.exec(parameter)?.[1]);
  return Array.from({ length: count }, (_, i) => names[i] ?? `arg${i}`);
}
