import { range } from "../../ir/types.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import {
  headerBytes,
  type QuantizedFormat,
  STEP_BYTES,
  TILE,
  termBits,
  UNPACKED_HEADER_BYTES,
  wordsInGroup,
} from "./format.ts";

// Reading the codes and zero points of a packed panel, for a tile or to unpack it.

/** The vectors that the columns of a panel fill. */
export const VECTORS = range(0, TILE.columns / LANES);

/** A step takes 32 bits of activations, and a vector of codes for every four columns. */
export const stepsInGroup = (w: WasmModule, format: QuantizedFormat): number =>
  (format.groupSize * termBits(w, format)) / 32;

/** Whether unpacking subtracts the zero points from the codes. The dot product of bytes cannot take negative codes. */
export const unpacksCentred = (w: WasmModule, format: QuantizedFormat): boolean =>
  format.zero !== "floats" && termBits(w, format) === 16;

/** The vector that keeps one code in each term, `shift` bits up. */
export function codeMask(w: WasmModule, format: QuantizedFormat, shift = 0): Code {
  const ones = termBits(w, format) === 8 ? 0x01010101 : 0x00010001;
  return w.v128(new Int32Array(LANES).fill(((2 ** format.bits - 1) * ones) << shift));
}

/** The `i`th vector of codes for a `step` of the group at `codes`. */
export function packedCodes(
  w: WasmModule,
  format: QuantizedFormat,
  codes: Local,
  mask: Local,
  step: number,
  i: number,
): Code {
  const stepsInWord = termBits(w, format) / format.bits;
  const word = w.access("v128.load", w.get(codes), Math.floor(step / stepsInWord) * STEP_BYTES + i * VECTOR_BYTES);
  const shift = (step % stepsInWord) * format.bits;
  const shifted = shift === 0 ? word : w.op("i16x8.shr_u", word, w.i32(shift));
  return shift + format.bits === 16 ? shifted : w.op("v128.and", shifted, w.get(mask));
}

/** The `i`th vector of zero points of the block at `header`, as int32 or float32. */
export function packedZeroPoints(w: WasmModule, { zero }: QuantizedFormat, header: Local, i: number): Code {
  if (typeof zero === "number") return w.v128(new Int32Array(LANES).fill(zero));
  if (zero === "floats") return w.access("v128.load", w.get(header), STEP_BYTES + i * VECTOR_BYTES);
  const bytes = w.access("v128.load32_zero", w.get(header), STEP_BYTES + i * LANES);
  return w.op("i32x4.extend_low_i16x8_u", w.op("i16x8.extend_low_i8x16_u", bytes));
}

/** Defines `name(panel, blocks, groupsInBlock, target)`, which unpacks a panel as `format.ts` describes. */
export function defineUnpacking(w: WasmModule, name: string, format: QuantizedFormat): void {
  const steps = stepsInGroup(w, format);
  const centred = unpacksCentred(w, format);
  w.define(name, 4, ([panel, blocks, groupsInBlock, target], local) => {
    const groups = local("i32");
    const mask = local("v128");
    const zeros = VECTORS.map(() => local("v128"));
    const store = (step: number, i: number, value: Code): Code =>
      w.access("v128.store", w.get(target), step * STEP_BYTES + i * VECTOR_BYTES, value);
    const copyHeader = (i: number): Code[] => [
      store(0, i, w.access("v128.load", w.get(panel), i * VECTOR_BYTES)),
      w.set(zeros[i], packedZeroPoints(w, format, panel, i)),
      centred
        ? w.set(zeros[i], w.op("v128.or", w.get(zeros[i]), w.op("i32x4.shl", w.get(zeros[i]), w.i32(16))))
        : store(1, i, w.get(zeros[i])),
    ];
    const copyCodes = (step: number, i: number): Code => {
      const codes = packedCodes(w, format, panel, mask, step, i);
      return store(step, i, centred ? w.op("i16x8.sub", codes, w.get(zeros[i])) : codes);
    };
    const group = [
      ...range(0, steps).flatMap((step) => VECTORS.map((i) => copyCodes(step, i))),
      w.increment(panel, wordsInGroup(format) * STEP_BYTES),
      w.increment(target, steps * STEP_BYTES),
      w.increment(groups, -1),
    ];
    const block = [
      ...VECTORS.flatMap(copyHeader),
      w.increment(panel, headerBytes(format)),
      w.increment(target, UNPACKED_HEADER_BYTES),
      w.set(groups, w.get(groupsInBlock)),
      w.doWhile(group, w.get(groups)),
      w.increment(blocks, -1),
    ];
    return [w.set(mask, codeMask(w, format)), w.doWhile(block, w.get(blocks))];
  });
}
