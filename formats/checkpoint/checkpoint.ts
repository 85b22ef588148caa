import { isDType } from "../../compiler/ir/dtype.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { closestName } from "../../library/core/nearest.ts";
import { decodeElements, type FileArray } from "../bytes/elements.ts";
import { locate } from "./locate.ts";
import { openV1 } from "./v1.ts";
import { openV2 } from "./v2.ts";
import { type CheckpointVariable, quote, type VariableType } from "./variables.ts";

/** A checkpoint of either format as plain data. A variable is read from its file each time that it is asked for. */
export interface Checkpoint {
  /** What errors call it: its prefix, file or shard pattern. */
  readonly path: string;
  readonly entries: ReadonlyMap<string, VariableType>;
  /** The numeric variable `name`, if there is a variable of that name. */
  read(name: string): FileArray | undefined;
  readStrings(name: string): Uint8Array[] | undefined;
  /** Throws the error for a name that is not among the entries. */
  missing(name: string): never;
}

/** What `tf.train.Checkpoint` adds to the path of a variable. */
const VALUE_SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE";
/** Edit distance is quadratic, so it is limited to this many names, and to this much of each. */
const SUGGESTIONS = { candidates: 200, characters: 200 };

/** How many characters two names have in common at their beginnings and ends. */
function sharedEnds(a: string, b: string): number {
  let head = 0;
  let tail = 0;
  while (head < a.length && a[head] === b[head]) head++;
  while (tail < a.length && a.at(-1 - tail) === b.at(-1 - tail)) tail++;
  return head + tail;
}

function suggest(name: string, known: readonly string[]): string {
  const essence = (full: string): string => full.replace(VALUE_SUFFIX, "").slice(-SUGGESTIONS.characters);
  const likely = known
    .map((full) => ({ full, shared: sharedEnds(name, full) }))
    .sort((a, b) => b.shared - a.shared)
    .slice(0, SUGGESTIONS.candidates);
  const essences = likely.map(({ full }) => essence(full));
  return likely[essences.indexOf(closestName(essence(name), essences))].full;
}

export function openCheckpoint(given: string): Checkpoint {
  const location = locate(given);
  const { path } = location;
  const entries: Map<string, CheckpointVariable> = location.version === 2 ? openV2(path) : openV1(location.files, path);
  const holds = (name: string, { dtype }: CheckpointVariable): string => `${path} holds ${quote(name)} as ${dtype}`;
  return {
    path,
    entries,
    read(name) {
      const variable = entries.get(name);
      if (!variable) return undefined;
      const { element, shape } = variable;
      if (!element || element === "string") {
        const advice = element ? "Read it with CheckpointReader's getStrings." : "Cast it before saving.";
        return fail("unsupported-dtype", `${holds(name, variable)}, which a tensor cannot hold. ${advice}`);
      }
      checkTensorSize(isDType(element) ? element : "int64", shape);
      const { buffer } = variable.load() as Uint8Array<ArrayBuffer>;
      return { dtype: element, shape: [...shape], data: decodeElements(element, buffer) };
    },
    readStrings(name) {
      const variable = entries.get(name);
      if (variable && variable.element !== "string") {
        fail("dtype-mismatch", `${holds(name, variable)}, not as strings. Read it with getTensor.`);
      }
      return variable?.load() as Uint8Array[] | undefined;
    },
    missing(name) {
      const hint = entries.size > 0 ? `The nearest is ${quote(suggest(name, [...entries.keys()]))}.` : "It is empty.";
      return fail("invalid-argument", `The checkpoint ${path} has no tensor ${quote(name)}. ${hint}`);
    },
  };
}
