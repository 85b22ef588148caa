import { closestName } from "../../library/core/nearest.ts";
import { listChoices } from "../display/text.ts";
import { refuse } from "../report.ts";
import type { ArrayFile } from "./array-file.ts";

const LISTED_NAMES = 8;
/** Longer names are not suggested, since edit distance takes quadratic time. */
const MAX_SUGGESTION_LENGTH = 500;

/** A tensor's name as a dotted path: `net/w/.ATTRIBUTES/VARIABLE_VALUE` and `net/w:0` are both `net.w`. */
export const dottedPath = (name: string): string =>
  name.replace(/\/\.ATTRIBUTES\/VARIABLE_VALUE$|:0$/, "").replaceAll("/", ".");

/** The name of each tensor of a file, by its dotted path. Of two names with one path, a dotted one is taken. */
export function namesByPath({ entries }: ArrayFile): Map<string, string> {
  const paths = new Map<string, string>();
  for (const name of entries.keys()) {
    const path = dottedPath(name);
    if (path === name || !paths.has(path)) paths.set(path, name);
  }
  return paths;
}

/** The sentence that ends a message about a name that `arrays` lacks. */
export function suggestion(name: string, arrays: ArrayFile): string {
  const paths = namesByPath(arrays);
  const short = [...paths.keys()].filter((path) => path.length <= MAX_SUGGESTION_LENGTH);
  if (short.length === 0) return paths.size === 0 ? "It has no tensors." : "tracefuse inspect lists its tensors.";
  const hint = `The nearest is ${JSON.stringify(paths.get(closestName(dottedPath(name), short)))}.`;
  return paths.size > 1 && paths.size <= LISTED_NAMES ? `${hint} ${listChoices("tensors", [...paths.values()])}` : hint;
}

export const refuseName = (name: string, arrays: ArrayFile): never =>
  refuse("invalid-argument", `${arrays.file} has no tensor ${JSON.stringify(name)}. ${suggestion(name, arrays)}`);

/** The name under which `arrays` holds the tensor `name`, whether its parts are joined by dots or by slashes. */
export const findName = (arrays: ArrayFile, name: string): string | undefined =>
  arrays.entries.has(name) ? name : namesByPath(arrays).get(dottedPath(name));

/** The part of a file that `FILE:KEY` names: one tensor, or the tensors below that path. */
export function select(arrays: ArrayFile, key: string): ArrayFile {
  const lone = findName(arrays, key);
  if (lone !== undefined) return { ...arrays, lone };
  const prefix = dottedPath(key).replace(/\.?$/, ".");
  const below = [...arrays.entries].filter(([name]) => dottedPath(name).startsWith(prefix));
  if (below.length === 0) refuseName(key, arrays);
  const full = new Map(below.map(([name]) => [name.slice(prefix.length), name]));
  return {
    file: `${arrays.file}:${key}`,
    format: arrays.format,
    entries: new Map(below.map(([name, type]) => [name.slice(prefix.length), type])),
    read: (name) => arrays.read(full.get(name) as string),
  };
}

/** The tensor of `arrays` that a flag means for the tensor at `path`: the one of that name, or the only one. */
export function nameFor(arrays: ArrayFile, path: string): string | undefined {
  const [first, second] = arrays.entries.keys();
  return arrays.lone ?? findName(arrays, path) ?? (second === undefined ? first : undefined);
}
