import { fail } from "../ir/location.ts";

let path: string | undefined;

/** The path of the running `namedScope`s, followed by `inner`. */
export const scopePath = (inner?: string): string | undefined => (path && inner ? `${path}/${inner}` : path || inner);

/** Calls `f` with `scope` in place of the current path. */
export function inScope<T>(scope: string | undefined, f: () => T): T {
  const saved = path;
  path = scope;
  try {
    return f();
  } finally {
    path = saved;
  }
}

/** Calls `f`, and puts `name/` before the names of the ops that it makes. */
export function namedScope<T>(name: string, f: () => T): T {
  if (typeof name !== "string" || name === "" || typeof f !== "function") {
    fail("invalid-argument", "namedScope needs a name that is not empty, and a function to call.");
  }
  return inScope(scopePath(name), f);
}
