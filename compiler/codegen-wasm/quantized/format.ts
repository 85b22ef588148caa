import type { WasmModule } from "../binaryen/builder.ts";
import { LANES } from "../instructions.ts";

// Weights are packed in panels of 8 columns. A panel is its blocks, end to end, and a block is:
//
//   8 float32   the scale of each column
//   8 values    the zero point of each column, as bytes or float32, unless all blocks share one
//   words       the first 32 bits of codes of each column, then the second 32 bits of each, and so on
//
// So a lane of a vector is a column, and no sum goes across lanes. A weights file holds this layout.
//
// Activations are rounded in groups, each of which lies within one block. A group of one row is:
//
//   int16       its terms, in the pairs that a tile takes from a word of codes; for byte products, int8 in fours
//   float32     its scale
//   32 bits     minus the sum of its terms. It is a float32 if the zero points are, and otherwise an int32, which is
//               already multiplied by the zero point if all blocks share one
//
// The rows of a tile are interleaved, a group at a time.
//
// For many rows a panel is first unpacked into work space. A block is then its scales, its zero points in 32 bits, and for
// each step of a tile, 32 bits of each column as the dot product takes them.

// 4 rows × 2 vectors: 8 accumulators and their operands fit V8's 15 vector registers on x64.
export const TILE = { rows: 4, columns: 2 * LANES };

/** A word, or a float32, for each column of a panel. */
export const STEP_BYTES = 4 * TILE.columns;

/** What the code of a tile depends on. */
export interface QuantizedFormat {
  readonly bits: 4 | 8;
  /** What activations are rounded to. */
  readonly activationBits: 8 | 16;
  /** How many activations share a scale. */
  readonly groupSize: number;
  /** The zero point of all blocks, if they share one, or else how each is stored. Codes are unsigned. */
  readonly zero: number | "bytes" | "floats";
}

export const formatName = ({ bits, activationBits, groupSize, zero }: QuantizedFormat): string =>
  `q${bits}_a${activationBits}_${groupSize}_${zero}`;

/**
 * The width of a term in a dot product. Plain SIMD has no dot product of bytes, so it computes the same exact sums in
 * int16.
 */
export const termBits = (w: WasmModule, { activationBits }: QuantizedFormat): 8 | 16 =>
  activationBits === 8 && w.choosesRelaxed() ? 8 : 16;

export const UNPACKED_HEADER_BYTES = 2 * STEP_BYTES;

/** How many columns are multiplied before their epilogue runs. */
export const STRIP_COLUMNS = 256;

/**
 * From the sums of one row to those of the next. The extra cache line keeps the rows out of each other's cache sets.
 */
export const SUM_ROW_BYTES = 4 * STRIP_COLUMNS + 64;

/** The bytes of a block before its codes. */
export const headerBytes = ({ zero }: QuantizedFormat): number =>
  STEP_BYTES + (typeof zero === "number" ? 0 : { bytes: TILE.columns, floats: STEP_BYTES }[zero]);

/** How many words of codes a column has in a group. */
export const wordsInGroup = ({ bits, groupSize }: QuantizedFormat): number => (groupSize * bits) / 32;

/** Where the scale and the sum are in a group of activations, and its size. */
export function groupLayout({ groupSize }: QuantizedFormat): { scale: number; sum: number; bytes: number } {
  const terms = 2 * groupSize;
  return { scale: terms, sum: terms + 4, bytes: terms + 8 };
}
