import { isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { type ImportedModel, importedModel, type ModelPort, sizeName } from "../imported/model.ts";
import { atNode } from "../imported/nodes.ts";
import { inferOutputTypes } from "../imported/outputs.ts";
import type { GraphDef } from "../schemas/tensorflow/core/framework/graph_pb.ts";
import type { NodeDef } from "../schemas/tensorflow/core/framework/node_def_pb.ts";
import { DataType } from "../schemas/tensorflow/core/framework/types_pb.ts";
import type { SignatureDef, TensorInfo } from "../schemas/tensorflow/core/protobuf/meta_graph_pb.ts";
import { attributeOf } from "./attributes.ts";
import { partialShape, storedConstant } from "./constants.ts";
import { USED_INPUTS, VARIABLE_OPS } from "./control.ts";
import { requireDType, tensorDType } from "./dtypes.ts";
import { RunnableGraph } from "./graph.ts";
import { parseReference } from "./references.ts";
import { declaredType } from "./result-types.ts";

/** An input or output as the file declares it. */
interface Endpoint {
  readonly name: string;
  /** The tensor in the graph, as in `node:0`. */
  readonly tensor: string;
  readonly type: DataType;
  readonly shape: readonly (number | null)[] | undefined;
}

interface Endpoints {
  readonly inputs: readonly Endpoint[];
  readonly outputs: readonly Endpoint[];
  /** Whether the inputs that no output needs are left out. */
  readonly prune: boolean;
}

// Before this version of the format, a placeholder of unknown shape was written as a scalar.
const SCALAR_PLACEHOLDERS_SINCE = 22;
const NO_RESULTS = ["NoOp", "Placeholder", "Const", ...USED_INPUTS.keys()].filter((op) => op !== "Print");

/** The inputs of a GraphDef are its placeholders. Its outputs are `requested`, or else the nodes that nothing consumes. */
export function graphEndpoints(graph: GraphDef, requested: readonly string[] | undefined): Endpoints {
  const byName = new Map(graph.node.map((node) => [node.name, node]));
  const endpoint = (name: string): Endpoint => {
    const reference = parseReference(name);
    const node = byName.get(reference.node);
    const type = (node && declaredType(node, reference.index)) ?? DataType.DT_FLOAT;
    const shape = node?.op === "Placeholder" ? partialShape(attributeOf(node, "shape", "shape")) : undefined;
    const hasUnknownShape = shape?.length === 0 && (graph.versions?.producer ?? 0) < SCALAR_PLACEHOLDERS_SINCE;
    return { name, tensor: name, type, shape: hasUnknownShape ? undefined : shape };
  };
  const consumed = new Set(graph.node.flatMap(({ input }) => input.map((text) => parseReference(text).node)));
  const ends = graph.node.filter(({ name, op }) => !consumed.has(name) && !NO_RESULTS.includes(op));
  return {
    inputs: graph.node.filter(({ op }) => op === "Placeholder").map(({ name }) => endpoint(name)),
    outputs: (requested ?? ends.map(({ name }) => name)).map(endpoint),
    prune: requested !== undefined,
  };
}

/** The inputs and outputs of `signature`. Each of `requested` is one of its outputs, or a tensor of `graph`. */
export function signatureEndpoints(
  graph: GraphDef,
  signature: SignatureDef,
  requested: readonly string[] | undefined,
): Endpoints {
  // The order of a map in a file is arbitrary.
  const endpoints = (infos: Record<string, TensorInfo>, names = Object.keys(infos).sort()): Endpoint[] =>
    names.map((name) => {
      if (!Object.hasOwn(infos, name)) return graphEndpoints(graph, [name]).outputs[0];
      const { encoding, dtype, tensorShape } = infos[name];
      if (encoding.case !== "name") fail("unsupported", `"${name}" is sparse or ragged, and tensors here are dense.`);
      return { name, tensor: encoding.value, type: dtype, shape: partialShape(tensorShape) };
    });
  return {
    inputs: endpoints(signature.inputs),
    outputs: endpoints(signature.outputs, requested && [...requested]),
    prune: false,
  };
}

/** An unknown first size is `batch`. */
function portOf(source: string, { name, type, shape }: Endpoint): ModelPort {
  return {
    name,
    dtype: requireDType(type, `"${name}" in ${source}`),
    shape: shape?.map((size, axis) => size ?? (axis === 0 ? "batch" : sizeName(name, axis))),
  };
}

/** Decodes a Const node, so that a damaged one is reported at loading and not at the first call. */
function constantIn(node: NodeDef | undefined): Tensor | undefined {
  const proto = node?.op === "Const" ? attributeOf(node, "value", "tensor") : undefined;
  return node && proto && tensorDType(proto.dtype) ? atNode(node, () => [storedConstant(proto)])[0] : undefined;
}

/** Builds the model that computes the outputs of `endpoints` from its inputs. `source` names the file in errors. */
export function modelOf(
  source: string,
  definition: GraphDef,
  endpoints: Endpoints,
  readVariable: (name: string) => Tensor | undefined,
): ImportedModel {
  if (endpoints.outputs.length === 0) fail("invalid-model", `${source} has no outputs.`);
  const nodeOf = ({ tensor }: Endpoint): string => parseReference(tensor).node;
  const results = endpoints.outputs.map(({ tensor }) => tensor);
  const graph = new RunnableGraph(source, definition, results, new Set(endpoints.inputs.map(nodeOf)));
  const used = new Set(
    [...graph.nodes.flatMap(({ input }) => input), ...results].map((text) => parseReference(text).node),
  );
  const fed = endpoints.inputs.filter((input) => !endpoints.prune || used.has(nodeOf(input)));
  const inputs = fed.map((input) => portOf(source, input));

  const weights = new Map<string, Tensor>();
  const otherVariables = new Map<string, Tensor>();
  const defaults = new Map<string, Tensor>();
  const byName = new Map(graph.nodes.map((node) => [node.name, node]));
  for (const node of graph.nodes) {
    const isVariable = VARIABLE_OPS.includes(node.op);
    const value = isVariable ? readVariable(node.name) : constantIn(node);
    if (isVariable && !value) {
      const advice = "Freeze the graph, or load the SavedModel that holds its variables.";
      fail("invalid-model", `${source} has no value for the variable "${node.name}". ${advice}`);
    }
    if (value && isFloat(value.dtype) && (isVariable || value.ndim > 0)) weights.set(node.name, value);
    else if (value && isVariable) otherVariables.set(node.name, value);
    const fallback = node.op === "PlaceholderWithDefault" && constantIn(byName.get(node.input[0]));
    if (fallback) defaults.set(node.name, fallback);
  }

  const nodeNames = new Map(fed.map((input) => [input.name, nodeOf(input)]));
  const run = (given: ReadonlyMap<string, Tensor>, parameters: ReadonlyMap<string, Tensor>): Tensor[] =>
    graph.run([
      ...otherVariables,
      ...parameters,
      ...Array.from(given, ([name, value]) => [nodeNames.get(name) ?? name, value] as const),
    ]);
  const types = inferOutputTypes(inputs, (given) => run(given, weights));
  const outputs = endpoints.outputs.map((output, i) =>
    types ? { name: output.name, ...types[i] } : portOf(source, output),
  );
  return importedModel({ inputs, outputs, weights: Object.fromEntries(weights), defaults, run });
}
