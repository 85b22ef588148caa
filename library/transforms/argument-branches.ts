import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { currentAuthor } from "../core/caller.ts";
import { BRANCH_ADVICE, isCondition } from "../core/conditions.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Trace } from "../core/trace.ts";

/** Gives what a function is passed in place of its parameter at `position`. */
export type Substitute = (parameter: Tensor, position: number) => unknown;

/** The IR of `graph`, without the source lines, which tell nothing about what it computes. */
const textOf = (graph: Graph): string => String(graph).replace(/ +loc\(.*\)/g, "");

/**
 * Throws if the function that `trace` recorded as `graph` has a JavaScript branch on an argument, as in `rate ? a : b`.
 * An unused number or bool is no proof of that. So the function is traced again with 0 or `false` in its place, and is at
 * fault only if it then computes something else.
 */
export function refuseBranchOnArguments(
  trace: Trace,
  graph: Graph,
  nameOf: (position: number) => string,
  retrace: (substitute: Substitute) => Graph,
): void {
  if (currentAuthor() === "library") return;
  const falsy = new Map<number, 0 | false>();
  const own = graph.parameters.slice(0, graph.parameters.length - trace.captures.length);
  for (const [position, parameter] of own.entries()) {
    if (trace.conditions.isUsed(parameter)) continue;
    if (parameter.type.dtype === NUMBER_DTYPE) falsy.set(position, 0);
    else if (isCondition(parameter.type)) falsy.set(position, false);
  }
  if (falsy.size === 0) return;

  const text = textOf(graph);
  function differsWith(positions: readonly number[]): boolean {
    try {
      return textOf(retrace((parameter, i) => (positions.includes(i) ? falsy.get(i) : parameter))) !== text;
    } catch {
      // The function needs a tensor there, which is no sign of a branch.
      return false;
    }
  }
  const suspects = [...falsy.keys()];
  // A function that draws from Math.random, say, differs each time that it is traced.
  if (!differsWith(suspects) || differsWith([])) return;
  const culprit = suspects.find((position) => differsWith([position])) ?? suspects[0];
  const remedy = "Or pass a JavaScript boolean, or list the argument in the staticArgnums of jit.";
  fail(
    "traced-value",
    `${graph.name} has a JavaScript branch on its argument ${nameOf(culprit)}, which is traced. ${BRANCH_ADVICE} ${remedy}`,
  );
}
