import { ceilDivDims, estimateDim, mulDims } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import { describeShape } from "../../kernels/product-shape.ts";
import { DTYPE_OF, type Expr, newBuffer } from "../../loops/expr.ts";
import { addIndex, atomIndex, newVariable, scaleIndex, type Variable } from "../../loops/index-math.ts";
import { asLoop, byStride, tripCount, tripIndex } from "../../loops/loops.ts";
import type { Substitution } from "../../loops/substitute.ts";
import type { TargetInfo } from "../../target.ts";
import type { DispatchPlan } from "../family.ts";
import { planRows } from "../rows/emit.ts";
import { rowsCandidates, rowsCost } from "../rows/schedule.ts";
import { writeStores } from "../stores.ts";
import { KERNEL_PREFIX, LANE_NAMES, vectorOf, type WgslWriter } from "../writer.ts";
import { loadTile, locateRun } from "./load.ts";
import { edgeOf, type TilesSchedule, termsAtOnce, threadsOf, tileCount, tilesAlong } from "./schedule.ts";

/** A thread's place among those of its workgroup, for each side. */
const PLACES = ["down", "across"];

/** Where a workgroup's tile starts, for each side. */
const ORIGINS = ["top", "left"];

const sumName = (row: number, vector: number): string => `sum${row}_${vector}`;

/** Whether the packed dot needs the sums of the bytes of `side`, which the other side's offset multiplies. */
function needsByteSums({ sides }: TilesSchedule, side: number): boolean {
  const { offset } = sides[1 - side];
  return offset !== undefined && !(offset.op === "constant" && offset.value === 0);
}

/**
 * Reads a thread's blocks of one side from `line` on. Returns, for each block and each of its 4 terms, its 4 positions.
 */
function readBlocks(w: WgslWriter, { sides, tiling }: TilesSchedule, side: number): string[][][] {
  const { name, alongDepth, halves } = sides[side];
  return range(0, tiling.vectors).map((vector) => {
    // A thread's blocks lie apart, so that neighbouring threads read neighbouring vectors.
    const block = `${PLACES[side]}${vector > 0 ? ` + ${vector * tiling.threads[side]}i` : ""}`;
    const lines = range(0, 4).map((i) => {
      const stored = `${KERNEL_PREFIX}${name}[line${i > 0 ? ` + ${i}i` : ""}][${block}]`;
      return w.let(halves ? `vec4<f32>(${stored})` : stored, w.fresh(name));
    });
    if (!alongDepth) return lines.map((line) => LANE_NAMES.map((lane) => `${line}.${lane}`));
    return LANE_NAMES.map((lane) => lines.map((line) => `${line}.${lane}`));
  });
}

/** Adds the product of the two tiles to a thread's sums. */
function multiplyTiles(w: WgslWriter, schedule: TilesSchedule): void {
  const { sides, tiling } = schedule;
  const times = (scalar: string, lanes: readonly string[]): string =>
    sides[0].offset
      ? `vec4(${lanes.map((lane) => `dot4I8Packed(${scalar}, ${lane})`).join(", ")})`
      : `${scalar} * ${vectorOf(lanes)}`;
  w.loop("line", "0i", `${tiling.depth}i`, 4, () => {
    const blocks = sides.map((_, side) => readBlocks(w, schedule, side));
    const [a, b] = blocks;
    for (const row of range(0, 4 * tiling.vectors)) {
      for (const [vector, terms] of b.entries()) {
        const products = terms.map((term, i) => times(a[row >> 2][i][row % 4], term));
        w.line(`${sumName(row, vector)} = ${[sumName(row, vector), ...products].join(" + ")};`);
      }
    }
    for (const [side, { name }] of sides.entries()) {
      if (!needsByteSums(schedule, side)) continue;
      for (const [vector, terms] of blocks[side].entries())
        w.line(`${name}_sums[${vector}] += ${terms.map((term) => times("0x01010101u", term)).join(" + ")};`);
    }
  });
}

