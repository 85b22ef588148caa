import { type Attributes, dimsIn } from "../ir/attributes.ts";
import type { GraphBuilder } from "../ir/builder.ts";
import type { Dim } from "../ir/dim.ts";
import type { DType } from "../ir/dtype.ts";
import { elementsOf } from "../ir/elements.ts";
import {
  type Graph,
  NO_ATTRIBUTES,
  NO_REGIONS,
  type Operation,
  type Origin,
  typesOf,
  type Value,
} from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";
import { type Marks, markLocation } from "../ir/marks.ts";
import { axesOf, isStatic, type Shape, sameShape, sameType, type TensorType } from "../ir/types.ts";
import type { Tangent } from "./primitive.ts";
import type { RegionHeader } from "./regions.ts";

/** A number stands for a scalar of the other operand's dtype. */
export type Operand = Value | number;

export interface Padding {
  readonly low: Shape;
  readonly high: Shape;
  readonly interior: readonly number[];
}

/**
 * Whether `inputs` have the same types as the operands of `op`, so that a copy of `op` would have the same result
 * types.
 */
function hasSameTypes(op: Operation, inputs: readonly Value[]): boolean {
  if (inputs.length !== op.inputs.length) return false;
  for (let i = 0; i < inputs.length; i++) if (!sameType(inputs[i].type, op.inputs[i].type)) return false;
  return true;
}

/** Whether inferring the types of `op` assumes nothing about named sizes. */
const needsNoConditions = ({ inputs, attributes }: Operation): boolean =>
  inputs.every(({ type }) => isStatic(type.shape)) && (attributes === NO_ATTRIBUTES || dimsIn(attributes).length === 0);

/**
 * The builder that derivative rules and rewrite patterns emit ops with, by convention named `b`: `b.mul(tangent, 2)`.
 * It gives each op the current `origin`. Helpers such as `reshape` emit nothing if the op would be a no-op.
 */
export class Emitter {
  readonly builder: GraphBuilder;
  /** The location and scope for the ops that are emitted next. */
  origin: Origin = {};
  /**
   * The op that `rebuild` is rewriting. The builder already has the conditions of its graph, so cloning it needs no
   * type inference.
   */
  rebuilding: Operation | undefined;

  constructor(builder: GraphBuilder) {
    this.builder = builder;
  }

  emit(
    kind: OpKind,
    inputs: readonly Value[],
    attributes = NO_ATTRIBUTES,
    regions = NO_REGIONS,
    inferred?: readonly TensorType[],
  ): Value[] {
    const { location, scope } = this.origin;
    return this.builder.addOperation(kind, inputs, { attributes, regions, location, scope }, inferred);
  }

  /** The name and dialect for a new region, to pass to `buildRegion`. */
  regionHeader(name: string): RegionHeader {
    return { name, dialect: this.builder.dialect };
  }

  /** Calls `emit` with `marks` added to the origin. */
  withMarks<T>(marks: Marks, emit: () => T): T {
    const { location, scope } = this.origin;
    return this.withOrigin({ location: markLocation(location, marks), scope }, emit);
  }

  /** Calls `emit` with another origin. */
  withOrigin<T>(origin: Origin, emit: () => T): T {
    const outer = this.origin;
    this.origin = origin;
    const result = emit();
    this.origin = outer;
    return result;
  }

  /** Emits a copy of `op` on other inputs, with each of its regions passed through `change`. */
  clone(op: Operation, inputs: readonly Value[], change?: (region: Graph) => Graph): Value[] {
    const { kind, attributes, regions } = op;
    if (regions.length > 0) {
      return this.emit(kind, inputs, attributes, change ? regions.map((region) => change(region)) : regions);
    }
    const keepsTypes = hasSameTypes(op, inputs) && (op === this.rebuilding || needsNoConditions(op));
    return this.emit(kind, inputs, attributes, NO_REGIONS, keepsTypes ? typesOf(op.results) : undefined);
  }

  /** Emits an op that has one result. A number among `inputs` becomes a scalar with the dtype of the last value. */
  op(kind: OpKind, inputs: readonly Operand[], attributes?: Attributes): Value {
    const lastValue = inputs.findLast((input) => typeof input !== "number") as Value;
    const values = inputs.map((input) =>
      typeof input === "number" ? this.scalar(input, lastValue.type.dtype) : input,
    );
    return this.emit(kind, values, attributes)[0];
  }

