import { range } from "../ir/types.ts";
import { LANES } from "./instructions.ts";
import type { Code, Local, WasmModule } from "./wasm.ts";

// The inner loops of every matmul and convolution. They are functions of their own, shared by all kernels, because an
// engine optimises a function only between calls.

// 4 rows × 2 vectors: 8 accumulators and their operands fit V8's 15 vector registers on x64.
export const TILE = { rows: 4, columns: 2 * LANES };

// A lone row takes four panels at once, for the same 8 independent accumulators.
const PANELS_FOR_ONE_ROW = 4;

// A tile's accumulators are added to its result after this many terms, so that a long sum is taken in blocks.
const BLOCK_TERMS = 512;

// V8 checks the stack once for each trip of a loop, and each pointer takes an add. Four steps share those.
const UNROLL = 4;

const VECTOR_BYTES = 4 * LANES;
/** One step along a panel. */
export const PANEL_STEP_BYTES = 4 * TILE.columns;

/**
 * `tile(rows, panel, depth, panelBytes, result, resultBytes)` multiplies `rowCount` rows by `panelCount` panels. `rows`
 * points at a pointer to each row of `depth` floats. A panel is `depth` steps of `TILE.columns` floats.
 */
function defineTile(w: WasmModule, name: string, rowCount: number, panelCount: number): void {
  w.define(name, 6, ([rows, panel, depth, panelBytes, result, resultBytes], local) => {
    const add = (a: Code, b: Code): Code => w.op("i32.add", a, b);
    const times = (a: Local, factor: number): Code => w.op("i32.mul", w.get(a), w.i32(factor));
    const advance = (pointer: Local, bytes: number): Code => w.set(pointer, add(w.get(pointer), w.i32(bytes)));
    const rowPointers = range(0, rowCount).map(() => local("i32"));
    const panelPointers = range(0, panelCount).map((i) => (i === 0 ? panel : local("i32")));
    const vectors = range(0, panelCount * (TILE.columns / LANES)).map(() => local("v128"));
    const sums = rowPointers.map(() => vectors.map(() => local("v128")));
    const [start, end, blockEnd, unrolledEnd, factor] = [
      local("i32"),
      local("i32"),
      local("i32"),
      local("i32"),
      local("v128"),
    ];
    const before = (limit: Local) => (): Code => w.op("i32.lt_u", w.get(panel), w.get(limit));

    const step = (offset: number): Code[] => [
      ...vectors.map((vector, i) => {
        const [pointer, half] = [panelPointers[Math.floor(i / 2)], i % 2];
        return w.set(vector, w.access("v128.load", w.get(pointer), offset * PANEL_STEP_BYTES + half * VECTOR_BYTES));
      }),
      ...rowPointers.flatMap((pointer, row) => [
        w.set(factor, w.access("v128.load32_splat", w.get(pointer), offset * 4)),
        ...sums[row].map((sum, i) =>
          w.set(sum, w.op("f32x4.add", w.get(sum), w.op("f32x4.mul", w.get(factor), w.get(vectors[i])))),
        ),
      ]),
    ];
    const advanceAll = (steps: number): Code[] => [
      ...rowPointers.map((pointer) => advance(pointer, steps * 4)),
      ...panelPointers.map((pointer) => advance(pointer, steps * PANEL_STEP_BYTES)),
    ];
    // V8 would move the loads of all the steps to the top and spill. A branch between them, never taken, stops it.
    const unrolled = w.escapable((exitIf) => [
      w.while(before(unrolledEnd), [
        ...range(0, UNROLL).flatMap((offset) => [
          ...(offset > 0 ? [exitIf(w.op("i32.eq", w.get(panel), w.i32(offset)))] : []),
          ...step(offset),
        ]),
        ...advanceAll(UNROLL),
      ]),
    ]);
    const finish = (accumulate: boolean): Code[] =>
      sums.flatMap((row, r) =>
        row.map((sum, i) => {
          const at = (): Code => (r === 0 ? w.get(result) : add(w.get(result), times(resultBytes, r)));
          const total = accumulate
            ? w.op("f32x4.add", w.access("v128.load", at(), i * VECTOR_BYTES), w.get(sum))
            : w.get(sum);
          return w.access("v128.store", at(), i * VECTOR_BYTES, total);
        }),
      );
    const fullBlock = (): Code => add(w.get(panel), w.i32(BLOCK_TERMS * PANEL_STEP_BYTES));

    return [
      ...rowPointers.map((pointer, row) => w.set(pointer, w.access("i32.load", w.get(rows), 4 * row))),
      ...panelPointers.slice(1).map((pointer, i) => w.set(pointer, add(w.get(panel), times(panelBytes, i + 1)))),
      w.set(start, fullBlock()),
      w.set(end, add(w.get(panel), times(depth, PANEL_STEP_BYTES))),
      w.doWhile(
        [
          w.set(blockEnd, w.select(w.op("i32.lt_u", fullBlock(), w.get(end)), fullBlock(), w.get(end))),
          w.set(unrolledEnd, add(w.get(blockEnd), w.i32(-(UNROLL - 1) * PANEL_STEP_BYTES))),
          ...sums.flat().map((sum) => w.set(sum, w.v128(new Float32Array(LANES)))),
          unrolled,
          w.while(before(blockEnd), [...step(0), ...advanceAll(1)]),
          w.if(w.op("i32.le_u", w.get(panel), w.get(start)), finish(false), finish(true)),
        ],
        before(end)(),
      ),
    ];
  });
}

