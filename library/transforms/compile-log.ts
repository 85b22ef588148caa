import { callSite } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import type { Target } from "../../compiler/options.ts";
import { describe, describeKeys, isPlainObject } from "../core/arguments.ts";
import { isTypedArray } from "../core/data.ts";
import { objectId } from "../core/object-id.ts";
import { Tensor } from "../core/tensor.ts";
import { splitInstance } from "../core/tree-classes.ts";
import { type AnyFunction, functionName } from "./functions.ts";
import { parameterNames } from "./parameter-names.ts";
import { Spec, type TracedFunction, typeOfLeaf } from "./tracing.ts";

/** What a compilation depended on: a short description of the target, and of each node of the arguments by its path. */
type Facts = Map<string, string>;

const TARGET = "the target";
const ANY_NUMBER = "a number";
const WHOLE = "a whole number";
const FRACTION = "a fraction";
const MAX_HISTORY = 64;
const SHOWN_CHANGES = 4;

function describeNode(node: unknown, isStatic: boolean): string {
  if (Array.isArray(node) || splitInstance(node)) return describe(node);
  if (isPlainObject(node)) return describeKeys(node);
  if (!isStatic && typeof node === "number") return ANY_NUMBER;
  if (!isStatic && (node instanceof Tensor || node instanceof Spec || isTypedArray(node))) {
    const { dtype, shape } = typeOfLeaf(node, "jit");
    return dtype + formatShape(shape);
  }
  if (isTypedArray(node)) return `${describe(node)} [${node.join(", ")}]`;
  if (Object(node) === node) return `${describe(node)} (#${objectId(node as object)})`;
  return Object.is(node, -0) ? "-0" : describe(node);
}

function addFacts(facts: Facts, path: string, node: unknown, isStatic: boolean): void {
  facts.set(path, describeNode(node, isStatic));
  const meta = splitInstance(node)?.meta;
  if (!meta && !Array.isArray(node) && !isPlainObject(node)) return;
  for (const [key, child] of Object.entries(node as object)) {
    addFacts(facts, `${path}.${key}`, child, isStatic || Object.hasOwn(meta ?? {}, key));
  }
}

/** Compares two descriptions. Whether a number is whole matters only if both traces depended on it. */
function sameFact(a: string | undefined, b: string | undefined): boolean {
  const both = [a, b];
  return a === b || (both.includes(ANY_NUMBER) && (both.includes(WHOLE) || both.includes(FRACTION)));
}

/**
 * Lists the facts that differ. A nested path that only one side has is left out, since the change to its parent covers
 * it.
 */
const changesBetween = (before: Facts, after: Facts): string[] =>
  [...new Set([...before.keys(), ...after.keys()])]
    .filter((path) => !sameFact(before.get(path), after.get(path)))
    .filter((path) => !path.includes(".") || (before.has(path) && after.has(path)))
    .map((path) => `${path} changed from ${before.get(path) ?? "absent"} to ${after.get(path) ?? "absent"}`);

/** Logs when and why a jitted function is compiled, for `debug.logCompiles`. */
export class CompileLog {
  readonly #f: AnyFunction;
  readonly #targets = new WeakMap<TracedFunction, Set<Target>>();
  #earlier: Facts[] = [];
  #firstReason = "this is its first call";

  constructor(f: AnyFunction) {
    this.#f = f;
  }

  /** Notes that the cache has been cleared, and why. */
  restart(reason: string): void {
    if (this.#earlier.length > 0) this.#firstReason = reason;
    this.#earlier = [];
  }

  /**
   * Logs the first run of `traced` on `target`. The reason is its difference from the most similar earlier compilation.
   */
  note(traced: TracedFunction, target: Target, args: readonly unknown[], isStatic: (position: number) => boolean) {
    const targets = this.#targets.get(traced) ?? new Set();
    if (targets.has(target)) return;
    this.#targets.set(traced, targets.add(target));

    const facts: Facts = new Map([[TARGET, target]]);
    for (const [i, name] of parameterNames(this.#f, args.length).entries()) addFacts(facts, name, args[i], isStatic(i));
    for (const [position, whole] of traced.wholeness) {
      facts.set(traced.graph.parameters[position].name as string, whole ? WHOLE : FRACTION);
    }
    const [changes] = this.#earlier.map((before) => changesBetween(before, facts)).sort((a, b) => a.length - b.length);
    this.#earlier = [facts, ...this.#earlier.slice(0, MAX_HISTORY - 1)];

    if (changes?.length > SHOWN_CHANGES) changes.push(`and ${changes.splice(SHOWN_CHANGES).length} more`);
    const reason = changes ? changes.join("; ") || "its cache was full and had dropped this case" : this.#firstReason;
    const { position } = callSite();
    const place = position ? `\n  at ${position.file}:${position.line}:${position.column}` : "";
    console.warn(`tracefuse: compiling ${functionName(this.#f)} for ${target}: ${reason}.${place}`);
  }
}