  scalar(value: number, dtype: DType): Value {
    if (dtype === "complex64") return this.convert(this.scalar(value, "float32"), dtype);
    return this.op("arith.constant", [], { dtype, shape: [], data: elementsOf(dtype, [value]) });
  }

  /** `size` as an int32 scalar. */
  size(size: Dim): Value {
    return typeof size === "number" ? this.scalar(size, "int32") : this.op("dim", [], { size });
  }

  full({ dtype, shape }: TensorType, value: number): Value {
    return this.broadcast(this.scalar(value, dtype), shape);
  }

  zeros(type: TensorType): Value {
    return this.full(type, 0);
  }

  iota(shape: Shape, axis: number): Value {
    return this.op("iota", [], { shape, axis });
  }

  add = (x: Operand, y: Operand): Value => this.op("add", [x, y]);
  sub = (x: Operand, y: Operand): Value => this.op("sub", [x, y]);
  mul = (x: Operand, y: Operand): Value => this.op("mul", [x, y]);
  div = (x: Operand, y: Operand): Value => this.op("div", [x, y]);
  neg = (x: Value): Value => this.op("neg", [x]);
  eq = (x: Operand, y: Operand): Value => this.op("eq", [x, y]);

  /** One of `x` and `y` must be a value. */
  select = (condition: Value, x: Operand, y: Operand): Value => this.op("select", [condition, x, y]);

  /** Adds up tangents, skipping symbolic zeros. */
  sumTangents(terms: readonly Tangent[]): Tangent {
    return terms.reduce((sum, term) => (sum && term ? this.add(sum, term) : (sum ?? term)), undefined);
  }

  convert(x: Value, dtype: DType): Value {
    if (x.type.dtype === dtype) return x;
    if (x.type.dtype === "complex64") return this.convert(this.op("real", [x]), dtype);
    if (dtype !== "complex64") return this.op("convert", [x], { dtype });
    const real = this.convert(x, "float32");
    return this.op("complex", [real, this.zeros(real.type)]);
  }

  reshape(x: Value, shape: Shape): Value {
    return sameShape(x.type.shape, shape) ? x : this.op("reshape", [x], { shape });
  }

  broadcast(x: Value, shape: Shape): Value {
    return sameShape(x.type.shape, shape) ? x : this.op("broadcast", [x], { shape });
  }

  transpose(x: Value, order: readonly number[]): Value {
    return sameShape(order, axesOf(order)) ? x : this.op("transpose", [x], { order });
  }

  slice(x: Value, start: Shape, shape: Shape, step: readonly number[] = shape.map(() => 1)): Value {
    const whole = sameShape(x.type.shape, shape) && start.every((first, axis) => first === 0 && step[axis] === 1);
    return whole ? x : this.op("slice", [x], { start, shape, step });
  }

  /** `count` entries along one axis, from `first` on. */
  narrow(x: Value, axis: number, first: Dim, count: Dim): Value {
    const { shape } = x.type;
    const start = shape.map((_, i) => (i === axis ? first : 0));
    return this.slice(x, start, shape.with(axis, count));
  }

  /** Pads with zeros. */
  pad(x: Value, { low, high, interior }: Padding): Value {
    const none = [...low, ...high, ...interior].every((width) => width === 0);
    return none ? x : this.op("pad", [x, 0], { low, high, interior });
  }

  sum(x: Value, axes: readonly number[]): Value {
    return axes.length === 0 ? x : this.op("reduce_sum", [x], { axes });
  }

  /** NumPy's `keepdims`: puts the `axes` that a reduction removed from `shape` back into `reduced`, with size 1. */
  restoreAxes(reduced: Value, shape: Shape, axes: readonly number[]): Value {
    const kept = shape.map((size, axis) => (axes.includes(axis) ? 1 : size));
    return this.reshape(reduced, kept);
  }

  /** The transpose of broadcasting `shape` to the shape of `x`. */
  unbroadcast(x: Value, shape: Shape): Value {
    const added = x.type.shape.length - shape.length;
    const wasBroadcast = (axis: number): boolean =>
      x.type.shape[axis] !== 1 && (axis < added || shape[axis - added] === 1);
    return this.reshape(this.sum(x, axesOf(x.type.shape).filter(wasBroadcast)), shape);
  }
}
