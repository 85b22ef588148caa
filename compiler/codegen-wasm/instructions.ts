import { bigElements, elementsOf } from "../ir/elements.ts";
import { type Comparison, isFloatType, type PlainOp, type ScalarType, type TypedOp } from "../loops/expr.ts";
import type { Code, Instruction, ValueType, WasmModule } from "./binaryen/builder.ts";

// The instructions for each op of the scalar IR. A bool is 0 or 1 as a scalar, and a mask of all ones in a vector.

export const LANES = 4;
export const VECTOR_BYTES = 4 * LANES;

/** Makes a fresh copy of an operand each time, since an instruction may need it twice. */
export type Get = () => Code;

export const scalarValueType = (type: ScalarType): ValueType => (type === "u32" || type === "bool" ? "i32" : type);
const laneShape = (type: ScalarType): "f32x4" | "i32x4" => (type === "f32" ? "f32x4" : "i32x4");

const signOf = (type: ScalarType): "s" | "u" => (type === "u32" ? "u" : "s");
const SIGNED_OPS = new Set<PlainOp>(["lt", "le", "gt", "ge", "min", "max", "div", "rem", "shr"]);

function mnemonic(prefix: ValueType | "f32x4" | "i32x4", { op, from }: TypedOp): Instruction {
  return !isFloatType(from) && SIGNED_OPS.has(op) ? `${prefix}.${op}_${signOf(from)}` : `${prefix}.${op}`;
}

export function constantCode(w: WasmModule, type: ScalarType, value: number): Code {
  if (type === "i64") return w.op("i64.const", bigElements(elementsOf("int64", [value]))[0]);
  return isFloatType(type) ? w.op(`${scalarValueType(type)}.const`, value) : w.i32(value);
}

function conversion({ from, to }: TypedOp): Instruction {
  const [source, target] = [scalarValueType(from), scalarValueType(to)];
  if (isFloatType(from) && isFloatType(to)) return to === "f64" ? "f64.promote" : "f32.demote";
  if (isFloatType(from)) return `${target}.trunc_sat_${source}_${signOf(to)}`;
  if (isFloatType(to)) return `${target}.convert_${source}_${signOf(from)}`;
  return to === "i64" ? `i64.extend_${signOf(from)}` : "i32.wrap";
}

export function scalarCode(w: WasmModule, step: TypedOp, operands: readonly Get[]): Code {
  const { op, from, to } = step;
  const [a, b, c] = operands;
  const [type, integer] = [scalarValueType(from), !isFloatType(from)];
  const compare = (comparison: Comparison, x: Get, y: Get): Code => scalarCode(w, { ...step, op: comparison }, [x, y]);
  const zero = (): Code => constantCode(w, from, 0);
  if (op === "select") return w.select(a(), b(), c());
  if (op === "convert") return w.op(conversion(step), a());
  if (op === "bitcast") return type === scalarValueType(to) ? a() : w.op(`${scalarValueType(to)}.reinterpret`, a());
  if (op === "not") return from === "bool" ? w.op("i32.eqz", a()) : w.op(`${type}.xor`, a(), constantCode(w, from, -1));
  if (op === "pmin" || (op === "min" && integer)) return w.select(compare("lt", b, a), b(), a());
  if (op === "pmax" || (op === "max" && integer)) return w.select(compare("lt", a, b), b(), a());
  if (op === "neg" && integer) return w.op(`${type}.sub`, zero(), a());
  if (op === "abs" && integer)
    return w.select(w.op(`${type}.lt_s`, a(), zero()), w.op(`${type}.sub`, zero(), a()), a());
  return w.op(mnemonic(type, step), ...operands.map((operand) => operand()));
}

/** A vector of the scalars that `lane` makes. */
export function fromLanes(w: WasmModule, type: ScalarType, lane: (i: number) => Code): Code {
  let vector = w.op(`${laneShape(type)}.splat`, lane(0));
  for (let i = 1; i < LANES; i++) vector = w.op(`${laneShape(type)}.replace_lane`, vector, i, lane(i));
  return vector;
}

export const splatCode = (w: WasmModule, type: ScalarType, scalar: Code): Code =>
  w.op(`${laneShape(type)}.splat`, type === "bool" ? w.op("i32.sub", w.i32(0), scalar) : scalar);

export function laneCode(w: WasmModule, type: ScalarType, vector: Code, lane: number): Code {
  const scalar = w.op(`${laneShape(type)}.extract_lane`, vector, lane);
  return type === "bool" ? w.op("i32.and", scalar, w.i32(1)) : scalar;
}

export function vectorCode(w: WasmModule, step: TypedOp, operands: readonly Get[]): Code {
  const { op, from, to } = step;
  const [a, b, c] = operands;
  if (op === "select") return w.op("v128.bitselect", b(), c(), a());
  if (op === "convert") {
    return w.op(to === "f32" ? `f32x4.convert_i32x4_${signOf(from)}` : `i32x4.trunc_sat_f32x4_${signOf(to)}`, a());
  }
  if (op === "bitcast") return a();
  const all = (): Code[] => operands.map((operand) => operand());
  if (op === "and" || op === "or" || op === "xor" || op === "not") return w.op(`v128.${op}`, ...all());
  // SIMD has no integer division, and shifts all lanes by one count.
  if (from !== "f32" && (op === "div" || op === "rem" || op === "shl" || op === "shr")) {
    const lanesOf = (lane: number): Get[] => operands.map((operand) => () => laneCode(w, from, operand(), lane));
    return fromLanes(w, to, (lane) => scalarCode(w, step, lanesOf(lane)));
  }
  return w.op(mnemonic(laneShape(from), step), ...all());
}

/** Shifts every lane by the same scalar count. */
export const uniformShiftCode = (w: WasmModule, step: TypedOp, vector: Code, count: Code): Code =>
  w.op(mnemonic("i32x4", step), vector, count);
