import { range } from "../../ir/types.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import { type Format, formatName, groupLayout, headerBytes, STEP_BYTES, TILE, wordsInGroup } from "./format.ts";

const VECTORS = range(0, TILE.columns / LANES);

/**
 * `tile(rows, panel, blocks, groupsInBlock, result, resultBytes)` multiplies `rowCount` rounded rows by one panel. The sum
 * of a group is an exact int32, which is scaled and added to the result. A row takes the same steps in any tile.
 */
function defineTile(w: WasmModule, name: string, format: Format, rowCount: number): void {
  const { bits } = format;
  const layout = groupLayout(format);
  const pairsInWord = 16 / bits;
  w.define(name, 6, ([rows, panel, blocks, groupsInBlock, result, resultBytes], local) => {
    const [header, groups] = range(0, 2).map(() => local("i32"));
    const [mask, factor] = range(0, 2).map(() => local("v128"));
    const vectors = VECTORS.map(() => local("v128"));
    const sums = range(0, rowCount).map(() => VECTORS.map(() => local("v128")));
    const results = sums.map((_, row) => (row === 0 ? result : local("i32")));
    const advance = (pointer: Local, bytes: number): Code => w.set(pointer, w.offset(pointer, bytes));
    const loadFactor = (row: number, offset: number): Code =>
      w.set(factor, w.access("v128.load32_splat", w.get(rows), row * layout.bytes + offset));

    // A zero point comes off once for each group, times the sum of its activations. One that is shared does so at the start.
    const sharesZero = typeof format.zero === "number";
    const startGroup = (): Code[] =>
      sums.flatMap((line, row) => [
        sharesZero ? loadFactor(row, layout.sum) : w.set(factor, w.v128(new Int32Array(LANES))),
        ...line.map((sum) => w.set(sum, w.get(factor))),
      ]);
    const zeroPoints = (i: number): Code => {
      if (format.zero === "floats") return w.access("v128.load", w.get(header), STEP_BYTES + i * VECTOR_BYTES);
      const bytes = w.access("v128.load32_zero", w.get(header), STEP_BYTES + i * LANES);
      return w.op("f32x4.convert_i32x4_s", w.op("i32x4.extend_low_i16x8_u", w.op("i16x8.extend_low_i8x16_u", bytes)));
    };
    const subtractZeroPoints = (): Code[] => [
      ...vectors.map((vector, i) => w.set(vector, zeroPoints(i))),
      ...sums.flatMap((line, row) => [
        loadFactor(row, layout.sum),
        ...line.map((sum, i) =>
          w.set(sum, w.op("f32x4.add", w.get(sum), w.op("f32x4.mul", w.get(factor), w.get(vectors[i])))),
        ),
      ]),
    ];
    /** Two codes of each column, as int16. */
    const codes = (pair: number, i: number): Code => {
      const word = w.access("v128.load", w.get(panel), Math.floor(pair / pairsInWord) * STEP_BYTES + i * VECTOR_BYTES);
      const shift = (pair % pairsInWord) * bits;
      const shifted = shift === 0 ? word : w.op("i16x8.shr_u", word, w.i32(shift));
      return shift + bits === 16 ? shifted : w.op("v128.and", shifted, w.get(mask));
    };
    const multiplyPair = (pair: number): Code[] => [
      ...vectors.map((vector, i) => w.set(vector, codes(pair, i))),
      ...sums.flatMap((line, row) => [
        loadFactor(row, 4 * pair),
        ...line.map((sum, i) =>
          w.set(sum, w.op("i32x4.add", w.get(sum), w.op("i32x4.dot_i16x8_s", w.get(vectors[i]), w.get(factor)))),
        ),
      ]),
    ];
    const finishGroup = (): Code[] => [
      ...sums.flat().map((sum) => w.set(sum, w.op("f32x4.convert_i32x4_s", w.get(sum)))),
      ...(sharesZero ? [] : subtractZeroPoints()),
      ...vectors.map((vector, i) => w.set(vector, w.access("v128.load", w.get(header), i * VECTOR_BYTES))),
      ...sums.flatMap((line, row) => [
        loadFactor(row, layout.scale),
        ...line.map((sum, i) => {
          const weighted = w.op("f32x4.mul", w.get(sum), w.get(vectors[i]));
          const before = w.access("v128.load", w.get(results[row]), i * VECTOR_BYTES);
          const total = w.op("f32x4.add", before, w.op("f32x4.mul", weighted, w.get(factor)));
          return w.access("v128.store", w.get(results[row]), i * VECTOR_BYTES, total);
        }),
      ]),
    ];
    // V8 moves all the loads of a basic block to its top, and then spills them. Branches that are never taken keep them
    // among the arithmetic, as long as the code that they lead to needs the sums.
    const multiplyGroup = (): Code =>
      w.escapable((exitIf) => {
        const barrier = (id: number): Code[] => (id > 0 ? [exitIf(w.op("i32.eq", w.get(panel), w.i32(id)))] : []);
        return range(0, format.groupSize / 2).flatMap((pair) => [...barrier(pair), ...multiplyPair(pair)]);
      });
    const group = (): Code[] => [
      ...startGroup(),
      multiplyGroup(),
      ...finishGroup(),
      advance(rows, TILE.rows * layout.bytes),
      advance(panel, wordsInGroup(format) * STEP_BYTES),
      advance(groups, -1),
    ];
    const block = (): Code[] => [
      w.set(header, w.get(panel)),
      advance(panel, headerBytes(format)),
      w.set(groups, w.get(groupsInBlock)),
      w.doWhile(group(), w.get(groups)),
      advance(blocks, -1),
    ];
    const clear = (pointer: Local): Code[] =>
      VECTORS.map((i) => w.access("v128.store", w.get(pointer), i * VECTOR_BYTES, w.v128(new Float32Array(LANES))));

    return [
      w.set(mask, w.v128(new Int32Array(LANES).fill((2 ** bits - 1) * 0x10001))),
      ...results.slice(1).map((own, i) => w.set(own, w.op("i32.add", w.get(results[i]), w.get(resultBytes)))),
      ...results.flatMap(clear),
      w.doWhile(block(), w.get(blocks)),
    ];
  });
}

