import { ceilDivDims, type Dim, estimateDim, productOf } from "../../ir/dim.ts";
import { expressionsOf, indicesOf, type ProductKernel } from "../../kernels/kernel.ts";
import { shapeOfProduct } from "../../kernels/product-shape.ts";
import type { SizeEstimate, Threshold } from "../../kernels/scheduling.ts";
import type { Expr } from "../../loops/expr.ts";
import { type Loop, mergeLoops, tripCount } from "../../loops/loops.ts";
import type { TargetInfo } from "../../target.ts";
import { stepsInVector } from "../access.ts";
import { DEFAULT_THREADS } from "../family.ts";
import { storedFloat16 } from "../writer.ts";
import { byteOffset } from "./bytes.ts";

/**
 * A grid of `threads`, each with `vectors` groups of 4 rows and of 4 columns, taking `depth` lines between barriers.
 */
interface Tiling {
  readonly threads: readonly [down: number, across: number];
  readonly vectors: number;
  readonly depth: number;
}

// Each keeps its two tiles within the 16 KB of workgroup memory that every device has.
const TILINGS: readonly Tiling[] = [
  { threads: [16, 16], vectors: 2, depth: 8 }, // 128 × 128 results
  { threads: [16, 8], vectors: 2, depth: 8 }, // 128 × 64
  { threads: [16, 16], vectors: 1, depth: 16 }, // 64 × 64
  { threads: [16, 8], vectors: 1, depth: 16 }, // 64 × 32
  { threads: [4, 16], vectors: 1, depth: 16 }, // 16 × 64
  { threads: [16, 4], vectors: 1, depth: 16 }, // 64 × 16
  { threads: [8, 8], vectors: 1, depth: 16 }, // 32 × 32
];

// A larger tile reads less memory for each result, but is taken only if it leaves this many workgroups.
const ENOUGH_GROUPS = 128;
const LEAST = { side: 4, depth: 8, symbolicSide: 9 };
// A product with few tiles and a long depth is split into runs, which a second dispatch adds up. From `usualDepth`
// on, that repays the extra dispatch. From `minDepth` on it may, so it is a candidate for timing.
const SPLIT = { maxTiles: 32, minDepth: 1024, usualDepth: 2048, terms: [512, 256], maxGroups: 8192 };
// What a term costs when too few workgroups leave the GPU idle, and what splitting does with few tiles and with many.
const SLOWDOWN = { fewGroups: 8, neededSplit: 0.5, needlessSplit: 1.25 };
// The same for a tile that holds four bytes in a word, and for each factor that it holds in 16 bits.
const SPEEDUP = { packedDot: 0.5, halves: 0.95 };

const SMALLEST = TILINGS[TILINGS.length - 1];

/** The size of a tile along a side. Side 0 is the rows, and side 1 the columns. */
export const edgeOf = ({ threads, vectors }: Tiling, side: number): number => 4 * threads[side] * vectors;
export const threadsOf = ({ threads }: Tiling): number => threads[0] * threads[1];

/** One factor, with the loops that only it depends on. */
export interface TiledFactor {
  readonly name: "a" | "b";
  readonly factor: Expr;
  readonly loops: readonly Loop[];
  /** Whether its terms are adjacent in memory. */
  readonly alongDepth: boolean;
  /** Set on both sides for the packed dot: the factor minus this is a signed byte. */
  readonly offset?: Expr;
  /** Set if its tile holds 16-bit floats, which is what the factor is decoded from. */
  readonly halves?: boolean;
}

export interface TilesSchedule {
  readonly batch: readonly Loop[];
  readonly sides: readonly TiledFactor[];
  readonly depth: readonly Loop[];
  readonly tiling: Tiling;
  /** Set when the depth is split into runs of this many terms, which a second dispatch sums. */
  readonly splitTerms?: number;
}

export const termsInWord = ({ sides }: TilesSchedule): number => (sides[0].offset ? 4 : 1);

/** How many terms a workgroup takes between barriers. */
export const termsAtOnce = (schedule: TilesSchedule): number => schedule.tiling.depth * termsInWord(schedule);

export const tilesAlong = ({ sides, tiling }: TilesSchedule): Dim[] =>
  sides.map(({ loops }, side) => ceilDivDims(tripCount(loops), edgeOf(tiling, side)));
export const tileCount = (schedule: TilesSchedule): Dim =>
  productOf([tripCount(schedule.batch), ...tilesAlong(schedule)]);

