import { subDims } from "../../../../compiler/ir/dim.ts";
import type { Shape, TensorType } from "../../../../compiler/ir/types.ts";
import type { ScanAttributes } from "../../../../compiler/ops/primitives/control/scan-form.ts";
import type { GraphInit, OnnxBuilder } from "../builder.ts";
import { carrierOf, type Wire } from "../wires.ts";
import type { Rule, RuleContext, Rules } from "./rule.ts";
import { reversed } from "./views.ts";

const wiresFor = (b: OnnxBuilder, types: readonly TensorType[]): Wire[] =>
  types.map(({ dtype }) => b.wire(carrierOf(dtype)));

/** Builds the body of an If or a Loop. If there are checks inside, their token is an extra result. */
function bodyOf(
  b: OnnxBuilder,
  { hasChecks }: RuleContext<unknown>,
  parameters: readonly TensorType[],
  shapes: readonly Shape[],
  write: (inputs: Wire[]) => Wire[],
): GraphInit {
  if (!hasChecks) return b.subgraph(parameters, shapes, write);
  return b.subgraph(parameters, [...shapes, []], (inputs) => [...write(inputs), b.joinTokens()]);
}

/** Adds an If or a Loop whose bodies come from `bodyOf`. A Loop stacks one token per iteration, and these are summed. */
function controlNode(
  b: OnnxBuilder,
  { hasChecks, results }: RuleContext<unknown>,
  opType: "If" | "Loop",
  inputs: readonly (Wire | undefined)[],
  bodies: Record<string, GraphInit>,
): Wire[] {
  const outputs = wiresFor(b, results);
  if (!hasChecks) return b.node(opType, inputs, outputs, bodies);
  const tokens = b.wire("int64");
  b.node(opType, inputs, [...outputs, tokens], bodies);
  b.tokens.push(opType === "If" ? tokens : b.op("ReduceSum", [tokens], { keepdims: 0 }));
  return outputs;
}

/** The parameters of a Loop's body: the iteration number, the condition and the state. */
const loopParameters = (state: readonly TensorType[]): TensorType[] => [
  { dtype: "int64", shape: [] },
  { dtype: "bool", shape: [] },
  ...state.map(({ dtype, shape }) => ({ dtype: carrierOf(dtype), shape })),
];

/** A `cond` becomes a binary search over its branches, with nested Ifs. */
const cond: Rule = (b, [index, ...operands], op) => {
  const { regions, results, inline } = op;
  const shapes = results.map(({ shape }) => shape);
  const choose = (first: number, end: number): Wire[] => {
    if (end - first === 1) return inline(regions[first], operands);
    const middle = (first + end) >> 1;
    const then_branch = bodyOf(b, op, [], shapes, () => choose(first, middle));
    const else_branch = bodyOf(b, op, [], shapes, () => choose(middle, end));
    return controlNode(b, op, "If", [b.lt(index, middle)], { then_branch, else_branch });
  };
  return choose(0, regions.length);
};

const whileLoop: Rule<{ constants: number }> = (b, inputs, op) => {
  const { results, attributes, inline } = op;
  const [test, step] = op.regions;
  const constants = inputs.slice(0, attributes.constants);
  const initial = inputs.slice(attributes.constants);
  const continues = (state: Wire[]): Wire => inline(test, [...constants, ...state])[0];
  const body = bodyOf(b, op, loopParameters(results), [[], ...results.map(({ shape }) => shape)], ([, , ...state]) => {
    const next = inline(step, [...constants, ...state]);
    return [continues(next), ...next];
  });
  return controlNode(b, op, "Loop", [undefined, continues(initial), ...initial], { body });
};

/** A `scan` becomes a Loop, because ONNX's Scan needs at least one scanned input and at least one step. */
const scan: Rule<ScanAttributes> = (b, inputs, op) => {
  const { results, attributes, inline } = op;
  const [step] = op.regions;
  const { constants, carries, length, reverse } = attributes;
  const shapes = [[], ...step.results.map(({ type }) => type.shape)];
  const body = bodyOf(b, op, loopParameters(results.slice(0, carries)), shapes, ([trip, continues, ...state]) => {
    const position = reverse ? b.sub(b.size(subDims(length, 1)), trip) : trip;
    const rows = inputs.slice(constants + carries).map((xs) => b.op("Gather", [xs, position]));
    return [continues, ...inline(step, [...inputs.slice(0, constants), ...state, ...rows])];
  });
  const operands = [b.size(length), b.scalar(1, "bool"), ...inputs.slice(constants, constants + carries)];
  return controlNode(b, op, "Loop", operands, { body }).map((result, i) => {
    // After zero iterations the runtime does not know the shape of a row, so the reshape states it.
    return i < carries ? result : reversed(b, b.reshape(result, results[i].shape), reverse ? [0] : []);
  });
};

export const CONTROL: Rules = { cond, while: whileLoop, scan };