/**
 * The name of `multiply(rows, rowCount, panel, columns, panelBytes, blocks, groupsInBlock, result, resultBytes)`, which is
 * added to the module on first use. It multiplies up to `TILE.rows` rows by as many panels as hold `columns`.
 */
export function multiplyFunction(w: WasmModule, format: Format): string {
  const name = `multiply_${formatName(format)}`;
  if (w.has(name)) return name;
  w.define(
    name,
    9,
    ([rows, rowCount, panel, columns, panelBytes, blocks, groupsInBlock, result, resultBytes], local) => {
      const row = local("i32");
      const callTile = (height: number): Code => {
        const tile = `tile_${height}_${formatName(format)}`;
        defineTile(w, tile, format, height);
        const atRow = (first: Local, stride: Code): Code =>
          w.op("i32.add", w.get(first), w.op("i32.mul", w.get(row), stride));
        const source = atRow(rows, w.i32(groupLayout(format).bytes));
        const target = atRow(result, w.get(resultBytes));
        return w.call(tile, [source, ...[panel, blocks, groupsInBlock].map(w.get), target, w.get(resultBytes)]);
      };
      const rowByRow = w.doWhile(
        [callTile(1), w.set(row, w.offset(row, 1))],
        w.op("i32.lt_s", w.get(row), w.get(rowCount)),
      );
      const onePanel = [
        w.set(row, w.i32(0)),
        w.if(w.op("i32.eq", w.get(rowCount), w.i32(TILE.rows)), [callTile(TILE.rows)], [rowByRow]),
        w.set(panel, w.op("i32.add", w.get(panel), w.get(panelBytes))),
        w.set(result, w.offset(result, STEP_BYTES)),
        w.set(columns, w.offset(columns, -TILE.columns)),
      ];
      return [w.while(() => w.op("i32.gt_s", w.get(columns), w.i32(0)), onePanel)];
    },
  );
  return name;
}
