import type { Graph, Operation } from "./ir/graph.ts";
import type { InheritedOptions } from "./ir/marks.ts";
import { hasLoop } from "./ir/operations.ts";
import { rebuild } from "./ops/walk.ts";
import { type CompilerOptions, DEBUG_OPTION_NAMES } from "./options.ts";

// In `grad(jit(f, { timeout }))` the inner `jit` compiles nothing, because its ops join the outer trace. To keep its
// options from being lost, they are marked on those ops. Whichever compilation ends up with the ops then applies them.

/** `findNaN` has a mark of its own, which confines it to the marked ops. */
const DEBUG_FLAGS = DEBUG_OPTION_NAMES.filter((name) => name !== "findNaN");

/** Merges options: the shortest timeout, and every flag that any of them sets. Returns `undefined` if none is set. */
function strictest(all: readonly (CompilerOptions | undefined)[]): InheritedOptions | undefined {
  const timeout = all.reduce((least, options) => Math.min(least, options?.timeout ?? Infinity), Infinity);
  const flags = DEBUG_FLAGS.filter((name) => all.some((options) => options?.debug?.[name]));
  const merged: InheritedOptions = {
    ...(timeout < Infinity && { timeout }),
    ...(all.some((options) => options?.deterministic) && { deterministic: true }),
    ...(flags.length > 0 && { debug: Object.fromEntries(flags.map((name) => [name, true])) }),
  };
  return Object.keys(merged).length > 0 ? merged : undefined;
}

/** Marks the inheritable ones among `options` on every op of `graph`. */
export function markOptions(graph: Graph, options: CompilerOptions): Graph {
  if (!strictest([options])) return graph;
  return rebuild(graph, (b, op, inputs) => {
    // A function without a loop must not put a time limit on the loops around it.
    const own = hasLoop(op) ? options : { ...options, timeout: undefined };
    return b.withMarks({ options: strictest([own, op.location?.marks?.options]) }, () => b.clone(op, inputs));
  });
}

/** The options that are marked on `operations`, or on the ops in their regions. */
export function inheritedOptions(
  operations: readonly Pick<Operation, "location" | "regions">[],
): InheritedOptions | undefined {
  const found: InheritedOptions[] = [];
  for (const { location, regions } of operations) {
    if (location?.marks?.options) found.push(location.marks.options);
    for (const region of regions) {
      const inner = inheritedOptions(region.operations);
      if (inner) found.push(inner);
    }
  }
  return found.length > 0 ? strictest(found) : undefined;
}

/** `options` for compiling `graph`, made as strict as those of the jitted functions that were traced into it. */
export function withInheritedOptions<T extends CompilerOptions>(graph: Graph, options: T): T {
  const inherited = inheritedOptions(graph.operations);
  if (!inherited) return options;
  return { ...options, ...strictest([options, inherited]), debug: { ...options.debug, ...inherited.debug } };
}
