import { type Dim, maxDim, minDim, subDims } from "../../compiler/ir/dim.ts";
import { isInteger } from "../../compiler/ir/dtype.ts";
import type { Value } from "../../compiler/ir/graph.ts";
import { Tensor, type TracedSource } from "../../library/core/tensor.ts";
import { traceRegion } from "../../library/lax/control/region.ts";
import { tryKnown } from "../imported/known.ts";

/**
 * The trip count of a While whose condition is `counter < bound`, or several such tests joined by `and`, as in a recurrent
 * layer. Each counter must rise by 1, and each bound must be known. Such a loop can be a scan, which has a reverse gradient.
 */
export function tripCount(
  first: readonly Tensor[],
  continues: (state: Tensor[]) => Tensor,
  body: (state: Tensor[]) => Tensor[],
): Dim | undefined {
  let count: Dim | undefined;
  const types = first.map(({ type }) => type);
  traceRegion("loop", types, (state) => {
    const tracedValue = (x: Tensor): Value | undefined => (x.traced ? (x.source as TracedSource).value : undefined);
    const known = (value: Value): Dim | undefined =>
      tryKnown(new Tensor(value.type, { trace: (state[0].source as TracedSource).trace, value }))?.[0];
    const next = body(state).map(tracedValue);

    const startOf = (counter: Value): Dim | undefined => {
      const i = state.map(tracedValue).indexOf(counter);
      const step = next[i]?.producer;
      const rises = step?.kind === "add" && step.inputs[0] === counter && known(step.inputs[1]) === 1;
      return rises && isInteger(counter.type.dtype) ? tryKnown(first[i])?.[0] : undefined;
    };
    const tripsWhile = (condition: Value | undefined): Dim | undefined => {
      const op = condition?.producer;
      if (op?.kind !== "and" && op?.kind !== "lt") return undefined;
      const [a, b] = op.kind === "and" ? op.inputs.map(tripsWhile) : [startOf(op.inputs[0]), known(op.inputs[1])];
      if (a === undefined || b === undefined) return undefined;
      return op.kind === "and" ? minDim(a, b) : maxDim(subDims(b, a), 0);
    };
    count = state.length > 0 ? tripsWhile(tracedValue(continues(state))) : undefined;
    return [];
  });
  return count;
}
