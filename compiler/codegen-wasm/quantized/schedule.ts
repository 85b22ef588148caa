import type { BlockTable, ProductKernel, Program, QuantizedFactor } from "../../kernels/kernel.ts";
import { describeShape, shapeOfProduct } from "../../kernels/product-shape.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import type { Expr } from "../../loops/expr.ts";
import { strideOf } from "../../loops/index-math.ts";
import { asLoop, type Loop, tripCount } from "../../loops/loops.ts";
import { TERM_COST } from "../family.ts";
import { isWideAlong } from "../nest/schedule.ts";
import { sourcesOf } from "../packed-weights.ts";
import { hasFewEncoded } from "../product/schedule.ts";
import { groupLayout, headerBytes, type QuantizedFormat, STEP_BYTES, TILE, wordsInGroup } from "./format.ts";

export interface QuantizedSchedule {
  /** The loops that choose among runs of `columns`, as the heads of an attention layer do. */
  readonly batch: readonly Loop[];
  readonly rows: readonly Loop[];
  readonly columns: Loop;
  readonly depth: Loop;
  readonly rowFactor: Expr;
  readonly columnFactor: Expr;
  readonly weights: QuantizedFactor;
  readonly format: QuantizedFormat;
  /** What is added to the codes and zero points to make them unsigned. */
  readonly bias: number;
  readonly blocks: number;
  readonly groupsInBlock: number;
  /** How many rows are rounded, and multiplied by all the columns, before the next. */
  readonly blockRows: number;
}

// A smaller matrix takes a few microseconds either way, so it keeps its exact activations.
const MIN_WEIGHTS = 2 ** 14;

// An outlier costs precision only to the activations of its group. Larger groups would save little time.
const GROUP_SIZES = [32, 16];

// The rounded rows of a block stay in L2. Each panel is unpacked again for each block, which its least height makes
// cheap.
const BLOCK_BYTES = 256 * 1024;
const BLOCK_TILES = { min: 8, max: 32 };

export const blockBytes = ({ format, groupsInBlock }: Pick<QuantizedSchedule, "format" | "groupsInBlock">): number =>
  headerBytes(format) + groupsInBlock * wordsInGroup(format) * STEP_BYTES;

export const panelBytes = (schedule: QuantizedSchedule): number => schedule.blocks * blockBytes(schedule);

function bitsOf({ encoding, codes }: QuantizedFactor): QuantizedFormat["bits"] | undefined {
  if (encoding === "uint4") return 4;
  return encoding === "integer" && (codes.dtype === "uint8" || codes.dtype === "int8") ? 8 : undefined;
}

const holdsFloats = (table: BlockTable): boolean =>
  typeof table === "number" || ["float32", "float16", "bfloat16"].includes(table.encoding ?? table.buffer.dtype);

/** How panels hold the zero points, with `bias` added, if they can. */
function zeroFormat(zero: BlockTable, bias: number): QuantizedFormat["zero"] | undefined {
  if (typeof zero === "number")
    return Number.isInteger(zero) && zero + bias >= 0 && zero + bias <= 255 ? zero + bias : undefined;
  if (holdsFloats(zero)) return bias === 0 ? "floats" : undefined;
  return zero.buffer.dtype === (bias === 0 ? "uint8" : "int8") ? "bytes" : undefined;
}

export function quantizedCandidates(kernel: ProductKernel, { locations }: Program): QuantizedSchedule[] {
  const { quantizedFactor: weights, factors, inner } = kernel;
  if (!weights || inner.length !== 1 || weights.depth * weights.columns < MIN_WEIGHTS) return [];
  const [rowFactor, columnFactor] = factors;
  if (!sourcesOf(columnFactor).every((buffer) => locations.get(buffer)?.kind === "constant")) return [];
  const bits = bitsOf(weights);
  const bias = weights.codes.dtype === "int8" ? 128 : 0;
  const zero = zeroFormat(weights.zero, bias);
  if (!bits || zero === undefined || !holdsFloats(weights.scale)) return [];
  // The bytes of a small model are decoded to float32 at load time.
  if (bits === 8 && hasFewEncoded(locations)) return [];
  if ([...kernel.outer, ...inner].some((variable) => variable.extent === 0 || isWideAlong(kernel, variable))) return [];

  const blocks = Math.ceil(weights.depth / weights.blockSize);
  const groupSize = GROUP_SIZES.find((size) => blocks === 1 || weights.blockSize % size === 0);
  const { outer } = shapeOfProduct(kernel);
  const strideAlong = ({ variable }: Loop) => strideOf(weights.column, variable);
  const columns = outer.find((loop) => strideAlong(loop) === 1);
  const rows = outer.filter((loop) => strideAlong(loop) === 0);
  const batch = outer.filter((loop) => loop !== columns && !rows.includes(loop));
  const startsAtPanel = [weights.column.offset, ...batch.map(strideAlong)].every(
    (step) => typeof step === "number" && step % TILE.columns === 0,
  );
  if (!groupSize || !columns || !startsAtPanel || rowFactor.variables.has(columns.variable)) return [];

  if (batch.some(({ variable }) => rowFactor.variables.has(variable))) return [];

  // Codes of 8 bits are too wide for the relaxed product of bytes, so narrow activations would gain them nothing.
  const activationBits = bits === 4 && weights.allowsInt8 ? 8 : 16;
  const format: QuantizedFormat = { bits, activationBits, groupSize, zero };
  const groupsInBlock = Math.ceil(Math.min(weights.blockSize, weights.depth) / groupSize);
  const fitting = Math.floor(BLOCK_BYTES / (TILE.rows * blocks * groupsInBlock * groupLayout(format).bytes));
  const rowCount = tripCount(rows);
  const needed = typeof rowCount === "number" ? Math.ceil(rowCount / TILE.rows) : Infinity;
  const blockRows = TILE.rows * Math.min(Math.max(fitting, BLOCK_TILES.min), BLOCK_TILES.max, needed);
  const loops = { batch, rows, columns, depth: asLoop(inner[0]) };
  return [{ ...loops, rowFactor, columnFactor, weights, format, bias, blocks, groupsInBlock, blockRows }];
}

/**
 * A dot product takes two terms in each lane. This is the cheapest for any number of rows, so a row is always rounded
 * alike.
 */
export const quantizedCost = ({ batch, rows, columns, depth }: QuantizedSchedule, sizeOf: SizeEstimate): number =>
  (sizeOf(tripCount([...batch, ...rows, columns, depth])) * TERM_COST) / 2;

export const describeQuantized = ({ batch, rows, columns, depth, format }: QuantizedSchedule): string =>
  `${describeShape(batch, rows, [depth], [columns])} in ${TILE.rows} × ${TILE.columns} tiles, ` +
  `${format.bits}-bit columns packed once, rows rounded to int${format.activationBits} in groups of ${format.groupSize}`;
