import type { DType } from "../../../compiler/ir/dtype.ts";
import type { Scalar } from "../../../compiler/ir/elements.ts";
import { axesOf, pick, range, sameShape } from "../../../compiler/ir/types.ts";
import type { TypedArray } from "../../../runtime/arrays.ts";
import { encodeElements } from "../../bytes/elements.ts";
import { type HloElementType, i64, i64s, literal, quoted, type TextChunk, type Type, typeText } from "./syntax.ts";

/** A value of the module. */
export interface Hlo extends Type {
  readonly id: string;
}

/** Only the region of a loop or a branch may capture outer values. */
export interface HloRegion {
  readonly parameters: readonly Type[];
  body(parameters: Hlo[]): readonly Hlo[];
}

type AttributeTexts = Readonly<Record<string, string>>;
type Direction = "EQ" | "NE" | "LT" | "LE" | "GT" | "GE";

export const scalarOf = (dtype: HloElementType): Type => ({ dtype, shape: [] });

const ids = (values: readonly Hlo[]): string => values.map(({ id }) => id).join(", ");
const types = (values: readonly Type[]): string => values.map(typeText).join(", ");

/** Writes the ops of one function in MLIR's generic form, which does not change between versions of StableHLO. */
export class HloBuilder {
  readonly pieces: TextChunk[] = [];
  /** The name that profiles and errors show for the ops that come next. */
  label: string | undefined;
  #values = 0;
  #indent = "    ";

  fresh({ dtype, shape }: Type, prefix = ""): Hlo {
    return { id: `%${prefix}${this.#values++}`, dtype, shape };
  }

  /** Writes an op. `name` is in the StableHLO dialect unless it has a prefix of its own. */
  emit(
    name: string,
    operands: readonly Hlo[],
    resultTypes: readonly Type[],
    attributes: AttributeTexts = {},
    regions: readonly HloRegion[] = [],
  ): Hlo[] {
    const results = resultTypes.map((type) => this.fresh(type));
    const location = this.label ? ` loc(${quoted(this.label)})` : "";
    const target = results.length > 0 ? `${ids(results)} = ` : "";
    this.pieces.push(`${this.#indent}${target}"${name.includes(".") ? name : `stablehlo.${name}`}"(${ids(operands)})`);
    for (const [i, region] of regions.entries()) {
      this.pieces.push(i === 0 ? " (" : ", ");
      this.#region(region);
    }
    const fields = Object.entries(attributes).map(([key, value]) => `${key} = ${value}`);
    const rest = (regions.length > 0 ? ")" : "") + (fields.length > 0 ? ` {${fields.join(", ")}}` : "");
    const resultText = results.length === 1 ? types(results) : `(${types(results)})`;
    this.pieces.push(`${rest} : (${types(operands)}) -> ${resultText}${location}\n`);
    return results;
  }

  #region(region: HloRegion): void {
    const outer = this.#indent;
    const parameters = region.parameters.map((type) => this.fresh(type));
    const declared = parameters.map((value) => `${value.id}: ${typeText(value)}`).join(", ");
    this.pieces.push(declared ? `{\n${outer}^bb0(${declared}):\n` : "{\n");
    this.#indent += "  ";
    this.emit("return", region.body(parameters), []);
    this.#indent = outer;
    this.pieces.push(`${outer}}`);
  }

  op(
    name: string,
    operands: readonly Hlo[],
    type: Type,
    attributes?: AttributeTexts,
    regions?: readonly HloRegion[],
  ): Hlo {
    return this.emit(name, operands, [type], attributes, regions)[0];
  }

  #constant(type: Type, ...value: TextChunk[]): Hlo {
    const result = this.fresh(type);
    this.pieces.push(`${this.#indent}${result.id} = stablehlo.constant dense<`, ...value, `> : ${typeText(type)}\n`);
    return result;
  }

  /** Broadcasts a scalar, because XLA would store every element of a splat constant. */
  full({ dtype, shape }: Type, value: Scalar): Hlo {
    return this.broadcast(this.#constant(scalarOf(dtype), literal(dtype, value)), shape);
  }

  /** Versions of MLIR differ in how they pack bools, so those are stored as bytes. */
  data(dtype: DType, shape: readonly number[], data: TypedArray): Hlo {
    const stored = { dtype: dtype === "bool" ? "uint8" : dtype, shape } as const;
    return this.convert(this.#constant(stored, '"0x', encodeElements({ dtype, shape, data }), '"'), dtype);
  }

  #like(x: Type, value: Hlo | number): Hlo {
    return typeof value === "number" ? this.full(x, value) : value;
  }

  /** An elementwise op whose operands and result have one type. */
  map(name: string, x: Hlo, ...others: (Hlo | number)[]): Hlo {
    return this.op(name, [x, ...others.map((other) => this.#like(x, other))], x);
  }

  compare(direction: Direction, x: Hlo, y: Hlo | number): Hlo {
    const attributes = { comparison_direction: `#stablehlo<comparison_direction ${direction}>` };
    return this.op("compare", [x, this.#like(x, y)], { dtype: "bool", shape: x.shape }, attributes);
  }

  select(condition: Hlo, x: Hlo, y: Hlo | number): Hlo {
    return this.op("select", [condition, x, this.#like(x, y)], x);
  }

  convert(x: Hlo, dtype: HloElementType): Hlo {
    return x.dtype === dtype ? x : this.op("convert", [x], { dtype, shape: x.shape });
  }

  iota(shape: readonly number[], axis: number): Hlo {
    return this.op("iota", [], { dtype: "int32", shape }, { iota_dimension: i64(axis) });
  }

  /** NumPy's broadcasting: the last axes line up. */
  broadcast(x: Hlo, shape: readonly number[]): Hlo {
    if (sameShape(x.shape, shape)) return x;
    const attributes = { broadcast_dimensions: i64s(range(shape.length - x.shape.length, shape.length)) };
    return this.op("broadcast_in_dim", [x], { dtype: x.dtype, shape }, attributes);
  }

  reshape(x: Hlo, shape: readonly number[]): Hlo {
    return sameShape(x.shape, shape) ? x : this.op("reshape", [x], { dtype: x.dtype, shape });
  }

  transpose(x: Hlo, order: readonly number[]): Hlo {
    if (sameShape(order, axesOf(order))) return x;
    return this.op("transpose", [x], { dtype: x.dtype, shape: pick(x.shape, order) }, { permutation: i64s(order) });
  }

  /** The region that combines two scalars with the op `name`. */
  combiner(name: string, dtype: HloElementType): HloRegion {
    return { parameters: [scalarOf(dtype), scalarOf(dtype)], body: ([x, y]) => [this.map(name, x, y)] };
  }

  /** Calls `compute` in float32 if the operands are 16-bit floats, so that the result is rounded only once. */
  widened(operands: readonly Hlo[], compute: (...operands: Hlo[]) => Hlo): Hlo {
    const [{ dtype }] = operands;
    const wide = dtype === "float16" || dtype === "bfloat16" ? "float32" : dtype;
    return this.convert(compute(...operands.map((x) => this.convert(x, wide))), dtype);
  }
}
