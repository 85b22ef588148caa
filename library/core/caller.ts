import { hasSharedLocation } from "../../compiler/ir/location.ts";
import { isPlainObject } from "./arguments.ts";

// Tracks whether the user's code or the library's is running. Some checks, such as the one for integer overflow, apply
// only to calls that the user makes, but the library and the importers call the same functions and methods.

export type Author = "user" | "library";

let running: Author = "user";

/** Returns whose code is running. An imported model counts as part of the library. */
export const currentAuthor = (): Author => (hasSharedLocation() ? "library" : running);

/** Calls `f` as code of `author`. */
export function runAs<T>(author: Author, f: () => T): T {
  const outer = running;
  running = author;
  try {
    return f();
  } finally {
    running = outer;
  }
}

const isFunction = (value: unknown): value is (...args: unknown[]) => unknown => typeof value === "function";

/**
 * Wraps the functions in `value` so that they run as code of `author`, whoever calls them. For example, a loop body is
 * still user code when `lax.scan` calls it. `value` may be a function, an array of them (the branches of `lax.switch`)
 * or an object of them (an optimizer). Anything else is returned unchanged.
 */
export function bindAuthor<T>(author: Author, value: T): T {
  const adopt = (f: unknown, receiver?: unknown): unknown => {
    if (!isFunction(f)) return f;
    const adopted = (...args: unknown[]) => runAs(author, () => f.apply(receiver, args));
    return Object.defineProperties(adopted, { name: { value: f.name }, length: { value: f.length } });
  };
  if (Array.isArray(value)) return isFunction(value[0]) ? (value.map((item) => adopt(item)) as T) : value;
  if (!isPlainObject(value) || !Object.values(value).some(isFunction)) return adopt(value) as T;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, adopt(field, value)])) as T;
}
