import { strideOf } from "../../loops/index-math.ts";
import type { Loop } from "../../loops/loops.ts";
import { offsetsOf } from "../../ops/rules/strided.ts";
import type { Prepacking } from "../family.ts";
import type { ProductSchedule } from "./schedule.ts";
import { TILE } from "./tiles.ts";

// A panel is `TILE.columns` neighbouring columns, with those of each step of the depth side by side. The last panel is
// filled up with zeros. A weights file holds this layout, so it must not depend on the host.

// The depth is copied in stretches, so that the cache lines which one panel begins are still there for the next.
const STRETCH = 64;

const wordsOf = ({ buffer, byteOffset, length }: Uint8Array): Int32Array =>
  new Int32Array(buffer, byteOffset, length / 4);

/** What packs the constant column factor of `schedule` on the host, if that is a strided view of float32. */
export function panelWriter({ columnFactor, columns, depth, prepacked, pairs }: ProductSchedule): Prepacking["write"] {
  if (!prepacked || pairs || columnFactor.op !== "load" || columnFactor.operands.length > 0) return undefined;
  const { index } = columnFactor;
  if (index.terms.some(({ atom }) => atom.kind !== "variable")) return undefined;
  const strideAlong = ({ variable }: Loop): number => strideOf(index, variable) as number;
  const stridedOver = (loops: readonly Loop[]): [extents: number[], strides: number[]] => [
    loops.map(({ extent }) => extent as number),
    loops.map(strideAlong),
  ];
  return stridedPanels({
    first: index.offset as number,
    batch: stridedOver(prepacked.batch),
    depth: stridedOver(depth),
    columns: columns.extent as number,
    columnStride: strideAlong(columns),
  });
}

interface StridedMatrices {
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
