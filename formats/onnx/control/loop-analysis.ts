import type { Condition } from "../../../compiler/ir/conditions.ts";
import { bindsSizes } from "../../../compiler/ir/data-sizes.ts";
import { addDims, type Dim, maxDim, minDim, subDims } from "../../../compiler/ir/dim.ts";
import type { Value } from "../../../compiler/ir/graph.ts";
import type { TensorType } from "../../../compiler/ir/types.ts";
import { Tensor, type TracedSource } from "../../../library/core/tensor.ts";
import { traceRegion } from "../../../library/lax/control/region.ts";
import { tryKnown } from "../../imported/known.ts";

// Analyzes the body of a Loop by tracing one trip. Exporters often write a counted loop with a condition such as
// `i + 1 < n`. Recognizing that gives a trip count, so the loop can be a scan, which has a reverse gradient.

/** The results of one trip (iteration) of a loop. */
export interface Trip<State = Tensor> {
  readonly continues: Tensor;
  readonly state: readonly State[];
  /** This trip's entry of each scan output. */
  readonly entries: readonly Tensor[];
}

export interface LoopAnalysis {
  /** The types of the next state, and of the entries of the scan outputs. */
  readonly state: readonly TensorType[];
  readonly entries: readonly TensorType[];
  /** After how many trips the condition stops the loop: `Infinity` if never, `undefined` if that depends on data. */
  readonly trips: Dim | undefined;
  /** The conditions that the body puts on named sizes. */
  readonly conditions: readonly Condition[];
  /** Whether the body has sizes that depend on the trip's index or on data. */
  readonly bindsSizes: boolean;
}

/** The lesser of two counts, of which either may be `Infinity`. */
export const minTripCount = (a: Dim, b: Dim): Dim => (a === Infinity ? b : b === Infinity ? a : minDim(a, b));

const isCounter = ({ dtype }: TensorType): boolean => dtype === "int32" || dtype === "int64";

/** Looks through reshapes and conversions between integers. */
function stripCasts(value: Value): Value {
  const op = value.producer;
  const keepsValue =
    op?.kind === "reshape" || (op?.kind === "convert" && [value, op.inputs[0]].every((v) => isCounter(v.type)));
  return keepsValue ? stripCasts(op.inputs[0]) : value;
}

/** The trip count of a loop whose body always returns the same condition. */
function tripsForConstant(condition: Dim | undefined): Dim | undefined {
  if (condition === 1) return Infinity;
  return condition === 0 ? 1 : undefined;
}

/** Finds the trip count from one traced trip, if the condition compares induction variables with known bounds. */
class TripCounter {
  readonly #trace: TracedSource["trace"];
  readonly #index: Value;
  readonly #initialState: readonly Tensor[];
  readonly #state: readonly (Value | undefined)[];
  readonly #nextState: readonly (Value | undefined)[];

  constructor(index: Tensor, initialState: readonly Tensor[], state: readonly Tensor[], nextState: readonly Tensor[]) {
    const { trace, value } = index.source as TracedSource;
    this.#trace = trace;
    this.#index = value;
    this.#initialState = initialState;
    this.#state = state.map((x) => this.#valueInBody(x));
    this.#nextState = nextState.map((x) => this.#valueInBody(x));
  }

  count(continues: Tensor): Dim | undefined {
    const condition = this.#valueInBody(continues);
    return condition ? this.#tripsWhile(condition) : tripsForConstant(tryKnown(continues)?.[0]);
  }

  #valueInBody({ source }: Tensor): Value | undefined {
    const { trace, value } = source as TracedSource;
    return trace === this.#trace ? value : undefined;
  }

  #known(value: Value): Dim | undefined {
    return tryKnown(new Tensor(value.type, { trace: this.#trace, value }))?.[0];
  }

  /** Writes `value` as `base + offset`, where the offset is known. */
  #splitOffset(value: Value): [base: Value, offset: Dim] {
    const op = stripCasts(value).producer;
    const side = op?.kind === "add" ? [1, 0].find((i) => this.#known(op.inputs[i]) !== undefined) : undefined;
    if (!op || side === undefined) return [stripCasts(value), 0];
    const [base, offset] = this.#splitOffset(op.inputs[1 - side]);
    return [base, addDims(offset, this.#known(op.inputs[side]) as Dim)];
  }

  /** What `value` is in the first trip, if it is an integer that rises by 1 with each trip. */
  #startOf(value: Value): Dim | undefined {
    const [base, offset] = this.#splitOffset(value);
    if (base === this.#index) return offset;
    const position = this.#state.indexOf(base);
    const next = this.#nextState[position];
    if (!next) return undefined;
    const [origin, increment] = this.#splitOffset(next);
    const start = origin === base && increment === 1 ? tryKnown(this.#initialState[position])?.[0] : undefined;
    return start === undefined ? undefined : addDims(start, offset);
  }

  #tripsWhile(condition: Value): Dim | undefined {
    const constant = this.#known(condition);
    if (constant !== undefined) return tripsForConstant(constant);
    const { kind, inputs = [] } = stripCasts(condition).producer ?? {};
    if (kind === "and") {
      const a = this.#tripsWhile(inputs[0]);
      const b = this.#tripsWhile(inputs[1]);
      return a === undefined || b === undefined ? undefined : minTripCount(a, b);
    }
    if ((kind !== "lt" && kind !== "gt") || !isCounter(inputs[0].type)) return undefined;
    const [low, high] = kind === "lt" ? inputs : inputs.toReversed();
    const start = this.#startOf(low);
    const bound = this.#known(high);
    if (start === undefined || bound === undefined) return undefined;
    // The body computes the condition, so the trip in which it turns false counts too.
    return addDims(maxDim(subDims(bound, start), 0), 1);
  }
}

/** Traces one trip, in a region that is then discarded, to learn the loop's types and trip count. */
export function analyzeLoop(
  initialState: readonly Tensor[],
  trip: (index: Tensor, state: readonly Tensor[]) => Trip,
): LoopAnalysis {
  let analysis: Omit<LoopAnalysis, "conditions" | "bindsSizes"> | undefined;
  const types: TensorType[] = [{ dtype: "int64", shape: [] }, ...initialState.map(({ type }) => type)];
  const { graph } = traceRegion("loop", types, ([index, ...state]) => {
    const next = trip(index, state);
    analysis = {
      state: next.state.map(({ type }) => type),
      entries: next.entries.map(({ type }) => type),
      trips: new TripCounter(index, initialState, state, next.state).count(next.continues),
    };
    return [];
  });
  return { ...(analysis as LoopAnalysis), conditions: graph.conditions, bindsSizes: bindsSizes(graph) };
}
