import protobuf from "protobufjs";
import { mapValues } from "../../workloads/arrays.js";

// The fields of the ONNX format that these models use.
const SCHEMA = `
  syntax = "proto2";
  message Model { optional int64 irVersion = 1; optional Graph graph = 7; repeated Opset opsets = 8; }
  message Opset { optional string domain = 1; optional int64 version = 2; }
  message Graph {
    repeated Node nodes = 1; optional string name = 2; repeated Tensor initializers = 5;
    repeated Value inputs = 11; repeated Value outputs = 12;
  }
  message Node {
    repeated string inputs = 1; repeated string outputs = 2; optional string op = 4;
    repeated Attribute attributes = 5; optional string domain = 7;
  }
  message Attribute {
    optional string name = 1; optional float f = 2; optional int64 i = 3; optional bytes s = 4;
    optional Graph g = 6; repeated int64 ints = 8; optional int32 type = 20;
  }
  message Tensor { repeated int64 dims = 1; optional int32 dtype = 2; optional string name = 8; optional bytes raw = 9; }
  message Value { optional string name = 1; optional Type type = 2; }
  message Type { optional TensorType tensor = 1; }
  message TensorType { optional int32 dtype = 1; optional Shape shape = 2; }
  message Shape { repeated Dim dims = 1; }
  message Dim { optional int64 size = 1; optional string name = 2; }
`;
const Model = protobuf.parse(SCHEMA).root.lookupType("Model");

export const DTYPE = { Float32Array: 1, Uint8Array: 2, Int8Array: 3, Int32Array: 6, BigInt64Array: 7, bool: 9 };
const ATTRIBUTE = { float: 1, int: 2, string: 3, graph: 5, ints: 7 };

/** A whole number is taken for an integer attribute, and any other for a float. */
function attribute([name, value]) {
  if (Array.isArray(value)) return { name, type: ATTRIBUTE.ints, ints: value };
  if (typeof value === "string") return { name, type: ATTRIBUTE.string, s: Buffer.from(value) };
  if (typeof value === "object") return { name, type: ATTRIBUTE.graph, g: value };
  return Number.isInteger(value) ? { name, type: ATTRIBUTE.int, i: value } : { name, type: ATTRIBUTE.float, f: value };
}

/** A size of `undefined` is left open, and a string names a size. */
function typedValue(name, { data, shape }) {
  const dims = shape.map((size) => (typeof size === "string" ? { name: size } : { size }));
  return { name, type: { tensor: { dtype: DTYPE[data.constructor.name], shape: { dims } } } };
}

/** Collects the nodes and constants of one graph. `fresh()` returns a name that is new to the whole model. */
function graphBuilder(fresh) {
  const nodes = [];
  const initializers = [];

  function constant({ data, shape }) {
    const name = fresh();
    const raw = new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
    initializers.push({ name, dims: shape, dtype: DTYPE[data.constructor.name], raw });
    return name;
  }

  function operand(value) {
    if (typeof value === "number") return constant({ data: Float32Array.of(value), shape: [] });
    if (Array.isArray(value)) return constant({ data: BigInt64Array.from(value, BigInt), shape: [value.length] });
    return typeof value === "string" ? value : constant(value);
  }

  function node(type, operands, attributes, outputs) {
    const path = type.split(".");
    nodes.push({
      op: path.pop(),
      domain: path.join("."),
      inputs: operands.map(operand),
      outputs,
      attributes: Object.entries(attributes).map(attribute),
    });
    return outputs;
  }

  const op = (type, operands, attributes = {}, result = fresh()) => node(type, operands, attributes, [result])[0];

  op.several = (count, type, operands) => node(type, operands, {}, Array.from({ length: count }, fresh));

  op.loop = (count, initial, body) => {
    const inner = graphBuilder(fresh);
    const [index, proceed, ...state] = [fresh(), fresh(), ...initial.map(fresh)];
    const results = body(inner.op, state, index);
    const flag = { name: proceed, type: { tensor: { dtype: DTYPE.bool, shape: { dims: [] } } } };
    const inputs = [typedValue(index, int64Scalar(0)), flag, ...state.map((name) => ({ name }))];
    // A value may not be two outputs at once.
    const distinct = results.map((value, i) => (results.indexOf(value) < i ? inner.op("Identity", [value]) : value));
    const graph = inner.finish(inputs, [proceed, ...distinct]);
    return node("Loop", [int64Scalar(count), "", ...initial], { body: graph }, results.map(fresh));
  };

  const finish = (inputs, outputs) => ({
    name: fresh(),
    inputs,
    outputs: outputs.map((name) => ({ name })),
    nodes,
    initializers,
  });

  return { op, constant, finish };
}

export const int64Scalar = (value) => ({ data: BigInt64Array.of(BigInt(value)), shape: [] });

/**
 * Encodes the graph that `build(op, values)` describes; it returns a record of the outputs. `values` holds the inputs
 * and constants by name. `op(type, operands, attributes)` adds a node and gives its result; `type` may start with a
 * domain, and an operand may also be a number (a float32 scalar), an array of numbers (int64) or a host array.
 *
 * `op.several(count, type, operands)` adds a node with several results.
 * `op.loop(count, initial, body)` adds a Loop. `body(op, state, index)` returns the next state, then any values to stack.
 */
export function encodeModel({ inputs, constants = {}, opset = 20 }, build) {
  let count = 0;
  const { op, constant, finish } = graphBuilder(() => `value${count++}`);
  const outputs = build(op, { ...mapValues(inputs, (_, name) => name), ...mapValues(constants, constant) });
  const graph = finish(
    Object.entries(inputs).map(([name, example]) => typedValue(name, example)),
    Object.entries(outputs).map(([name, value]) => op("Identity", [value], {}, name)),
  );
  const opsets = [
    { domain: "", version: opset },
    { domain: "com.microsoft", version: 1 },
  ];
  return Model.encode({ irVersion: 9, opsets, graph }).finish();
}
