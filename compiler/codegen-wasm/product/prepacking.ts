import type { PanelReader, Prepacking } from "../family.ts";
import { matrixPosition } from "../matrix-position.ts";
import { isStridedLoad } from "./narrow-factor.ts";
import { narrowPanelWriter, readNarrowCode } from "./narrow-panels.ts";
import { emitPrepacking } from "./packing.ts";
import { panelWriter, readFloat, stridedMatrices } from "./panels.ts";
import type { ProductSchedule } from "./schedule.ts";

/** How a gather reads the panels, if they hold one matrix that is a whole constant. */
function readerOf(schedule: ProductSchedule): PanelReader | undefined {
  const { columnFactor, narrow, pairs } = schedule;
  const load = narrow?.codes ?? columnFactor;
  if (!isStridedLoad(load) || (pairs && !narrow) || schedule.depth.length !== 1) return undefined;
  const { columns, columnStride, depth: terms } = stridedMatrices(schedule, load);
  const [[depth], [termStride]] = terms;
  const locate = matrixPosition({ depth, columns, termStride, columnStride }, load.buffer.size as number);
  return (
    locate && {
      source: load.buffer,
      read: (e, packed, index) =>
        narrow
          ? readNarrowCode(e, schedule, narrow, packed, locate(index))
          : readFloat(e, schedule, packed, locate(index)),
    }
  );
}

export function prepackingOf(schedule: ProductSchedule): Prepacking | undefined {
  const { prepacked, narrow, pairs, columnFactor, columns, depth } = schedule;
  if (!prepacked) return undefined;
  return {
    factor: columnFactor,
    name: narrow ? `${narrow.encoding} panels` : pairs ? "pairs" : "panels",
    loops: [...prepacked.batch, columns, ...depth],
    bytes: prepacked.bytes,
    write: narrow ? narrowPanelWriter(schedule, narrow) : panelWriter(schedule),
    reader: readerOf(schedule),
    emit: (e, packed) => emitPrepacking(e, schedule, packed),
  };
}
