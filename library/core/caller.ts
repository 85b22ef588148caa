import { isAtOneCallSite } from "../../compiler/ir/location.ts";
import { isPlainObject } from "./arguments.ts";

// Some checks are meant for the user's code alone, but the library and the importers call the same functions and methods.
// So this keeps track of whose code is running.

export type Author = "user" | "library";

let running: Author = "user";

/** Whose code is running. An imported model counts as part of the library. */
export const currentAuthor = (): Author => (isAtOneCallSite() ? "library" : running);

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
 * `value` on its way between the user and the library. A function, such as the body of a loop, stays the code of `author`
 * whoever calls it. So do those in a list, such as branches, and in an object, such as an optimizer.
 */
export function authoredBy<T>(author: Author, value: T): T {
  const adopt = (f: unknown, receiver?: unknown): unknown => {
    if (!isFunction(f)) return f;
    const adopted = (...args: unknown[]) => runAs(author, () => f.apply(receiver, args));
    return Object.defineProperties(adopted, { name: { value: f.name }, length: { value: f.length } });
  };
  if (Array.isArray(value)) return isFunction(value[0]) ? (value.map((item) => adopt(item)) as T) : value;
  if (!isPlainObject(value) || !Object.values(value).some(isFunction)) return adopt(value) as T;
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, adopt(field, value)])) as T;
}
