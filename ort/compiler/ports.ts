import { defaultsOf, type ImportedModel, type ModelPort, sizeName } from "../../formats/imported/model.ts";
import { needsSeed } from "../../library/transforms/model-seeds.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { SEED_INPUT } from "../../runtime/seed.ts";
import type { CompileSettings, ModelPorts } from "../model-compiler.ts";

type FixedSizes = CompileSettings["fixedSizes"];

/** `port`, with a number for each named size that is fixed. */
export function withFixedSizes(port: ModelPort, fixed: FixedSizes): ModelPort {
  const shape = port.shape?.map((size) =>
    typeof size === "string" && Object.hasOwn(fixed, size) ? fixed[size] : size,
  );
  return { ...port, shape };
}

/** `port` as ONNX Runtime reports it: a size that has no name in the file is an empty string. */
function publicPort(role: string, { name, dtype, shape }: ModelPort): ModelPort {
  if (dtype === "bfloat16" || dtype === "complex64") {
    throw new TracefuseError("unsupported-dtype", `The ${role} "${name}" is ${dtype}, which no ort.Tensor can be.`);
  }
  return { name, dtype, shape: shape?.map((size, axis) => (size === sizeName(name, axis) ? "" : size)) };
}

export function portsOf(model: ImportedModel, fixed: FixedSizes): ModelPorts {
  const optional = [...defaultsOf(model)].filter(([name]) => !(name === SEED_INPUT && needsSeed(model.call)));
  return {
    inputs: model.inputs.map((port) => publicPort("input", withFixedSizes(port, fixed))),
    optionalInputs: optional.map(([name, { dtype }]) => ({ name, dtype, shape: undefined })),
    outputs: model.outputs.map((port) => publicPort("output", withFixedSizes(port, fixed))),
  };
}
