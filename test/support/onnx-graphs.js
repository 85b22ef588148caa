import { create, toBinary } from "@bufbuild/protobuf";
import { ModelProtoSchema } from "../../dist/formats/schemas/onnx/onnx_pb.js";

// Small ONNX models, written by hand.

export const FLOAT = 1;
export const INT64 = 7;
export const BOOL = 9;
export const FLOAT16 = 10;

const big = (values) => values.map(BigInt);

export const floats = (name, dims, floatData) => ({ name, dims: big(dims), dataType: FLOAT, floatData });
export const ints = (name, dims, values) => ({ name, dims: big(dims), dataType: INT64, int64Data: big(values) });
export const truth = (name, value) => ({ name, dataType: BOOL, int32Data: [Number(value)] });

const sizeOf = (size) =>
  typeof size === "number"
    ? { case: "dimValue", value: BigInt(size) }
    : size
      ? { case: "dimParam", value: size }
      : undefined;

/** A size is a number, a name or `null`. */
export const port = (name, shape, elemType = FLOAT) => ({
  name,
  type: {
    value: { case: "tensorType", value: { elemType, shape: { dim: shape.map((size) => ({ value: sizeOf(size) })) } } },
  },
});

/** A float attribute. A plain number is an integer attribute. */
export const float = (f) => ({ type: 1, f });

export function attribute(name, value) {
  if (typeof value === "number") return { name, type: 2, i: BigInt(value) };
  if (Array.isArray(value)) return { name, type: 7, ints: big(value) };
  if (value.node) return { name, type: 5, g: value };
  return value.dataType ? { name, type: 4, t: value } : { name, ...value };
}

/** Names are parted by commas. */
export const node = (op, input, output, attributes = {}) => ({
  opType: op.split(":").at(-1),
  domain: op.includes(":") ? op.split(":")[0] : "",
  input: input ? input.split(",") : [],
  output: output.split(","),
  attribute: Object.entries(attributes).map(([name, value]) => attribute(name, value)),
});

const ports = (list) =>
  typeof list === "string"
    ? list
        .split(",")
        .filter(Boolean)
        .map((name) => ({ name }))
    : list;

export const graph = (input, nodes, output, initializer = []) => ({
  input: ports(input),
  node: nodes,
  output: ports(output),
  initializer,
});

export const modelBytes = (main, { opset = 17, functions = [], domains = [] } = {}) =>
  toBinary(
    ModelProtoSchema,
    create(ModelProtoSchema, {
      irVersion: 8n,
      graph: main,
      functions,
      opsetImport: [{ version: BigInt(opset) }, ...domains.map((domain) => ({ domain, version: 1n }))],
    }),
  );

/** y = x * w, for a lone float w that is stored in the file `location`. */
export function externalModel(location) {
  const w = { ...floats("w", [1]), dataLocation: 1, externalData: [{ key: "location", value: location }] };
  return modelBytes(graph([port("x", [1])], [node("Mul", "x,w", "y")], [port("y", [1])], [w]));
}
