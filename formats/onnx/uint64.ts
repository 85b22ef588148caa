import { isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { debug, np } from "../../library/namespaces.ts";
import { atNode } from "../imported/nodes.ts";
import { TensorProto_DataType as DataType } from "../schemas/onnx/onnx_pb.ts";
import { allSteps, type Body, type Slot, type Step } from "./graph.ts";
import { isStoredAsUint64 } from "./tensors.ts";

// No tensor is uint64, so int64 holds such a value. Below 2^63 the two agree, and sums, products and shifts wrap around to the
// same bits in both. So a result is right unless it is negative, which is checked. Ops for which this does not hold are refused.

/** Ops that may give 2^63 or more for operands below it. */
const OVERFLOWING = new Set([
  "Add",
  "BitShift",
  "Cast",
  "CastLike",
  "CumSum",
  "MatMul",
  "Mul",
  "ReduceProd",
  "ReduceSum",
  "Sub",
]);

/** Ops whose result has the type of their data, and that cannot overflow. */
const BOUNDED = new Set([
  ...["Abs", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Clip", "Div", "Max", "Min", "Mod", "Where"],
  ...["Concat", "Expand", "Flatten", "Gather", "GatherElements", "GatherND", "Identity", "Reshape", "Slice", "Split"],
  ...["Squeeze", "Tile", "Transpose", "Unsqueeze"],
]);

/** Ops whose result has another type than their operands. */
const READERS = new Set([
  "ArgMax",
  "ArgMin",
  "Equal",
  "Greater",
  "GreaterOrEqual",
  "Less",
  "LessOrEqual",
  "Shape",
  "Size",
]);

function givesUint64({ op, node, inputs, callee }: Step, output: number): boolean {
  if (callee) return Boolean(callee.outputs[output]?.isUint64);
  if (op === "Cast") return node.int("to") === DataType.UINT64;
  if (op === "Constant" || op === "ConstantOfShape") return node.has("value") && isStoredAsUint64(node.tensor("value"));
  if (op === "CastLike") return Boolean(inputs[1]?.isUint64);
  const operand = inputs.find((slot) => slot?.isUint64);
  if (!operand || READERS.has(op)) return false;
  if (OVERFLOWING.has(op) || BOUNDED.has(op)) return Boolean(inputs[op === "Where" ? 1 : 0]?.isUint64);
  return fail("unsupported-dtype", `Its input "${operand.name}" is uint64, which it cannot take. Cast it to int64.`);
}

/** Sets `isUint64` on the slots of a model, and refuses one that uses such a value where int64 cannot stand for it. */
export function markUint64(main: Body, constants: ReadonlyMap<Slot, Tensor>): void {
  for (const [slot, value] of constants) if (isStoredAsUint64(value)) slot.isUint64 = true;
  const steps = allSteps(main);
  for (const step of steps) {
    atNode(step, () => {
      for (const [i, slot] of step.outputs.entries()) if (slot && givesUint64(step, i)) slot.isUint64 = true;
      return [];
    });
  }
  const graphs = [main, ...steps.flatMap(({ graphs }) => [...graphs.values()])];
  const output = graphs.flatMap(({ outputs }) => outputs).find(({ isUint64 }) => isUint64);
  if (output)
    fail("unsupported-dtype", `"${output.name}" is uint64, so it cannot be the output of a graph. Cast it to int64.`);
}

/** Fails the call if `result`, which `step` made of `operand` and which stands for uint64, is not right. */
export function checkUint64({ name, op }: Step, operand: Tensor, result: Tensor): void {
  if (!OVERFLOWING.has(op)) return;
  // A float that is too large saturates, and does not wrap around.
  const fits = isFloat(operand.dtype)
    ? np.logicalAnd(result.greaterEqual(0), operand.less(2 ** 63))
    : result.greaterEqual(0);
  debug.assert(fits, `In the node "${name}" (${op}): A uint64 is 2^63 or more, which is not supported.`);
}
