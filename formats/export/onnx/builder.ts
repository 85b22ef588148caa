import type { MessageInitShape } from "@bufbuild/protobuf";
import { type Dim, foldDim, lowerBound, namedDim } from "../../../compiler/ir/dim.ts";
import type { DType } from "../../../compiler/ir/dtype.ts";
import { elementsOf, type Scalar } from "../../../compiler/ir/elements.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { NameSupply } from "../../../compiler/ir/names.ts";
import { isStatic, type Shape, type TensorType } from "../../../compiler/ir/types.ts";
import { encodeElements, type FileArray, type FileDType } from "../../bytes/elements.ts";
import {
  type AttributeProtoSchema,
  AttributeProto_AttributeType as AttributeType,
  type GraphProtoSchema,
  type NodeProtoSchema,
  type TensorProtoSchema,
} from "../../schemas/onnx/onnx_pb.ts";
import { DATA_TYPES, valueInfo, type Wire } from "./wires.ts";

export type GraphInit = MessageInitShape<typeof GraphProtoSchema>;
type Node = MessageInitShape<typeof NodeProtoSchema>;
type Attribute = number | string | readonly number[] | GraphInit;
type AttributeInits = Readonly<Record<string, Attribute>>;

/** A plain number becomes a scalar constant with the dtype of the op's last `Wire` operand. */
export type WireLike = Wire | Scalar;

