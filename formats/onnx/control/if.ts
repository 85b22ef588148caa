import { fail } from "../../../compiler/ir/location.ts";
import { formatType } from "../../../compiler/ir/types.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { debug, lax, np } from "../../../library/namespaces.ts";
import { mayEqual } from "../../../library/primitives/views.ts";
import { TracefuseError } from "../../../runtime/errors.ts";
import { asTensors, type ValueOp } from "../values.ts";
import { scalarOf, valueNow } from "./conditions.ts";

const BRANCHES = ["else_branch", "then_branch"];

/** The errors which say that a branch cannot run on these shapes, in any engine. */
const MISFITS = ["shape-mismatch", "invalid-axis"];

function checkSameShapes(first: readonly Tensor[], second: readonly Tensor[], cause: string): void {
  for (const [i, { type }] of first.entries()) {
    const other = second[i]?.type ?? type;
    if (type.shape.length === other.shape.length && type.shape.every((size, k) => mayEqual(size, other.shape[k])))
      continue;
    const advice = "Fix what it comes from: an input as a concrete tensor (--const), or the sizes (--dim, --spec).";
    fail(
      "traced-value",
      `One branch gives ${formatType(type)} and the other ${formatType(other)}, so the condition must be known to compile it, but it depends on ${cause}. ${advice}`,
    );
  }
}

export const branch: ValueOp = ([given], node, graph) => {
  const condition = scalarOf(given, "Its condition");
  const known = valueNow(condition);
  if (typeof known === "number") return graph(BRANCHES[known ? 1 : 0])([]);

  let earlier: Tensor[] | undefined;
  let failed: number | undefined;
  const traced = (side: number) => (): Tensor[] => {
    failed = side;
    const results = asTensors(graph(BRANCHES[side])([]), "Under a condition that is not known, a result");
    failed = undefined;
    if (earlier) checkSameShapes(earlier, results, known === undefined ? "data" : "a named size");
    earlier = results;
    return results;
  };
  try {
    return lax.cond(condition, traced(1), traced(0));
  } catch (error) {
    if (failed === undefined || !(error instanceof TracefuseError) || !MISFITS.includes(error.code)) throw error;
    // A branch that is meant for other shapes is a fault only when it is taken.
    const results = graph(BRANCHES[1 - failed])([]);
    const message = `The node "${node.name}" (If) took its ${BRANCHES[failed]}, which does not fit the inputs. ${error.reason}`;
    debug.assert(failed ? np.logicalNot(condition) : condition, message.replace(/[{}]/g, ""));
    return results;
  }
};
