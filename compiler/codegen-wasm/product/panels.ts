import { ceilDivDims } from "../../ir/dim.ts";
import type { Expr, LoadExpr } from "../../loops/expr.ts";
import { flatten, type Index, strideOf, unflatten } from "../../loops/index-math.ts";
import { type Loop, tripCount } from "../../loops/loops.ts";
import { offsetsOf } from "../../ops/rules/strided.ts";
import type { WasmEmitter } from "../emitter.ts";
import type { Prepacking } from "../family.ts";
import { isStridedLoad } from "./narrow-factor.ts";
import type { ProductSchedule } from "./schedule.ts";
import { panelColumns, TILE } from "./tiles.ts";

// Packs plain panels on the host, and reads single elements back from them. A panel is `panelColumns` neighbouring
// columns, stored term by term. The last panel is padded with zeros. A weights file holds this layout, so it must not
// depend on the host.

// The depth is copied in chunks, so that the cache lines that one panel has read are still cached for the next.
const CHUNK_STEPS = 64;

const wordsOf = ({ buffer, byteOffset, length }: Uint8Array): Int32Array =>
  new Int32Array(buffer, byteOffset, length / 4);

const doublesOf = ({ buffer, byteOffset, length }: Uint8Array): Float64Array =>
  new Float64Array(buffer, byteOffset, length / 8);

type PanelArray = Int32Array | Float64Array;

/** Where a strided `load` of the constant column factor of `schedule` finds its elements. */
export function stridedMatrices({ columns, depth, prepacked }: ProductSchedule, { index }: LoadExpr): StridedMatrices {
  const strideAlong = ({ variable }: Loop): number => strideOf(index, variable) as number;
  const stridedOver = (loops: readonly Loop[]): [extents: number[], strides: number[]] => [
    loops.map(({ extent }) => extent as number),
    loops.map(strideAlong),
  ];
  return {
    first: index.offset as number,
    batch: stridedOver(prepacked?.batch ?? []),
    depth: stridedOver(depth),
    columns: columns.extent as number,
    columnStride: strideAlong(columns),
  };
}

/** The function that packs the constant column factor on the host, if that factor is a strided view of floats. */
export const panelWriter = (schedule: ProductSchedule): Prepacking["write"] =>
  !schedule.pairs && isStridedLoad(schedule.columnFactor)
    ? stridedPanels(stridedMatrices(schedule, schedule.columnFactor), schedule.doubles)
    : undefined;

/** The float of a `column` and a `term`, from the panels at `panels`. */
export function readFloat(
  e: WasmEmitter,
  schedule: ProductSchedule,
  panels: Expr,
  [column, term]: readonly Index[],
): Expr {
  const width = panelColumns(schedule);
  const count = ceilDivDims(schedule.columns.extent, width);
  const [panel, lane] = unflatten(column, [count, width]);
  const index = flatten([panel, term, lane], [count, tripCount(schedule.depth), width]);
  return e.k.load(e.bufferAt(schedule.doubles ? "float64" : "float32", panels), index);
}

export interface StridedMatrices {
  readonly first: number;
  readonly batch: [extents: number[], strides: number[]];
  readonly depth: [extents: number[], strides: number[]];
  readonly columns: number;
  readonly columnStride: number;
}

/**
 * Copies some `steps` of the depth of a panel whose first column is at `origin`. Its eight columns are unrolled, which
 * is twice as fast as a loop.
 */
function copyWholePanel(
  from: PanelArray,
  origin: number,
  steps: Int32Array,
  stride: number,
  to: PanelArray,
  start: number,
): void {
  for (let step = 0, next = start; step < steps.length; step++, next += 8) {
    const row = origin + steps[step];
    to[next] = from[row];
    to[next + 1] = from[row + stride];
    to[next + 2] = from[row + 2 * stride];
    to[next + 3] = from[row + 3 * stride];
    to[next + 4] = from[row + 4 * stride];
    to[next + 5] = from[row + 5 * stride];
    to[next + 6] = from[row + 6 * stride];
    to[next + 7] = from[row + 7 * stride];
  }
}

/** `copyWholePanel`, for a panel of any `width`, of which `used` columns are filled. */
function copyPanel(
  from: PanelArray,
  origin: number,
  steps: Int32Array,
  stride: number,
  to: PanelArray,
  start: number,
  used: number,
  width: number,
): void {
  for (let step = 0, next = start; step < steps.length; step++) {
    const row = origin + steps[step];
    for (let lane = 0; lane < width; lane++) to[next++] = lane < used ? from[row + lane * stride] : 0;
  }
}

function stridedPanels(
  { first, batch, depth, columns, columnStride }: StridedMatrices,
  doubles?: boolean,
): Prepacking["write"] {
  const width = panelColumns({ doubles });
  return ([source], target) => {
    const elementsIn = doubles ? doublesOf : wordsOf;
    const from = elementsIn(source);
    const to = elementsIn(target);
    const steps = offsetsOf(...depth);
    const paddedColumns = Math.ceil(columns / width) * width;
    for (const [matrix, start] of offsetsOf(...batch).entries()) {
      for (let begin = 0; begin < steps.length; begin += CHUNK_STEPS) {
        const chunk = steps.subarray(begin, begin + CHUNK_STEPS);
        for (let column = 0; column < columns; column += width) {
          const used = Math.min(columns - column, width);
          const origin = first + start + column * columnStride;
          const next = (matrix * paddedColumns + column) * steps.length + begin * width;
          if (used === TILE.columns) copyWholePanel(from, origin, chunk, columnStride, to, next);
          else copyPanel(from, origin, chunk, columnStride, to, next, used, width);
        }
      }
    }
  };
}
