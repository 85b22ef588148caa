import { isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { debug, np } from "../../library/namespaces.ts";
import { withNodeInErrors } from "../imported/nodes.ts";
import { TensorProto_DataType as DataType } from "../schemas/onnx/onnx_pb.ts";
import { allNodes, type GraphNode, type ResolvedGraph, type Slot } from "./graph.ts";
import { isStoredAsUint64 } from "./tensors.ts";

// There is no uint64 dtype, so a uint64 value is stored as int64. The two agree below 2^63, and sums, products and shifts
// wrap around to the same bits in both. So a result is right unless it is negative, which is checked at run time. A model
// that passes uint64 to any other op is rejected.

/** Ops whose result can reach 2^63 although their operands are below it. */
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

/** Ops that accept uint64 and return another type. */
const TYPE_CHANGING = new Set([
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

function givesUint64({ op, view, inputs, callee }: GraphNode, output: number): boolean {
  if (callee) return Boolean(callee.outputs[output]?.isUint64);
  if (op === "Cast") return view.int("to") === DataType.UINT64;
  if (op === "Constant" || op === "ConstantOfShape") return view.has("value") && isStoredAsUint64(view.tensor("value"));
  if (op === "CastLike") return Boolean(inputs[1]?.isUint64);
  const operand = inputs.find((slot) => slot?.isUint64);
  if (!operand || TYPE_CHANGING.has(op)) return false;
  if (OVERFLOWING.has(op) || BOUNDED.has(op)) return Boolean(inputs[op === "Where" ? 1 : 0]?.isUint64);
  return fail("unsupported-dtype", `Its input "${operand.name}" is uint64, which it cannot take. Cast it to int64.`);
}

/** Sets `isUint64` on the slots of a model, and rejects a use of uint64 for which int64 would be wrong. */
export function markUint64(main: ResolvedGraph, constants: ReadonlyMap<Slot, Tensor>): void {
  for (const [slot, value] of constants) if (isStoredAsUint64(value)) slot.isUint64 = true;
  const nodes = allNodes(main);
  for (const node of nodes) {
    withNodeInErrors(node, () => {
      for (const [i, slot] of node.outputs.entries()) if (slot && givesUint64(node, i)) slot.isUint64 = true;
    });
  }
  const graphs = [main, ...nodes.flatMap(({ graphs }) => [...graphs.values()])];
  const output = graphs.flatMap(({ outputs }) => outputs).find(({ isUint64 }) => isUint64);
  if (output) {
    fail("unsupported-dtype", `"${output.name}" is uint64, so it cannot be the output of a graph. Cast it to int64.`);
  }
}

/** Emits a check that the uint64 `result` of `node` is below 2^63. `operand` is the node's first input. */
export function checkUint64({ name, op }: GraphNode, operand: Tensor, result: Tensor): void {
  if (!OVERFLOWING.has(op)) return;
  // A float that is too large saturates, and does not wrap around.
  const fits = isFloat(operand.dtype)
    ? np.logicalAnd(result.greaterEqual(0), operand.less(2 ** 63))
    : result.greaterEqual(0);
  debug.assert(fits, `In the node "${name}" (${op}): A uint64 is 2^63 or more, which is not supported.`);
}
