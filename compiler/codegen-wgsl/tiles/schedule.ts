import { ceilDivDims, type Dim, estimateDim, productOf } from "../../ir/dim.ts";
import { expressionsOf, indicesOf, type ProductKernel } from "../../kernels/kernel.ts";
import { shapeOfProduct } from "../../kernels/product-shape.ts";
import type { SizeEstimate } from "../../kernels/scheduling.ts";
import type { Expr } from "../../loops/expr.ts";
import { type Loop, mergeLoops, tripCount } from "../../loops/loops.ts";
import type { TargetInfo } from "../../target.ts";

/** `side × side` threads, each with `vectors` groups of 4 rows and of 4 columns, taking `depth` terms between barriers. */
interface Tiling {
  readonly side: number;
  readonly vectors: number;
  readonly depth: number;
}

// 128², 64² and 32² results. Each keeps its two tiles within the 16 KB of workgroup memory that every device has.
const TILINGS: readonly Tiling[] = [
  { side: 16, vectors: 2, depth: 8 },
  { side: 16, vectors: 1, depth: 16 },
  { side: 8, vectors: 1, depth: 16 },
];

// A larger tile reads less memory for each result, but is taken only if it leaves this many workgroups.
const ENOUGH_GROUPS = 128;
const LEAST = { side: 4, depth: 8 };
// A product of few tiles and a long depth is split into runs of about `terms`, which a second dispatch sums.
const SPLIT = { mostTiles: 32, leastDepth: 2048, terms: 512, mostGroups: 8192 };
// What a term costs when too few workgroups leave the GPU idle, and what splitting does with few tiles and with many.
const SLOWDOWN = { fewGroups: 8, neededSplit: 0.5, needlessSplit: 2 };

const SMALLEST = TILINGS[TILINGS.length - 1];

export const edgeOf = ({ side, vectors }: Tiling): number => 4 * side * vectors;

/** One factor, with the loops that only it depends on. */
export interface Side {
  readonly name: "a" | "b";
  readonly factor: Expr;
  readonly loops: readonly Loop[];
}

export interface TilesSchedule {
  readonly batch: readonly Loop[];
  readonly sides: readonly [rows: Side, columns: Side];
  readonly depth: readonly Loop[];
  readonly tiling: Tiling;
  /** Set when the depth is split into runs of this many terms, which a second dispatch sums. */
  readonly splitTerms?: number;
}

export const tilesAlong = ({ loops }: Side, tiling: Tiling): Dim => ceilDivDims(tripCount(loops), edgeOf(tiling));
export const tileCount = ({ batch, sides, tiling }: TilesSchedule): Dim =>
  productOf([tripCount(batch), ...sides.map((side) => tilesAlong(side, tiling))]);

/** Each tiling of a float product that has both rows and columns, and the smallest with a long depth split. */
export function tilesCandidates(kernel: ProductKernel, { workgroupSize }: TargetInfo): TilesSchedule[] {
  if (kernel.result.type !== "f32") return [];
  const shape = shapeOfProduct(kernel);
  const { batch, rows, columns } = shape;
  const depth = mergeLoops(shape.depth, indicesOf(expressionsOf(kernel), kernel.stores));
  if ([rows, columns, depth].some((loops) => loops.length === 0 || tripCount(loops) === 0)) return [];
  const sides = [
    { name: "a", factor: shape.rowFactor, loops: rows },
    { name: "b", factor: shape.columnFactor, loops: columns },
  ] as const;
  const whole = TILINGS.filter(({ side }) => side * side <= workgroupSize).map((tiling) => ({
    batch,
    sides,
    depth,
    tiling,
  }));

  const length = tripCount(depth);
  if (typeof length !== "number" || length < SPLIT.leastDepth) return whole;
  const smallest = { batch, sides, depth, tiling: SMALLEST };
  const terms = Math.max(SPLIT.terms, (length * estimateDim(tileCount(smallest))) / SPLIT.mostGroups);
  return [...whole, { ...smallest, splitTerms: Math.ceil(terms / SMALLEST.depth) * SMALLEST.depth }];
}

export function tilesCost(schedule: TilesSchedule, sizeOf: SizeEstimate): number {
  const { batch, sides, depth, tiling, splitTerms } = schedule;
  const [rows, columns] = sides.map(({ loops }) => sizeOf(tripCount(loops)));
  const length = sizeOf(tripCount(depth));
  if (Math.min(rows, columns) < LEAST.side || length < LEAST.depth) return Infinity;
  // A workgroup reads each element of both factors once for a whole edge of results.
  const reads = (2 * sizeOf(tripCount(batch)) * rows * columns * length) / edgeOf(tiling);
  const groups = sizeOf(tileCount(schedule));
  if (splitTerms !== undefined)
    return reads * (groups <= SPLIT.mostTiles ? SLOWDOWN.neededSplit : SLOWDOWN.needlessSplit);
  const fillsGpu = Math.min(rows, columns) >= edgeOf(tiling) && groups >= ENOUGH_GROUPS;
  return reads * (fillsGpu || tiling === SMALLEST ? 1 : SLOWDOWN.fewGroups);
}