/** The sum of `terms` products, given `product`, that of their signed bytes. See `bytes.ts`. */
function withOffsets(w: WgslWriter, schedule: TilesSchedule, product: Expr, terms: Expr): Expr {
  const { k } = w;
  const offsets = schedule.sides.flatMap(({ offset }) => offset ?? []);
  if (offsets.length === 0) return product;
  let total = k.add(product, k.mul(k.mul(terms, offsets[0]), offsets[1]));
  for (const [side, counter] of ["row", "column"].entries()) {
    if (!needsByteSums(schedule, side)) continue;
    const sum = w.named(w.let(`${schedule.sides[side].name}_sums[${counter} / 4i][${counter} % 4i]`));
    total = k.add(total, k.mul(sum, offsets[1 - side]));
  }
  return total;
}

function describeTiles(schedule: TilesSchedule): string {
  const { batch, sides, depth, tiling } = schedule;
  const form = sides[0].offset ? " of packed bytes" : sides.some(({ halves }) => halves) ? " of f16" : "";
  const shape = describeShape(batch, sides[0].loops, depth, sides[1].loops);
  return `${shape} in ${edgeOf(tiling, 0)} × ${edgeOf(tiling, 1)} tiles${form}`;
}

/** A split depth: each value of `variable` has its own workgroups, which sum `terms` terms. */
interface Split {
  readonly variable: Variable;
  readonly terms: number;
}

/** The part of the product that one workgroup computes. */
interface Assignment {
  readonly batch: Substitution;
  /** Its first row and its first column. */
  readonly origins: readonly Expr[];
  /** The range of terms that it sums. */
  readonly first: Expr;
  readonly end: Expr;
}

/** Computes a workgroup's assignment from its number. */
function locateWorkgroup(w: WgslWriter, schedule: TilesSchedule, split: Split | undefined): Assignment {
  const { k } = w;
  const { depth, tiling } = schedule;
  const point = newVariable(tripCount(schedule.batch));
  const tiles = tilesAlong(schedule).map(newVariable);
  const grid = [...(split ? [split.variable] : []), point, ...tiles].filter(({ extent }) => extent !== 1);
  w.setCounters(grid.map(asLoop), w.named("group"));
  const inBatch = w.position(atomIndex(point), "first");
  w.setCounters(schedule.batch, inBatch);
  const [batch] = locateRun(w, schedule.batch, inBatch, 1, true);
  const origins = tiles.map((tile, side) => {
    const origin = w.position(scaleIndex(atomIndex(tile), edgeOf(tiling, side)), "first");
    return w.named(w.let(w.code(origin), ORIGINS[side]));
  });
  if (!split) return { batch, origins, first: k.constant("i32", 0), end: w.size(tripCount(depth)) };
  const first = w.position(scaleIndex(atomIndex(split.variable), split.terms), "first");
  return { batch, origins, first, end: k.min(k.add(first, split.terms), w.size(tripCount(depth))) };
}

/** The names of a thread's `vec4` accumulators, row by row. */
const sumNames = ({ tiling: { vectors } }: TilesSchedule): string[] =>
  range(0, 4 * vectors).flatMap((row) => range(0, vectors).map((vector) => sumName(row, vector)));

/** Declares a thread's place in the workgroup, and its accumulators. */
function declareSums(w: WgslWriter, { result }: ProductKernel, schedule: TilesSchedule): void {
  const { threads, vectors } = schedule.tiling;
  w.let(`thread / ${threads[1]}i`, PLACES[0]);
  w.let(`thread % ${threads[1]}i`, PLACES[1]);
  for (const sum of sumNames(schedule)) w.line(`var ${sum} = vec4<${result.type}>();`);
  for (const [side, { name }] of schedule.sides.entries())
    if (needsByteSums(schedule, side)) w.line(`var ${name}_sums = array<vec4<i32>, ${vectors}>();`);
}

