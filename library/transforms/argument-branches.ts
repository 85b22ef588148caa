import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { BRANCH_ADVICE, isSingleBool } from "../core/bool-uses.ts";
import { currentAuthor } from "../core/caller.ts";
import type { Tensor } from "../core/tensor.ts";
import type { Trace } from "../core/trace.ts";

/** Returns the value to pass to a traced function in place of its parameter at `position`. */
export type Substitute = (parameter: Tensor, position: number) => unknown;

/** Returns the IR text of `graph` without source locations, so that two graphs can be compared by what they compute. */
const textOf = (graph: Graph): string => String(graph).replace(/ +loc\(.*\)/g, "");

/**
 * Throws if the function that `trace` recorded as `graph` has a JavaScript branch on an argument, as in `rate ? a : b`.
 * Such an argument looks unused, but an unused number or bool proves nothing. So the function is traced again with 0 or
 * `false` in its place, and the error is raised only if the graph changes.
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
    if (trace.boolUses.isUsed(parameter)) continue;
    if (parameter.type.dtype === NUMBER_DTYPE) falsy.set(position, 0);
    else if (isSingleBool(parameter.type)) falsy.set(position, false);
  }
  if (falsy.size === 0) return;

  const text = textOf(graph);
  function differsWith(positions: readonly number[]): boolean {
    try {
      return textOf(retrace((parameter, i) => (positions.includes(i) ? falsy.get(i) : parameter))) !== text;
    } catch {
      // The function needs a tensor there, which does not show that it branches.
      return false;
    }
  }
  const suspects = [...falsy.keys()];
  // A function that calls Math.random, for example, gives a different graph on every trace. Do not blame its arguments.
  if (!differsWith(suspects) || differsWith([])) return;
  const culprit = suspects.find((position) => differsWith([position])) ?? suspects[0];
  const remedy = "Or pass a JavaScript boolean, or list the argument in the staticArgnums of jit.";
  fail(
    "traced-value",
    `${graph.name} has a JavaScript branch on its argument ${nameOf(culprit)}, which is traced. ${BRANCH_ADVICE} ${remedy}`,
  );
}
