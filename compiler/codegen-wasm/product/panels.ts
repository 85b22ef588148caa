import { ceilDivDims } from "../../ir/dim.ts";
import type { Expr, LoadExpr } from "../../loops/expr.ts";
import { flatten, type Index, strideOf, unflatten } from "../../loops/index-math.ts";
import { type Loop, tripCount } from "../../loops/loops.ts";
import { offsetsOf } from "../../ops/rules/strided.ts";
import type { Emitter } from "../emitter.ts";
import type { Prepacking } from "../family.ts";
import { isStridedLoad } from "./narrow-factor.ts";
import type { ProductSchedule } from "./schedule.ts";
import { TILE } from "./tiles.ts";

// A panel is `TILE.columns` neighbouring columns, with those of each step of the depth side by side. The last panel is
// filled up with zeros. A weights file holds this layout, so it must not depend on the host.

// The depth is copied in stretches, so that the cache lines which one panel begins are still there for the next.
const STRETCH = 64;

const wordsOf = ({ buffer, byteOffset, length }: Uint8Array): Int32Array =>
  new Int32Array(buffer, byteOffset, length / 4);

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

/** What packs the constant column factor of `schedule` on the host, if that is a strided view of float32. */
export const panelWriter = (schedule: ProductSchedule): Prepacking["write"] =>
  !schedule.pairs && isStridedLoad(schedule.columnFactor)
    ? stridedPanels(stridedMatrices(schedule, schedule.columnFactor))
    : undefined;

/** The float of a `column` and a `term`, from the panels at `panels`. */
export function readFloat(e: Emitter, schedule: ProductSchedule, panels: Expr, [column, term]: readonly Index[]): Expr {
  const count = ceilDivDims(schedule.columns.extent, TILE.columns);
  const [panel, lane] = unflatten(column, [count, TILE.columns]);
  const index = flatten([panel, term, lane], [count, tripCount(schedule.depth), TILE.columns]);
  return e.k.load(e.bufferAt("float32", panels), index);
}

export interface StridedMatrices {
  readonly first: number;
  readonly batch: [extents: number[], strides: number[]];
  readonly depth: [extents: number[], strides: number[]];
  readonly columns: number;
  readonly columnStride: number;
}

function stridedPanels({ first, batch, depth, columns, columnStride }: StridedMatrices): Prepacking["write"] {
  return ([source], target) => {
    const from = wordsOf(source);
    const to = wordsOf(target);
    const steps = offsetsOf(...depth);
    const paddedColumns = Math.ceil(columns / TILE.columns) * TILE.columns;
    for (const [matrix, start] of offsetsOf(...batch).entries()) {
      for (let begin = 0; begin < steps.length; begin += STRETCH) {
        const end = Math.min(begin + STRETCH, steps.length);
        for (let column = 0; column < columns; column += TILE.columns) {
          const used = Math.min(columns - column, TILE.columns);
          const origin = first + start + column * columnStride;
          let next = (matrix * paddedColumns + column) * steps.length + begin * TILE.columns;
          for (let step = begin; step < end; step++) {
            const row = origin + steps[step];
            for (let lane = 0; lane < TILE.columns; lane++)
              to[next++] = lane < used ? from[row + lane * columnStride] : 0;
          }
        }
      }
    }
  };
}