/** The loop over the depth: load a tile of each factor into workgroup memory, then multiply the two. */
function sumTerms(
  w: WgslWriter,
  kernel: ProductKernel,
  schedule: TilesSchedule,
  { batch, origins, first, end }: Assignment,
): void {
  w.loop("start", w.code(first), w.code(end), termsAtOnce(schedule), (start) => {
    for (const [side, origin] of origins.entries()) loadTile(w, kernel, schedule, side, origin, { batch, start, end });
    w.line("workgroupBarrier();");
    multiplyTiles(w, schedule);
    w.line("workgroupBarrier();");
  });
}

/** Runs the epilogue on each of a thread's results that is inside the matrix. */
function storeResults(
  w: WgslWriter,
  kernel: ProductKernel,
  schedule: TilesSchedule,
  { origins, first, end }: Assignment,
): void {
  const { k } = w;
  const { sides } = schedule;
  const { threads, vectors } = schedule.tiling;
  // Only this copy is indexed at run time, so the sums themselves can stay in registers.
  w.line(`var results = array(${sumNames(schedule).join(", ")});`);
  const loopAlong = (side: number, name: string, body: () => void): void =>
    w.loop(name, "0i", `${4 * vectors}i`, 1, () => {
      const offset = vectors === 1 ? name : `${name} / 4i * ${4 * threads[side]}i + ${name} % 4i`;
      const inTile = w.let(`${PLACES[side]} * 4i + ${offset}`);
      const position = k.add(origins[side], w.named(inTile));
      w.line(`if (${w.code(k.compare("ge", position, w.size(tripCount(sides[side].loops))))}) { break; }`);
      w.setCounters(sides[side].loops, position);
      body();
    });
  loopAlong(0, "row", () =>
    loopAlong(1, "column", () => {
      const subscripts = vectors === 1 ? "[row][column]" : `[row * ${vectors}i + column / 4i][column % 4i]`;
      const product = w.named(w.let(`results${subscripts}`), kernel.result.type);
      w.bind(kernel.result, w.code(withOffsets(w, schedule, product, k.sub(end, first))));
      writeStores(w, kernel.stores);
    }),
  );
}

function planTiled(kernel: ProductKernel, schedule: TilesSchedule, split?: Split): DispatchPlan {
  return {
    description: `${describeTiles(schedule)}${split ? `, split ${split.variable.extent} ways` : ""}`,
    threads: threadsOf(schedule.tiling),
    groups: mulDims(tileCount(schedule), split?.variable.extent ?? 1),
    write(w) {
      w.staysInLoops = true;
      const assignment = locateWorkgroup(w, schedule, split);
      declareSums(w, kernel, schedule);
      sumTerms(w, kernel, schedule, assignment);
      storeResults(w, kernel, schedule, assignment);
    },
  };
}

export function planTiles(schedule: TilesSchedule, kernel: ProductKernel, target: TargetInfo): DispatchPlan[] {
  const { builder: k } = kernel;
  const { depth, splitTerms: terms } = schedule;
  if (terms === undefined) return [planTiled(kernel, schedule)];
  const run = newVariable(ceilDivDims(tripCount(depth), terms));
  // In the order in which the loops were merged, so that the merging holds for this index too.
  const ordered = byStride(kernel.outer, kernel.stores[0].index).map(asLoop);
  const buffer = newBuffer(DTYPE_OF[kernel.result.type], mulDims(run.extent, tripCount(ordered)));
  const index = addIndex(scaleIndex(atomIndex(run), tripCount(ordered)), tripIndex(ordered));
  const parts: ProductKernel = { ...kernel, stores: [{ buffer, index, value: kernel.result }] };
  const sum: ProductKernel = {
    ...kernel,
    inner: [run],
    factors: [k.load(buffer, index), k.constant(kernel.result.type, 1)],
  };
  const [rows] = rowsCandidates(sum, target).sort((a, b) => rowsCost(a, estimateDim) - rowsCost(b, estimateDim));
  return [planTiled(parts, schedule, { variable: run, terms }), planRows(sum, rows)];
}
