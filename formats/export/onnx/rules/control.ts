import { type Dim, subDims } from "../../../../compiler/ir/dim.ts";
import type { TensorType } from "../../../../compiler/ir/types.ts";
import type { Builder } from "../builder.ts";
import { carrierOf, type Wire } from "../wires.ts";
import type { Rule, Rules } from "./rule.ts";
import { reversed } from "./views.ts";

const wiresFor = (b: Builder, types: readonly TensorType[]): Wire[] =>
  types.map(({ dtype }) => b.wire(carrierOf(dtype)));

/** What the body of a Loop takes: the number of the trip, the condition and the state. */
const loopParameters = (state: readonly TensorType[]): TensorType[] => [
  { dtype: "int64", shape: [] },
  { dtype: "bool", shape: [] },
  ...state.map(({ dtype, shape }) => ({ dtype: carrierOf(dtype), shape })),
];

/** A tree of Ifs, each of which halves the branches that are left. */
const cond: Rule = (b, [index, ...operands], { regions, results, inline }) => {
  const shapes = results.map(({ shape }) => shape);
  const choose = (first: number, end: number): Wire[] => {
    if (end - first === 1) return inline(regions[first], operands);
    const middle = (first + end) >> 1;
    const then_branch = b.subgraph([], shapes, () => choose(first, middle));
    const else_branch = b.subgraph([], shapes, () => choose(middle, end));
    return b.node("If", [b.lt(index, middle)], wiresFor(b, results), { then_branch, else_branch });
  };
  return choose(0, regions.length);
};

const whileLoop: Rule<{ constants: number }> = (b, inputs, { regions: [test, step], results, attributes, inline }) => {
  const [constants, initial] = [inputs.slice(0, attributes.constants), inputs.slice(attributes.constants)];
  const goesOn = (state: Wire[]): Wire => inline(test, [...constants, ...state])[0];
  const body = b.subgraph(loopParameters(results), [[], ...results.map(({ shape }) => shape)], ([, , ...state]) => {
    const next = inline(step, [...constants, ...state]);
    return [goesOn(next), ...next];
  });
  return b.node("Loop", [undefined, goesOn(initial), ...initial], wiresFor(b, results), { body });
};

type Scan = { constants: number; carries: number; length: Dim; reverse: boolean };

/** A Loop, since Scan needs something to scan, and at least one step. */
const scan: Rule<Scan> = (b, inputs, { regions: [step], results, attributes, inline }) => {
  const { constants, carries, length, reverse } = attributes;
  const shapes = [[], ...step.results.map(({ type }) => type.shape)];
  const body = b.subgraph(loopParameters(results.slice(0, carries)), shapes, ([trip, goesOn, ...state]) => {
    const position = reverse ? b.sub(b.size(subDims(length, 1)), trip) : trip;
    const rows = inputs.slice(constants + carries).map((xs) => b.op("Gather", [xs, position]));
    return [goesOn, ...inline(step, [...inputs.slice(0, constants), ...state, ...rows])];
  });
  const operands = [b.size(length), b.scalar(1, "bool"), ...inputs.slice(constants, constants + carries)];
  return b.node("Loop", operands, wiresFor(b, results), { body }).map((result, i) => {
    // After no trips, the runtime does not know the shape of a row.
    return i < carries ? result : reversed(b, b.reshape(result, results[i].shape), reverse ? [0] : []);
  });
};

export const CONTROL: Rules = { cond, while: whileLoop, scan };