/**
 * The name of `multiply(rows, rowCount, panels, columns, depth, panelBytes, result, resultBytes)`, which is added to the
 * module on first use. It multiplies up to `TILE.rows` rows by as many panels as hold `columns`.
 */
export function multiplyFunction(w: WasmModule): string {
  const name = "multiply";
  if (w.has(name)) return name;
  const tileName = (rows: number, panels: number): string => `tile_${rows}x${panels * TILE.columns}`;
  for (const [rows, panels] of [
    [TILE.rows, 1],
    [1, PANELS_FOR_ONE_ROW],
    [1, 1],
  ])
    defineTile(w, tileName(rows, panels), rows, panels);

  w.define(name, 8, ([rows, rowCount, panels, columns, depth, panelBytes, result, resultBytes], local) => {
    const [column, panel] = [local("i32"), local("i32")];
    const increase = (target: Local, by: Code): Code => w.set(target, w.op("i32.add", w.get(target), by));
    const sweep = (height: number, count: number): Code => {
      const more = (): Code =>
        w.op("i32.lt_s", w.op("i32.add", w.get(column), w.i32((count - 1) * TILE.columns)), w.get(columns));
      const target = w.op("i32.add", w.get(result), w.op("i32.shl", w.get(column), w.i32(2)));
      return w.while(more, [
        w.call(tileName(height, count), [...[rows, panel, depth, panelBytes].map(w.get), target, w.get(resultBytes)]),
        increase(column, w.i32(count * TILE.columns)),
        increase(panel, w.op("i32.mul", w.get(panelBytes), w.i32(count))),
      ]);
    };
    const restart = (): Code[] => [w.set(column, w.i32(0)), w.set(panel, w.get(panels))];
    const rowByRow = w.doWhile(
      [
        ...restart(),
        sweep(1, PANELS_FOR_ONE_ROW),
        sweep(1, 1),
        increase(rows, w.i32(4)),
        increase(result, w.get(resultBytes)),
        increase(rowCount, w.i32(-1)),
      ],
      w.get(rowCount),
    );
    return [w.if(w.op("i32.eq", w.get(rowCount), w.i32(TILE.rows)), [...restart(), sweep(TILE.rows, 1)], [rowByRow])];
  });
  return name;
}
