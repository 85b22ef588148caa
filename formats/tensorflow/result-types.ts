import { isHalf } from "../../compiler/ir/dtype.ts";
import { cast } from "../../library/core/operands.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import type { NodeDef } from "../schemas/tensorflow/core/framework/node_def_pb.ts";
import type { DataType } from "../schemas/tensorflow/core/framework/types_pb.ts";
import { attributeOf } from "./attributes.ts";
import { tensorDType } from "./dtypes.ts";

/** The attributes that can give the type of a node's results. The first one that the node has is used. */
const TYPE_ATTRIBUTES = [
  "dtype",
  "DstT",
  "type",
  "out_type",
  "output_type",
  "Tout",
  "element_dtype",
  "Tparams",
  "Tidx",
  "T",
];

/** The type that the attributes of `node` give its result at `index`. */
export function declaredType(node: NodeDef, index: number): DataType | undefined {
  if (node.op === "ResizeBilinear" || (node.op.startsWith("FusedBatchNorm") && index > 0)) return undefined;
  // On a reduction, Tidx is the type of the axes.
  const name = TYPE_ATTRIBUTES.find((key) => Object.hasOwn(node.attr, key) && (key !== "Tidx" || node.op === "Range"));
  return name === undefined
    ? undefined
    : (attributeOf(node, name, "type") ?? attributeOf(node, name, "list")?.type[index]);
}

/** Rounds `x` to `type`, if that is a 16-bit float that was computed in float32. */
export function asDeclared(x: Tensor, type: DataType | undefined): Tensor {
  const dtype = type && tensorDType(type);
  return dtype && isHalf(dtype) && x.dtype === "float32" ? cast(x, dtype) : x;
}
