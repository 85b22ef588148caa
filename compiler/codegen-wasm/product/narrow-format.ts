import { addIndex, divideIndex, type Index, scaleIndex, unflatten } from "../../loops/index-math.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import type { NarrowEncoding } from "./narrow-factor.ts";

// A narrow panel has half the bytes of an ordinary one. It is a header of 32 bits for each of its 8 columns, and then 16
// bytes for each step of a tile. A weights file holds this layout.
//
//              header                                   step
//   bfloat16   unused                                   columns 0, 4, 1, 5, 2, 6, 3, 7
//   float16    the float32 that completes its decoding  likewise
//   bytes      its zero point, twice, as int16          two terms of each column, as int8

export const NARROW = { headerBytes: 2 * VECTOR_BYTES, stepBytes: VECTOR_BYTES };

/** Moving the bits of a float16 to their places in a float32 gives its value divided by this. */
export const FLOAT16_FACTOR = 2 ** 112;

/** Where the code of a `term` is among the codes of a panel, for one of its columns, the `lane`. */
export function codePosition(encoding: NarrowEncoding, lane: Index, term: Index): Index {
  if (encoding === "bytes") return addIndex(addIndex(scaleIndex(divideIndex(term, 2), 14), term), scaleIndex(lane, 2));
  const [half, word] = unflatten(lane, [2, LANES]);
  return addIndex(addIndex(scaleIndex(term, 2 * LANES), scaleIndex(word, 2)), half);
}

/** The vector that `decodeVector` masks with. */
export const decodingMask = (w: WasmModule, encoding: NarrowEncoding): Code =>
  w.v128(new Int32Array(LANES).fill(encoding === "float16" ? 0x8fffe000 : 0xffff0000));

/**
 * The `part`th vector of the step at `offset` from `panel`, as an ordinary panel holds it. `header` is that of its
 * columns.
 */
export function decodeVector(
  w: WasmModule,
  encoding: NarrowEncoding,
  { panel, offset, part }: { panel: Local; offset: number; part: number },
  header: Local,
  mask: Local,
): Code {
  if (encoding === "bytes")
    return w.op("i16x8.sub", w.access("v128.load8x8_s", w.get(panel), offset + 8 * part), w.get(header));
  const words = w.access("v128.load", w.get(panel), offset);
  const high = part === 0 ? w.op("i32x4.shl", words, w.i32(16)) : words;
  if (encoding === "bfloat16") return part === 0 ? high : w.op("v128.and", high, w.get(mask));
  return w.op("f32x4.mul", w.op("v128.and", w.op("i32x4.shr_s", high, w.i32(3)), w.get(mask)), w.get(header));
}