/** `sides` as they are, and in the narrower form that the target's features allow, if there is one. */
function formsOf(
  kernel: ProductKernel,
  sides: readonly TiledFactor[],
  { features }: TargetInfo,
): (readonly TiledFactor[])[] {
  if (kernel.result.type === "i32") {
    const bytes = sides.map((side) => ({ ...side, offset: byteOffset(kernel, side.factor) }));
    return features.packedDot && bytes.every(({ offset }) => offset) ? [sides, bytes] : [sides];
  }
  const narrow = sides.map((side) => ({ ...side, halves: storedFloat16(kernel.builder, side.factor) !== undefined }));
  return features.shaderF16 && narrow.some(({ halves }) => halves) ? [sides, narrow] : [sides];
}

/** `whole` with its depth split in each way, if that is long. */
function splitsOf(whole: TilesSchedule): TilesSchedule[] {
  const length = tripCount(whole.depth);
  if (typeof length !== "number" || length < SPLIT.minDepth) return [];
  const least = (length * estimateDim(tileCount(whole))) / SPLIT.maxGroups;
  const step = termsAtOnce(whole);
  const runs = SPLIT.terms.map((terms) => Math.ceil(Math.max(terms, least) / step) * step);
  return [...new Set(runs)].map((splitTerms) => ({ ...whole, splitTerms }));
}

/** Each tiling of a product that has both rows and columns, and the smallest with a long depth split. */
export function tilesCandidates(kernel: ProductKernel, target: TargetInfo): TilesSchedule[] {
  if (kernel.result.type !== "f32" && kernel.result.type !== "i32") return [];
  const shape = shapeOfProduct(kernel);
  const { batch, rows, columns } = shape;
  const depth = mergeLoops(shape.depth, indicesOf(expressionsOf(kernel), kernel.stores));
  if ([rows, columns, depth].some((loops) => loops.length === 0 || tripCount(loops) === 0)) return [];
  const sideOf = (name: TiledFactor["name"], factor: Expr, loops: readonly Loop[]): TiledFactor => ({
    name,
    factor,
    loops,
    alongDepth: stepsInVector(factor, depth[depth.length - 1].variable) > 1,
  });
  const plain = [sideOf("a", shape.rowFactor, rows), sideOf("b", shape.columnFactor, columns)];
  const tilings = TILINGS.filter((tiling) => threadsOf(tiling) <= target.workgroupSize);
  return formsOf(kernel, plain, target).flatMap((sides) => [
    ...tilings.toReversed().map((tiling) => ({ batch, sides, depth, tiling })),
    ...splitsOf({ batch, sides, depth, tiling: SMALLEST }),
  ]);
}

export function tilesCost(schedule: TilesSchedule, sizeOf: SizeEstimate): number {
  const { sides, depth, tiling, splitTerms } = schedule;
  const sizes = sides.map(({ loops }) => sizeOf(tripCount(loops)));
  const length = sizeOf(tripCount(depth));
  if (Math.min(...sizes) < LEAST.side || length < LEAST.depth) return Infinity;
  const groups = sizeOf(tileCount(schedule));
  const terms = Math.ceil(length / termsAtOnce(schedule)) * termsAtOnce(schedule);
  const speedup = sides[0].offset ? SPEEDUP.packedDot : SPEEDUP.halves ** sides.filter(({ halves }) => halves).length;
  // For each term, a workgroup reads both edges of its tile.
  const reads = speedup * groups * terms * (edgeOf(tiling, 0) + edgeOf(tiling, 1));
  if (splitTerms !== undefined) {
    const isNeeded = groups <= SPLIT.maxTiles && length >= SPLIT.usualDepth;
    return reads * (isNeeded ? SLOWDOWN.neededSplit : SLOWDOWN.needlessSplit);
  }
  const fillsGpu = sizes.every((size, side) => size >= edgeOf(tiling, side)) && groups >= ENOUGH_GROUPS;
  return reads * (fillsGpu || threadsOf(tiling) === DEFAULT_THREADS ? 1 : SLOWDOWN.fewGroups);
}

/** A few rows would leave most of each tile empty, and too few workgroups to keep memory busy. */
export function tilesThreshold({ sides }: TilesSchedule): Threshold | undefined {
  const size = sides.map(({ loops }) => tripCount(loops)).find((each) => typeof each !== "number");
  return size && { size, least: LEAST.symbolicSide };
}