const PREDICATES = new Set(["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "IsNaN"]);

function attributeProto([name, value]: [string, Attribute]): MessageInitShape<typeof AttributeProtoSchema> {
  if (typeof value === "number") return { name, type: AttributeType.INT, i: BigInt(value) };
  if (typeof value === "string") return { name, type: AttributeType.STRING, s: new TextEncoder().encode(value) };
  if (Array.isArray(value)) return { name, type: AttributeType.INTS, ints: value.map(BigInt) };
  return { name, type: AttributeType.GRAPH, g: value as GraphInit };
}

/** Collects the nodes of one model. Constants and sizes go in the main graph, so that every subgraph can use them. */
export class OnnxBuilder {
  readonly nodes: Node[] = [];
  readonly initializers: MessageInitShape<typeof TensorProtoSchema>[] = [];
  readonly names = new NameSupply();
  /** The prefix for the names of new values. */
  stem = "value";
  /** One token per check in the current graph: an int64 0 that is produced only if the check passes. See `checks.ts`. */
  tokens: Wire[] = [];
  #current = this.nodes;
  readonly #shared = new Map<string, Wire>();
  readonly #axes = new Map<Dim, { input: Wire; axis: number }>();

  wire(dtype: FileDType): Wire {
    return { name: this.names.take(this.stem), dtype };
  }

  /** Adds a node. Pass `undefined` for an omitted optional input. */
  node(
    opType: string,
    inputs: readonly (Wire | undefined)[],
    outputs: Wire[],
    attributes: AttributeInits = {},
  ): Wire[] {
    this.#current.push({
      opType,
      name: outputs[0].name,
      input: inputs.map((input) => input?.name ?? ""),
      output: outputs.map(({ name }) => name),
      attribute: Object.entries(attributes).map(attributeProto),
    });
    return outputs;
  }

  /** Adds a node with one result, which is bool for a predicate and otherwise has the dtype of its data. */
  op(opType: string, operands: readonly WireLike[], attributes?: AttributeInits): Wire {
    const { dtype } = operands.findLast((x) => typeof x === "object") as Wire;
    const inputs = operands.map((x) => (typeof x === "object" ? x : this.scalar(x, dtype)));
    const result = this.wire(PREDICATES.has(opType) ? "bool" : inputs[opType === "Where" ? 1 : 0].dtype);
    return this.node(opType, inputs, [result], attributes)[0];
  }

  add = (x: WireLike, y: WireLike): Wire => this.op("Add", [x, y]);
  sub = (x: WireLike, y: WireLike): Wire => this.op("Sub", [x, y]);
  mul = (x: WireLike, y: WireLike): Wire => this.op("Mul", [x, y]);
  div = (x: WireLike, y: WireLike): Wire => this.op("Div", [x, y]);
  eq = (x: WireLike, y: WireLike): Wire => this.op("Equal", [x, y]);
  lt = (x: WireLike, y: WireLike): Wire => this.op("Less", [x, y]);
  /** One of `x` and `y` must be a wire. Neither may be a bool. */
  where = (condition: Wire, x: WireLike, y: WireLike): Wire => this.op("Where", [condition, x, y]);

  cast(x: Wire, dtype: FileDType): Wire {
    return x.dtype === dtype ? x : this.node("Cast", [x], [this.wire(dtype)], { to: DATA_TYPES[dtype] })[0];
  }

  reshape(x: Wire, shape: Shape): Wire {
    return this.op("Reshape", [x, this.sizes(shape)], { allowzero: 1 });
  }

  expand(x: Wire, shape: Shape): Wire {
    return shape.length === 0 ? x : this.op("Expand", [x, this.sizes(shape)]);
  }

  transpose(x: Wire, perm: readonly number[]): Wire {
    return perm.every((axis, i) => axis === i) ? x : this.op("Transpose", [x], { perm });
  }

  /** Slices one axis from `start` up to, but not including, `end`. */
  narrow(x: Wire, axis: number, start: Dim, end: Dim): Wire {
    return this.op("Slice", [x, this.sizes([start]), this.sizes([end]), this.sizes([axis])]);
  }

  /** 0, 1, 2… as int64. */
  range(count: Dim, step = 1): Wire {
    const positions = this.op("Range", [0, this.size(count), 1]);
    return step === 1 ? positions : this.mul(positions, step);
  }

  constant(array: FileArray): Wire {
    const { dtype, shape } = array;
    const wire = this.wire(dtype);
    const rawData = encodeElements(array);
    this.initializers.push({ name: wire.name, dataType: DATA_TYPES[dtype], dims: shape.map(BigInt), rawData });
    return wire;
  }

  scalar(value: Scalar, dtype: FileDType): Wire {
    return this.#once(`${dtype} ${Object.is(value, -0) ? "-0" : value}`, () => {
      const data = dtype === "uint64" ? BigUint64Array.of(BigInt(value)) : elementsOf(dtype as DType, [value]);
      return this.constant({ dtype, shape: [], data });
    });
  }

  /** Declares an input of the model, from which its named sizes can be read. */
  input(input: Wire, shape: Shape): void {
    for (const [axis, size] of shape.entries()) if (!this.#axes.has(size)) this.#axes.set(size, { input, axis });
  }

  /** The run-time size of an axis of `x`, as an int64 scalar. */
  lengthOf(x: Wire, axis: number): Wire {
    const [shape] = this.node("Shape", [x], [this.wire("int64")]);
    return this.op("Gather", [shape, axis]);
  }

  /** `size` as an int64 scalar. */
  size(size: Dim): Wire {
    if (typeof size === "number") return this.scalar(size, "int64");
    const floordiv = (x: Wire, y: Wire): Wire => this.div(this.sub(x, this.op("Mod", [x, y])), y);
    return this.#once(`size ${size}`, () => {
      const source = this.#axes.get(size);
      if (source) return this.lengthOf(source.input, source.axis);
      return foldDim<Wire>(size, {
        number: (value) => this.size(value),
        symbol: (name) => this.size(namedDim(name)),
        formula: () =>
          fail(
            "unsupported",
            `The size ${size} is worked out in floats, so it cannot be exported. Fix its named sizes with --dim.`,
          ),
        add: this.add,
        mul: this.mul,
        floordiv,
        min: (x, y) => this.op("Min", [x, y]),
        max: (x, y) => this.op("Max", [x, y]),
      });
    });
  }

  /** A list of sizes or axes as an int64 vector. */
  sizes(list: Shape): Wire {
    return this.#once(`sizes ${list.join()}`, () => {
      if (isStatic(list)) {
        return this.constant({ dtype: "int64", shape: [list.length], data: elementsOf("int64", list) });
      }
      if (list.length === 1) return this.op("Unsqueeze", [this.size(list[0]), this.sizes([0])]);
      const entries = list.map((size) => this.sizes([size]));
      return this.op("Concat", entries, { axis: 0 });
    });
  }

  /** Builds a body for Loop or If. `shapes` are those of its results. It may use any wire of the enclosing graphs. */
  subgraph(parameters: readonly TensorType[], shapes: readonly Shape[], body: (inputs: Wire[]) => Wire[]): GraphInit {
    const name = this.names.take("body");
    const inputs = parameters.map(({ dtype }) => this.wire(dtype));
    const node: Node[] = [];
    const outputs = this.#within(node, () => body(inputs).map((result) => this.op("Identity", [result])));
    return {
      name,
      node,
      input: inputs.map((wire, i) => valueInfo(wire, parameters[i].shape)),
      output: outputs.map((wire, i) => valueInfo(wire, shapes[i])),
    };
  }

  /** One token that depends on all the checks so far in the current graph. */
  joinTokens(): Wire {
    return this.tokens.reduce((sum, token) => this.add(sum, token), this.size(0));
  }

  #within<T>(nodes: Node[], build: () => T): T {
    const outer = { nodes: this.#current, tokens: this.tokens };
    this.#current = nodes;
    this.tokens = [];
    const made = build();
    this.#current = outer.nodes;
    this.tokens = outer.tokens;
    return made;
  }

  /** Builds a value in the main graph the first time that `key` is asked for, and reuses it after that. */
  #once(key: string, make: () => Wire): Wire {
    const wire = this.#shared.get(key) ?? this.#within(this.nodes, make);
    this.#shared.set(key, wire);
    return wire;
  }
}

export const mayBeZero = (size: Dim): boolean => lowerBound(size) < 1;
