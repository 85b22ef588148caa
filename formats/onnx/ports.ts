import { fail } from "../../compiler/ir/location.ts";
import { type ModelPort, sizeName } from "../imported/model.ts";
import { TensorProto_DataType, type TensorShapeProto_Dimension, type ValueInfoProto } from "../schemas/onnx/onnx_pb.ts";
import { requireDType } from "./dtypes.ts";

// Placeholders that exporters write for an unnamed size. Two sizes with the same placeholder need not be equal.
const NO_NAME = /^(?:|\?|\*|-?\d+|None)$/;

/** The port that `info` declares, unless it has no type. */
export function portOf({ name, type }: ValueInfoProto, role: "input" | "output"): ModelPort | undefined {
  const subject = `The ${role} "${name}"`;
  const declared = type?.value;
  if (declared?.case === undefined) return undefined;
  // Only ZipMap produces a sequence of maps, and it is imported as a tensor of scores.
  if (role === "output" && declared.case === "sequenceType" && declared.value.elemType?.value.case === "mapType") {
    return { name, dtype: "float32", shape: undefined };
  }
  if (declared.case !== "tensorType") {
    return fail("unsupported", `${subject} is of ${declared.case.replace("Type", " type")}, but only tensors can be.`);
  }
  const { elemType, shape } = declared.value;
  if (elemType === 0) return undefined;
  if (role === "output" && elemType === TensorProto_DataType.STRING) {
    const advice =
      "Ask only for the other outputs, with the option outputs (--output), or export it with integer labels.";
    fail("unsupported-dtype", `${subject} has the type STRING, which no tensor can have. ${advice}`);
  }
  const sizeOf = ({ value: size }: TensorShapeProto_Dimension, axis: number): number | string => {
    if (size.case === "dimValue" && size.value >= 0n) return Number(size.value);
    if (size.case === "dimParam" && !NO_NAME.test(size.value)) return size.value;
    return sizeName(name, axis);
  };
  return { name, dtype: requireDType(elemType, subject), shape: shape?.dim.map(sizeOf) };
}
