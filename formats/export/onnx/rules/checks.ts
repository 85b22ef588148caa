import { formatCondition } from "../../../../compiler/ir/conditions.ts";
import type { Graph } from "../../../../compiler/ir/graph.ts";
import type { OnnxBuilder } from "../builder.ts";
import type { Wire } from "../wires.ts";
import type { Rule, Rules } from "./rule.ts";

// ONNX has no assert op. So a check is an If whose failing branch reads out of range, in a node that is named after the
// message. Some runtimes do not check indices, so the branch also reshapes one element to two, which always fails.
//
//   token  = If(holds) { 0 } else { Reshape(Gather([0], 1), [2]) }
//   output = Gather(Unsqueeze(result, 0), token)
//
// The outputs depend on the token, so that no optimizer drops the check as dead code.

/** Fails the run with `message` unless all of `holds` is true. */
function check(b: OnnxBuilder, holds: Wire, message: string): void {
  const failed = b.cast(b.op("Not", [holds]), "int32");
  // Append a 0, because runtimes disagree on the maximum of an empty tensor.
  const flat = b.op("Concat", [b.op("Reshape", [failed, b.sizes([-1])]), b.expand(b.scalar(0, "int32"), [1])], {
    axis: 0,
  });
  const flag = b.cast(b.op("ReduceMax", [flat], { keepdims: 0 }), "int64");
  const then_branch = b.subgraph([], [[]], () => [b.size(0)]);
  const else_branch = b.subgraph([], [[]], () => {
    const named = (): Wire[] => [{ name: b.names.take(`check failed: ${message}`), dtype: "int64" }];
    const [outside] = b.node("Gather", [b.sizes([0]), flag], named());
    const [impossible] = b.node("Reshape", [outside, b.sizes([2])], named());
    return [b.op("ReduceSum", [impossible], { keepdims: 0 })];
  });
  b.tokens.push(...b.node("If", [b.eq(flag, 0)], [b.wire("int64")], { then_branch, else_branch }));
}

const checkNumerics: Rule<{ message: string }> = (b, [x], { attributes }) => {
  check(b, b.lt(b.op("Abs", [x]), Number.POSITIVE_INFINITY), `${attributes.message} : Tensor had NaN or Inf values`);
  return x;
};

const assert: Rule<{ message: string }> = (b, [condition], { attributes }) => {
  check(b, condition, attributes.message);
  return condition;
};

export const EFFECTS: Rules = {
  check_numerics: checkNumerics,
  assert,
  print: (_, [enabled]) => enabled,
  print_gradient: (_, [, value]) => value,
};

/** Emits checks for the graph's conditions on sizes. A runtime does not even check that equal names have equal sizes. */
export function checkSizes(b: OnnxBuilder, { parameters, conditions }: Graph, inputs: readonly Wire[]): void {
  const seen = new Set<unknown>();
  for (const [i, { type }] of parameters.entries()) {
    for (const [axis, size] of type.shape.entries()) {
      if (typeof size !== "number" && seen.has(size)) {
        check(b, b.eq(b.lengthOf(inputs[i], axis), b.size(size)), `axis ${axis} of ${inputs[i].name} must be ${size}`);
      }
      seen.add(size);
    }
  }
  for (const condition of conditions) {
    const { left, relation, right } = condition;
    const holds = b.op(relation === "==" ? "Equal" : "GreaterOrEqual", [b.size(left), b.size(right)]);
    check(b, holds, `the sizes must satisfy ${formatCondition(condition)}`);
  }
}

/** Makes `results` depend on every check so far. */
export function afterChecks(b: OnnxBuilder, results: Wire[]): Wire[] {
  if (b.tokens.length === 0) return results;
  const token = b.joinTokens();
  return results.map((result) => b.op("Gather", [b.op("Unsqueeze", [result, b.sizes([0])]), token]));
}
