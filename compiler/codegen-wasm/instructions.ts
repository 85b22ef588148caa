import { asBigInt64, elementsOf } from "../ir/elements.ts";
import { range } from "../ir/types.ts";
import {
  type Comparison,
  isFloatType,
  isWideType,
  type PlainOp,
  type ScalarType,
  type TypedOp,
} from "../loops/expr.ts";
import type { Code, Instruction, ValueType, WasmModule } from "./binaryen/builder.ts";

// The instructions for each op of the scalar IR. A bool is 0 or 1 as a scalar, and a mask of all ones in a vector.

/**
 * A vectorized loop takes its counter's values in parts of this many. A part is one vector of a 32-bit type, or two
 * of a 64-bit type.
 */
export const LANES = 4;
export const VECTOR_BYTES = 4 * LANES;

export const vectorsPerPart = (type: ScalarType): number => (isWideType(type) ? 2 : 1);
export const lanesPerVector = (type: ScalarType): number => LANES / vectorsPerPart(type);

/** Returns new code for an operand at each call. `Code` can be used only once, and an op may need its operand twice. */
export type Get = () => Code;

export const scalarValueType = (type: ScalarType): ValueType => (type === "u32" || type === "bool" ? "i32" : type);

const LANE_SHAPES = { f32: "f32x4", i32: "i32x4", u32: "i32x4", bool: "i32x4", f64: "f64x2", i64: "i64x2" } as const;
type LaneShape = (typeof LANE_SHAPES)[ScalarType];

export const laneShape = (type: ScalarType): LaneShape => LANE_SHAPES[type];

const signOf = (type: ScalarType): "s" | "u" => (type === "u32" ? "u" : "s");
const SIGNED_OPS = new Set<PlainOp>(["lt", "le", "gt", "ge", "min", "max", "div", "rem", "shr"]);

function mnemonic(prefix: ValueType | LaneShape, { op, from }: TypedOp): Instruction {
  return !isFloatType(from) && SIGNED_OPS.has(op) ? `${prefix}.${op}_${signOf(from)}` : `${prefix}.${op}`;
}

export function constantCode(w: WasmModule, type: ScalarType, value: number): Code {
  if (type === "i64") return w.op("i64.const", asBigInt64(elementsOf("int64", [value]))[0]);
  return isFloatType(type) ? w.op(`${scalarValueType(type)}.const`, value) : w.i32(value);
}

/** A vector with `value` in all its lanes. */
export function constantVectorCode(w: WasmModule, type: ScalarType, value: number): Code {
  if (type === "i64") return w.v128(asBigInt64(elementsOf("int64", [value, value])).slice());
  if (type === "f64") return w.v128(Float64Array.of(value, value));
  const lanes = type === "f32" ? new Float32Array(LANES) : new Int32Array(LANES);
  return w.v128(lanes.fill(type === "bool" ? -value : value));
}

function conversion({ from, to }: TypedOp): Instruction {
  const source = scalarValueType(from);
  const target = scalarValueType(to);
  if (isFloatType(from) && isFloatType(to)) return to === "f64" ? "f64.promote" : "f32.demote";
  if (isFloatType(from)) return `${target}.trunc_sat_${source}_${signOf(to)}`;
  if (isFloatType(to)) return `${target}.convert_${source}_${signOf(from)}`;
  return to === "i64" ? `i64.extend_${signOf(from)}` : "i32.wrap";
}

export function scalarCode(w: WasmModule, typedOp: TypedOp, operands: readonly Get[]): Code {
  const { op, from, to } = typedOp;
  const [a, b, c] = operands;
  const type = scalarValueType(from);
  const integer = !isFloatType(from);
  const compare = (comparison: Comparison, x: Get, y: Get): Code =>
    scalarCode(w, { ...typedOp, op: comparison }, [x, y]);
  const zero = (): Code => constantCode(w, from, 0);
  if (op === "select") return w.select(a(), b(), c());
  if (op === "convert") return w.op(conversion(typedOp), a());
  if (op === "bitcast") return type === scalarValueType(to) ? a() : w.op(`${scalarValueType(to)}.reinterpret`, a());
  if (op === "not") return from === "bool" ? w.op("i32.eqz", a()) : w.op(`${type}.xor`, a(), constantCode(w, from, -1));
  if (op === "pmin" || (op === "min" && integer)) return w.select(compare("lt", b, a), b(), a());
  if (op === "pmax" || (op === "max" && integer)) return w.select(compare("lt", a, b), b(), a());
  if (op === "neg" && integer) return w.op(`${type}.sub`, zero(), a());
  if (op === "abs" && integer)
    return w.select(w.op(`${type}.lt_s`, a(), zero()), w.op(`${type}.sub`, zero(), a()), a());
  return w.op(mnemonic(type, typedOp), ...operands.map((operand) => operand()));
}

