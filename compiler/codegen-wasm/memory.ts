import { bytesPerElement } from "../../runtime/arrays.ts";
import { DTYPES, type DType } from "../ir/dtype.ts";
import { range } from "../ir/types.ts";
import { scalarTypeOf } from "../loops/expr.ts";
import type { Code, ValueType, WasmModule } from "./binaryen/builder.ts";
import { fromLanes, type Get, LANES, lanesPerVector, scalarValueType } from "./instructions.ts";

// Loads and stores of each dtype. Narrow integers are widened to 32 bits on the way in.

/** A run-time address, and a constant that is added to it. */
export type Address = readonly [address: Code, offset: number];

const bitsOf = (dtype: DType): number => 8 * bytesPerElement(dtype);
const valueTypeOf = (dtype: DType): ValueType => scalarValueType(scalarTypeOf(dtype));
const lanesOf = (dtype: DType): number => lanesPerVector(scalarTypeOf(dtype));
const signOf = (dtype: DType): "s" | "u" => (DTYPES[dtype].kind === "signed" ? "s" : "u");
const zeros = (w: WasmModule): Code => w.v128(new Int32Array(LANES));

function loadWidened(w: WasmModule, dtype: DType, at: Address): Code {
  const bits = bitsOf(dtype);
  if (bits < 32) return w.access(`i32.load${bits}_${signOf(dtype)}`, ...at);
  return w.access(`${valueTypeOf(dtype)}.load`, ...at);
}

export function loadScalar(w: WasmModule, dtype: DType, at: Address): Code {
  const value = loadWidened(w, dtype, at);
  return dtype === "bool" ? w.op("i32.ne", value, w.i32(0)) : value;
}

const asMaskIfBool = (w: WasmModule, dtype: DType, vector: Code): Code =>
  dtype === "bool" ? w.op("i32x4.ne", vector, zeros(w)) : vector;

export function loadVector(w: WasmModule, dtype: DType, at: Address): Code {
  const bits = bitsOf(dtype);
  const sign = signOf(dtype);
  if (bits >= 32) return w.access("v128.load", ...at);
  if (bits === 16) return w.access(`v128.load16x4_${sign}`, ...at);
  const halves = w.op(`i16x8.extend_low_i8x16_${sign}`, w.access("v128.load32_zero", ...at));
  return asMaskIfBool(w, dtype, w.op(`i32x4.extend_low_i16x8_${sign}`, halves));
}

/** Whether elements that lie `step` bytes apart are quicker to pick out of whole vectors than to load one by one. */
export const canDeinterleave = (dtype: DType, step: number): boolean =>
  bitsOf(dtype) < 32 ? step <= 4 : bitsOf(dtype) === 32 && step === 8;

/**
 * Loads lanes that lie `step` bytes apart, such as one colour of four pixels. It may read into the margin of the
 * memory.
 */
export function loadInterleaved(w: WasmModule, dtype: DType, step: number, at: () => Address): Code {
  const bytes = bytesPerElement(dtype);
  const vectorAt = (distance: number): Code => {
    const [address, offset] = at();
    return w.access("v128.load", address, offset + distance);
  };
  if (bytes === 4) {
    const evenWords = range(0, 16).map((i) => 8 * (i >> 2) + (i % 4));
    return w.op("i8x16.shuffle", vectorAt(0), vectorAt(16), evenWords);
  }
  // A signed element goes to the top of its lane, from where a shift extends its sign. A position of 255 picks a zero.
  const below = signOf(dtype) === "s" ? 4 - bytes : 0;
  const positions = Uint8Array.from(range(0, 16), (i) => {
    const byte = (i % 4) - below;
    return byte >= 0 && byte < bytes ? step * (i >> 2) + byte : 255;
  });
  const picked = w.op("i8x16.swizzle", vectorAt(0), w.v128(new Int32Array(positions.buffer)));
  return below > 0 ? w.op("i32x4.shr_s", picked, w.i32(8 * below)) : asMaskIfBool(w, dtype, picked);
}

/** Loads each lane from an address of its own. */
export function loadLanes(w: WasmModule, dtype: DType, at: (lane: number) => Address): Code {
  if (bitsOf(dtype) < 32)
    return asMaskIfBool(
      w,
      dtype,
      fromLanes(w, "i32", (lane) => loadWidened(w, dtype, at(lane))),
    );
  const bits = bitsOf(dtype);
  let vector = w.access(`v128.load${bits}_zero`, ...at(0));
  for (let lane = 1; lane < lanesOf(dtype); lane++)
    vector = w.access(`v128.load${bits}_lane`, ...at(lane), lane, vector);
  return vector;
}

export function storeScalar(w: WasmModule, dtype: DType, at: Address, value: Code): Code {
  const bits = bitsOf(dtype);
  return w.access(bits < 32 ? `i32.store${bits}` : `${valueTypeOf(dtype)}.store`, ...at, value);
}

const asNumberIfBool = (w: WasmModule, dtype: DType, vector: Code): Code =>
  dtype === "bool" ? w.op("i32x4.neg", vector) : vector;

export function storeVector(w: WasmModule, dtype: DType, at: Address, value: Get): Code {
  const bytes = bytesPerElement(dtype);
  if (bytes >= 4) return w.access("v128.store", ...at, value());
  const lowBytes = range(0, 16).map((i) => (4 * Math.floor(i / bytes) + (i % bytes)) % 16);
  const packed = w.op("i8x16.shuffle", asNumberIfBool(w, dtype, value()), zeros(w), lowBytes);
  return w.access(`v128.store${32 * bytes}_lane`, ...at, 0, packed);
}

/** Stores each lane at an address of its own, the first lane first. */
export function storeLanes(w: WasmModule, dtype: DType, at: (lane: number) => Address, value: Get): Code[] {
  const bits = bitsOf(dtype);
  return range(0, lanesOf(dtype)).map((lane) =>
    w.access(`v128.store${bits}_lane`, ...at(lane), lane * Math.max(32 / bits, 1), asNumberIfBool(w, dtype, value())),
  );
}
