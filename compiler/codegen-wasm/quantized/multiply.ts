import { range } from "../../ir/types.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { defineUnpacking } from "./codes.ts";
import { formatName, groupLayout, type QuantizedFormat, STEP_BYTES, SUM_ROW_BYTES, TILE } from "./format.ts";
import { defineTile } from "./tiles.ts";

/**
 * Defines `multiply(rows, rowCount, panel, columns, panelBytes, blocks, groupsInBlock, result, unpacked)` on first use,
 * and returns its name. It multiplies rounded rows by as many panels as hold `columns`. A panel is unpacked once, into
 * L1, for all the whole tiles of rows. The rows that are left over each read it packed.
 */
export function multiplyFunction(w: WasmModule, format: QuantizedFormat): string {
  const name = `multiply_${formatName(format)}`;
  const unpack = `unpack_${formatName(format)}`;
  const wholeTile = `tile_${TILE.rows}_${formatName(format)}`;
  const oneRow = `tile_1_${formatName(format)}`;
  if (w.has(name)) return name;
  defineUnpacking(w, unpack, format);
  defineTile(w, wholeTile, format, TILE.rows);
  defineTile(w, oneRow, format, 1);
  const groupBytes = groupLayout(format).bytes;
  w.define(name, 9, ([rows, rowCount, panel, columns, panelBytes, blocks, groupsInBlock, result, unpacked], local) => {
    const [source, target, rowsLeft, tileBytes] = range(0, 4).map(() => local("i32"));
    const hasRows = (count: number) => (): Code => w.op("i32.ge_s", w.get(rowsLeft), w.i32(count));
    const sweep = (tile: string, height: number, codes: Local, sourceStep: Code): Code =>
      w.while(hasRows(height), [
        w.call(tile, [source, codes, blocks, groupsInBlock, target].map(w.get)),
        w.addTo(source, sourceStep),
        w.increment(target, height * SUM_ROW_BYTES),
        w.increment(rowsLeft, -height),
      ]);
    const onePanel = [
      w.set(source, w.get(rows)),
      w.set(target, w.get(result)),
      w.set(rowsLeft, w.get(rowCount)),
      w.if(hasRows(TILE.rows)(), [w.call(unpack, [panel, blocks, groupsInBlock, unpacked].map(w.get))]),
      sweep(wholeTile, TILE.rows, unpacked, w.get(tileBytes)),
      sweep(oneRow, 1, panel, w.i32(groupBytes)),
      w.addTo(panel, w.get(panelBytes)),
      w.increment(result, STEP_BYTES),
      w.increment(columns, -TILE.columns),
    ];
    const groups = w.op("i32.mul", w.get(blocks), w.get(groupsInBlock));
    return [
      w.set(tileBytes, w.op("i32.mul", groups, w.i32(TILE.rows * groupBytes))),
      w.while(() => w.op("i32.gt_s", w.get(columns), w.i32(0)), onePanel),
    ];
  });
  return name;
}