/** A vector of the scalars that `lane` makes. */
export function fromLanes(w: WasmModule, type: ScalarType, lane: (i: number) => Code): Code {
  let vector = w.op(`${laneShape(type)}.splat`, lane(0));
  for (let i = 1; i < lanesPerVector(type); i++) vector = w.op(`${laneShape(type)}.replace_lane`, vector, i, lane(i));
  return vector;
}

export const splatCode = (w: WasmModule, type: ScalarType, scalar: Code): Code =>
  w.op(`${laneShape(type)}.splat`, type === "bool" ? w.op("i32.sub", w.i32(0), scalar) : scalar);

export function laneCode(w: WasmModule, type: ScalarType, vector: Code, lane: number): Code {
  const scalar = w.op(`${laneShape(type)}.extract_lane`, vector, lane);
  return type === "bool" ? w.op("i32.and", scalar, w.i32(1)) : scalar;
}

/**
 * One vector of the result of an op whose lanes keep their width. So a comparison of 64-bit values returns 64-bit
 * masks.
 */
export function vectorCode(w: WasmModule, typedOp: TypedOp, operands: readonly Get[]): Code {
  const { op, from, to } = typedOp;
  const [a, b, c] = operands;
  if (op === "select") return w.op("v128.bitselect", b(), c(), a());
  if (op === "convert" && !isWideType(from)) {
    return w.op(to === "f32" ? `f32x4.convert_i32x4_${signOf(from)}` : `i32x4.trunc_sat_f32x4_${signOf(to)}`, a());
  }
  if (op === "bitcast") return a();
  const all = (): Code[] => operands.map((operand) => operand());
  if (op === "and" || op === "or" || op === "xor" || op === "not") return w.op(`v128.${op}`, ...all());
  if (from === "i64" && (op === "min" || op === "max"))
    return w.op("v128.bitselect", a(), b(), w.op(op === "min" ? "i64x2.lt_s" : "i64x2.gt_s", a(), b()));
  // SIMD has no integer division and no conversion between i64 and f64, and shifts all lanes by one count.
  if (op === "convert" || (!isFloatType(from) && (op === "div" || op === "rem" || op === "shl" || op === "shr"))) {
    const lanesOf = (lane: number): Get[] => operands.map((operand) => () => laneCode(w, from, operand(), lane));
    return fromLanes(w, to, (lane) => scalarCode(w, typedOp, lanesOf(lane)));
  }
  return w.op(mnemonic(laneShape(from), typedOp), ...all());
}

/** Shifts every lane by the same scalar count. */
export const uniformShiftCode = (w: WasmModule, typedOp: TypedOp, vector: Code, count: Code): Code =>
  w.op(mnemonic(laneShape(typedOp.from), typedOp), vector, typedOp.from === "i64" ? w.op("i32.wrap", count) : count);

/** The 32-bit words of `a` and `b` at the positions `words`, of which those of `b` are 4 to 7. */
export const shuffleWords = (w: WasmModule, a: Code, b: Code, words: readonly number[]): Code =>
  w.op(
    "i8x16.shuffle",
    a,
    b,
    words.flatMap((word) => range(4 * word, 4 * word + 4)),
  );

/** The low 32 bits of each 64-bit lane of two vectors. */
export const lowWords = (w: WasmModule, low: Code, high: Code): Code => shuffleWords(w, low, high, [0, 2, 4, 6]);

/** Converts the low (0) or the high (1) `half` of the 32-bit lanes of `source` to 64 bits. A mask stays a mask. */
export function widenCode(w: WasmModule, typedOp: TypedOp, source: Get, half: number): Code {
  const { from, to } = typedOp;
  if (from === "f32" && to === "i64")
    return fromLanes(w, to, (lane) => w.op(conversion(typedOp), laneCode(w, from, source(), 2 * half + lane)));
  if (to !== "f64") return w.op(`i64x2.extend_${half === 0 ? "low" : "high"}_i32x4_${signOf(from)}`, source());
  const low = half === 0 ? source() : shuffleWords(w, source(), source(), [2, 3, 2, 3]);
  return w.op(from === "f32" ? "f64x2.promote_low_f32x4" : `f64x2.convert_low_i32x4_${signOf(from)}`, low);
}

/** Converts the 64-bit lanes of two vectors to 32 bits. */
export function narrowCode(w: WasmModule, typedOp: TypedOp, halves: readonly Get[]): Code {
  const { from, to } = typedOp;
  if (from === "i64" && to === "f32")
    return fromLanes(w, to, (lane) => w.op(conversion(typedOp), laneCode(w, from, halves[lane >> 1](), lane % 2)));
  if (from === "i64") return lowWords(w, halves[0](), halves[1]());
  const name: Instruction = to === "f32" ? "f32x4.demote_f64x2_zero" : `i32x4.trunc_sat_f64x2_${signOf(to)}_zero`;
  return shuffleWords(w, w.op(name, halves[0]()), w.op(name, halves[1]()), [0, 1, 4, 5]);
}
