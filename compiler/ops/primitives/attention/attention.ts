import { type Attributes, attribute } from "../../../ir/attributes.ts";
import type { Conditions } from "../../../ir/conditions.ts";
import { mulDims } from "../../../ir/dim.ts";
import type { DType } from "../../../ir/dtype.ts";
import type { Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import { formatShape, type Shape, type TensorType } from "../../../ir/types.ts";
import type { Emitter } from "../../emitter.ts";
import { type BatchInput, multiPrimitive } from "../../primitive.ts";
import { moveAxis, withExampleRank } from "../../rules/batching.ts";
import { commonDType, FLOATS, shapeMismatch } from "../../rules/operands.ts";
import { decomposition } from "./decompose.ts";
import { type AttentionAttributes, attentionOf, groupSize, OPTIONAL_OPERANDS, type OptionalOperand } from "./form.ts";
import { lowerToKernel } from "./lower.ts";
import { evaluateAttention } from "./reference.ts";

const POSITIONS: readonly OptionalOperand[] = ["offset", "query_lengths", "key_lengths"];

function checkOperand(name: OptionalOperand, { dtype, shape }: TensorType, scores: TensorType, sizes: Conditions) {
  const isPosition = POSITIONS.includes(name);
  const scoreLike: DType = name === "mask" ? "bool" : scores.dtype;
  const expected = isPosition ? "int32" : scoreLike;
  if (dtype !== expected) fail("dtype-mismatch", `The ${name} of attention must be ${expected}, but got ${dtype}.`);
  const full = isPosition ? [...scores.shape.slice(0, 2), 1, 1] : scores.shape;
  if (shape.length > 4 || !shape.every((size, i) => size === 1 || sizes.equal(size, full[4 - shape.length + i]))) {
    shapeMismatch("attention", `its ${name} to broadcast to ${formatShape(full)}`, [shape]);
  }
}

function infer(inputs: readonly TensorType[], attributes: AttentionAttributes, sizes: Conditions): TensorType {
  const { operands, stop_at } = attributes;
  const single = operands.filter((name) => name !== "bias");
  if (inputs.length !== 3 + operands.length || new Set(single).size < single.length) {
    fail("invalid-argument", "The attribute operands of attention must name each operand after the third, once.");
  }
  const dtype = commonDType("attention", inputs.slice(0, 3), FLOATS);
  if (dtype !== "float32" && dtype !== "float64") {
    fail("dtype-mismatch", `attention is not defined for ${dtype}, which its scores would overflow.`);
  }
  const shapes = inputs.slice(0, 3).map(({ shape }) => shape);
  const [query, key, value] = shapes;
  const check = (holds: boolean, requirement: string) => holds || shapeMismatch("attention", requirement, shapes);
  check(
    shapes.every(({ length }) => length === 4),
    "operands of [batch, heads, length, size]",
  );
  check(sizes.sameShape([query[0], query[3]], [key[0], key[3]]), "queries and keys of one batch size and head size");
  check(sizes.sameShape(key.slice(0, 3), value.slice(0, 3)), "a value for each key");
  check(groupSize(query[1], key[1]) !== undefined, "the query heads to be a multiple of the key heads");
  const scores = { dtype, shape: query.with(3, key[2]) };
  for (const [i, name] of operands.entries()) checkOperand(name, inputs[3 + i], scores, sizes);
  return stop_at ? scores : { dtype, shape: query.with(3, value[3]) };
}

/**
 * Merges the `vmap` axis into attention's own batch axis. If all examples share the keys and values, it becomes extra
 * query heads instead.
 */
function batch(b: Emitter, { inputs, batched, size, attributes }: BatchInput<AttentionAttributes>): Value {
  const axis = batched[1] || batched[2] ? 0 : 1;
  // The heads that share a key head must stay adjacent, so there the examples become the inner part of the merged axis.
  const exampleAxis = axis === 0 ? 0 : 2;
  const exampleShape = (i: number): Shape => inputs[i].type.shape.slice(batched[i] ? 1 : 0);
  const length = exampleShape(0)[axis];
  const merged = inputs.map((input, i) => {
    const isKeyOrValue = i === 1 || i === 2;
    if (isKeyOrValue && axis === 1) return input;
    const shape = [1, 1, 1, 1, ...exampleShape(i)].slice(-4);
    if (i > 2 && !batched[i] && shape[axis] === 1) return input;
    const all = b.broadcast(batched[i] ? withExampleRank(b, input, 4) : input, [size, ...shape.with(axis, length)]);
    return b.reshape(moveAxis(b, all, 0, exampleAxis), shape.with(axis, mulDims(size, length)));
  });
  const result = b.op("attention", merged, attributes as unknown as Attributes);
  const unmerged = result.type.shape.with(axis, length).toSpliced(exampleAxis, 0, size);
  return moveAxis(b, b.reshape(result, unmerged), exampleAxis, 0);
}

/** `softmax(query · key) · value` for each head, under the masks that `form.ts` describes. */
export const attention = multiPrimitive<AttentionAttributes>({
  name: "attention",
  arity: { atLeast: 3 },
  attributes: {
    operands: attribute.listOf(attribute.oneOf(...OPTIONAL_OPERANDS)),
    softcap: attribute.optional(attribute.positiveNumber),
    window_left: attribute.optional(attribute.int32),
    window_right: attribute.optional(attribute.int32),
    masked_row: attribute.optional(attribute.oneOf("zeros", "nan_to_zero", "hidden_to_zero")),
    divides: attribute.optionalFlag,
    stop_at: attribute.optional(attribute.oneOf("scores", "weights")),
  },
  infer: (inputs, attributes, { sizes }) => [infer(inputs, attributes, sizes)],
  evaluate: (inputs, attributes, { outputs }) => [evaluateAttention(attentionOf(inputs, attributes), outputs[0])],
  // The backward pass reads the weights, so the forward pass is decomposed too.
  jvp: (b, { inputs, tangents, attributes, differentiate }) =>
    differentiate(decomposition(b, inputs, attributes), inputs, tangents),
  transpose: null,
  batch: (b, op) => ({ outputs: [batch(b, op)], batched: [true] }),
  lower: lowerToKernel,
});
