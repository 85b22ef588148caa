import { create, toBinary } from "@bufbuild/protobuf";
import { type Graph, type Operation, typesOf, type Value } from "../../../compiler/ir/graph.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { pathOf } from "../../../compiler/ir/names.ts";
import { hasOperation, isCheck } from "../../../compiler/ir/operations.ts";
import { inputNames, outputNames, signatureOf } from "../../../compiler/ir/signature.ts";
import type { TensorType } from "../../../compiler/ir/types.ts";
import { ModelProtoSchema } from "../../schemas/onnx/onnx_pb.ts";
import { OnnxBuilder } from "./builder.ts";
import { afterChecks, checkSizes } from "./rules/checks.ts";
import { RULES } from "./rules/index.ts";
import type { Rule } from "./rules/rule.ts";
import { carrierOf, storedAs, valueInfo, type Wire } from "./wires.ts";

/** The first opset with bitwise ops and with scatters by min and max, and the version of the format that goes with it. */
const OPSET = 18n;
const IR_VERSION = 8n;

/** A protobuf message must stay below 2 GiB. This leaves room for the nodes. */
const MAX_WEIGHT_BYTES = 2 ** 31 - 2 ** 25;

const isEmpty = ({ shape }: TensorType): boolean => shape.includes(0);

function writeOperation(b: OnnxBuilder, op: Operation, inputs: Wire[]): Wire[] {
  const { kind, traits, attributes, regions } = op;
  const rule = RULES[kind] as Rule | undefined;
  if (!rule) {
    const cause = traits.lowered ? "which a pass made for one of tracefuse's own targets" : "which ONNX lacks";
    fail("unsupported", `Cannot export the op ${kind}, ${cause}. Export the graph as it was traced.`, op.location);
  }
  const types = typesOf(op.inputs);
  const results = typesOf(op.results);
  const hasChecks = regions.some((region) => hasOperation(region, isCheck));
  const isEmptyResult = results.every(isEmpty) && !hasChecks;
  // Runtimes are least reliable on empty tensors, so emit zeros wherever an empty shape decides the result.
  if (isEmptyResult || (traits.product && types.some(isEmpty))) {
    return results.map(({ dtype, shape }) => b.expand(b.scalar(0, carrierOf(dtype)), shape));
  }
  const inline = (region: Graph, operands: readonly Wire[]): Wire[] => writeBody(b, region, operands);
  return [rule(b, inputs, { ...results[0], attributes, types, results, regions, hasChecks, inline })].flat();
}

function writeBody(b: OnnxBuilder, graph: Graph, inputs: readonly Wire[]): Wire[] {
  const wires = new Map(graph.parameters.map((parameter, i) => [parameter, inputs[i]]));
  const read = (value: Value): Wire => wires.get(value) as Wire;
  const outer = b.stem;
  for (const op of graph.operations) {
    b.stem = pathOf(op);
    for (const [i, wire] of writeOperation(b, op, op.inputs.map(read)).entries()) wires.set(op.results[i], wire);
  }
  b.stem = outer;
  return graph.results.map(read);
}

/** Writes a graph from `prepareForExport`, whose complex values have been lowered, as an ONNX file. */
export function writeOnnx(graph: Graph): Uint8Array {
  const { name, parameters, results } = graph;
  if (results.length === 0) fail("unsupported", `${name} has no results, and an ONNX model needs at least one.`);
  const b = new OnnxBuilder();
  const signature = signatureOf(graph);
  const named = (wanted: string, { type }: Value): Wire => ({
    name: b.names.take(wanted || "unnamed"),
    dtype: storedAs(type.dtype),
  });
  const taken = inputNames(signature);
  const inputs = taken.map((own, i) => named(own, parameters[i]));
  // Inputs and outputs share one namespace in ONNX.
  const outputs = outputNames(signature).map((own, i) =>
    named(taken.includes(own) ? `output.${own}` : own, results[i]),
  );

  for (const [i, input] of inputs.entries()) b.input(input, parameters[i].type.shape);
  checkSizes(b, graph, inputs);
  const carried = inputs.map((input, i) => b.cast(input, carrierOf(parameters[i].type.dtype)));
  for (const [i, wire] of afterChecks(b, writeBody(b, graph, carried)).entries()) {
    b.node("Identity", [b.cast(wire, outputs[i].dtype)], [outputs[i]]);
  }

  const bytes = b.initializers.reduce((sum, { rawData }) => sum + (rawData?.length ?? 0), 0);
  if (bytes > MAX_WEIGHT_BYTES) {
    const advice = "Make the largest of them parameters, and supply them as inputs";
    fail("limit-exceeded", `The constants of ${name} take ${bytes} bytes, but an ONNX file holds 2 GB. ${advice}.`);
  }
  const model = create(ModelProtoSchema, {
    irVersion: IR_VERSION,
    producerName: "tracefuse",
    opsetImport: [{ domain: "", version: OPSET }],
    graph: {
      name: name || "main",
      node: b.nodes,
      initializer: b.initializers,
      input: inputs.map((wire, i) => valueInfo(wire, parameters[i].type.shape)),
      output: outputs.map((wire, i) => valueInfo(wire, results[i].type.shape)),
    },
  });
  return toBinary(ModelProtoSchema, model);
}
