import type { Condition } from "../../../compiler/ir/conditions.ts";
import { bindsSizes } from "../../../compiler/ir/data-sizes.ts";
import { addDims, type Dim, maxDim, minDim, subDims } from "../../../compiler/ir/dim.ts";
import type { Value } from "../../../compiler/ir/graph.ts";
import type { TensorType } from "../../../compiler/ir/types.ts";
import { Tensor, type Traced } from "../../../library/core/tensor.ts";
import { traceRegion } from "../../../library/lax/control/region.ts";
import { tryKnown } from "../../imported/known.ts";

/** What one trip of a loop gives. */
export interface Trip<State = Tensor> {
  readonly goesOn: Tensor;
  readonly state: readonly State[];
  readonly entries: readonly Tensor[];
}

export interface Survey {
  /** The types of the next state, and of the entries of the scan outputs. */
  readonly state: readonly TensorType[];
  readonly entries: readonly TensorType[];
  /** After how many trips the condition stops the loop: `Infinity` if never, `undefined` if that depends on data. */
  readonly trips: Dim | undefined;
  /** What a trip needs of the named sizes. */
  readonly conditions: readonly Condition[];
  /** Whether a trip has sizes that depend on its number or on data. */
  readonly bindsSizes: boolean;
}

/** The lesser of two counts, of which either may be `Infinity`. */
export const fewer = (a: Dim, b: Dim): Dim => (a === Infinity ? b : b === Infinity ? a : minDim(a, b));

const isCounter = ({ dtype }: TensorType): boolean => dtype === "int32" || dtype === "int64";

function plain(value: Value): Value {
  const op = value.producer;
  const keepsValue =
    op?.kind === "reshape" || (op?.kind === "convert" && [value, op.inputs[0]].every((v) => isCounter(v.type)));
  return keepsValue ? plain(op.inputs[0]) : value;
}

/** Traces one trip to learn about the loop. It follows conditions that hold while counters are below known bounds. */
export function survey(first: readonly Tensor[], trip: (index: Tensor, state: readonly Tensor[]) => Trip): Survey {
  let found: Omit<Survey, "conditions" | "bindsSizes"> | undefined;
  const { graph } = traceRegion(
    "loop",
    [{ dtype: "int64", shape: [] }, ...first.map(({ type }) => type)],
    ([index, ...state]) => {
      const { trace } = index.source as Traced;
      const valueIn = ({ source }: Tensor) =>
        (source as Traced).trace === trace ? (source as Traced).value : undefined;
      const known = (value: Value): Dim | undefined => tryKnown(new Tensor(value.type, { trace, value }))?.[0];
      const next = trip(index, state);

      /** `value` as a parameter and what is added to it. */
      const split = (value: Value): [Value, Dim] => {
        const op = plain(value).producer;
        const side = op?.kind === "add" ? [1, 0].find((i) => known(op.inputs[i]) !== undefined) : undefined;
        if (!op || side === undefined) return [plain(value), 0];
        const [base, offset] = split(op.inputs[1 - side]);
        return [base, addDims(offset, known(op.inputs[side]) as Dim)];
      };
      /** The first value of an integer that rises by 1 with each trip. */
      const startOf = (value: Value): Dim | undefined => {
        const [base, offset] = split(value);
        if (base === valueIn(index)) return offset;
        const i = state.map(valueIn).indexOf(base);
        const after = i < 0 ? undefined : valueIn(next.state[i]);
        const [origin, step] = after ? split(after) : [];
        const start = origin === base && step === 1 ? tryKnown(first[i])?.[0] : undefined;
        return start === undefined ? undefined : addDims(start, offset);
      };
      const whileFixed = (truth: Dim | undefined) => (truth === 1 ? Infinity : truth === 0 ? 1 : undefined);
      const tripsWhile = (condition: Value): Dim | undefined => {
        const { kind, inputs = [] } = plain(condition).producer ?? {};
        if (known(condition) !== undefined) return whileFixed(known(condition));
        if (kind === "and") {
          const [a, b] = inputs.map(tripsWhile);
          return a === undefined || b === undefined ? undefined : fewer(a, b);
        }
        if ((kind !== "lt" && kind !== "gt") || !isCounter(inputs[0].type)) return undefined;
        const [low, high] = kind === "lt" ? inputs : [inputs[1], inputs[0]];
        const start = startOf(low);
        const bound = known(high);
        return start === undefined || bound === undefined ? undefined : addDims(maxDim(subDims(bound, start), 0), 1);
      };

      const condition = valueIn(next.goesOn);
      const trips = condition ? tripsWhile(condition) : whileFixed(tryKnown(next.goesOn)?.[0]);
      found = { state: next.state.map(({ type }) => type), entries: next.entries.map(({ type }) => type), trips };
      return [];
    },
  );
  return { ...(found as Survey), conditions: graph.conditions, bindsSizes: bindsSizes(graph) };
}
