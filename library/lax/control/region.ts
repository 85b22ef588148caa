import { type DType, NUMBER_DTYPE } from "../../../compiler/ir/dtype.ts";
import type { Graph, Value } from "../../../compiler/ir/graph.ts";
import type { TensorType } from "../../../compiler/ir/types.ts";
import { buildRegion } from "../../../compiler/ops/regions.ts";
import { walkAndEmit } from "../../../compiler/ops/walk.ts";
import { isWhole, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { Trace } from "../../core/trace.ts";

/** A parameter of a region: a tensor of some type, or a plain number that has no dtype yet. */
export type RegionParameter = TensorType | { readonly number: TensorLike };

export interface Region {
  /** Its parameters are the slots, and then the captures. */
  readonly graph: Graph;
  readonly slots: readonly RegionParameter[];
  readonly captures: readonly Tensor[];
}

export function traceRegion(
  name: string,
  slots: readonly RegionParameter[],
  f: (parameters: Tensor[]) => Tensor[],
): Region {
  const trace = new Trace("region", name);
  const standIn = (slot: RegionParameter): Tensor =>
    "number" in slot ? trace.numberParameter(undefined, () => isWhole(name, slot.number)) : trace.parameter(slot);
  const graph = trace.record(() => ({ results: f(slots.map(standIn)) }));
  return { graph, slots, captures: trace.captures };
}

/** Returns the dtypes that the number in a slot was converted to. */
export const conversionsOf = ({ graph }: Region, slot: number): DType[] =>
  graph.operations.filter((op) => op.inputs[0] === graph.parameters[slot]).map((op) => op.results[0].type.dtype);

/**
 * Rebuilds the regions of one op with the same parameters: everything that any of them captured, and then the tensor
 * slots. A number is captured once for each dtype that it was converted to.
 */
export function closeRegions(caller: string, regions: readonly Region[]): { captures: Tensor[]; graphs: Graph[] } {
  const { slots } = regions[0];
  const numbers = slots.map((slot, i) => {
    const dtypes = "number" in slot ? new Set(regions.flatMap((region) => conversionsOf(region, i))) : [];
    return new Map(
      [...dtypes].map((dtype) => [dtype, toTensor(caller, (slot as { number: TensorLike }).number, dtype)]),
    );
  });
  const captures = [
    ...new Set([...regions.flatMap((region) => region.captures), ...numbers.flatMap((casts) => [...casts.values()])]),
  ];
  const groups = [captures.map(({ type }) => type), slots.filter((slot) => "dtype" in slot)];
  const graphs = regions.map(({ graph, captures: own }) =>
    buildRegion(graph, groups, (b, shared, tensors) => {
      for (const condition of graph.conditions) b.builder.sizes.assume(condition);
      const passed = new Map(captures.map((capture, i) => [capture, shared[i]]));
      const inputs = [
        ...slots.map((slot) => ("dtype" in slot ? tensors.shift() : undefined)),
        ...own.map((capture) => passed.get(capture)),
      ];
      return walkAndEmit(b, graph, inputs as Value[], (_, op, operands) => {
        if (op.inputs[0]?.type.dtype !== NUMBER_DTYPE) return b.clone(op, operands);
        const cast = numbers[graph.parameters.indexOf(op.inputs[0])].get(op.results[0].type.dtype);
        return [passed.get(cast as Tensor) as Value];
      });
    }),
  );
  return { captures, graphs };
}
