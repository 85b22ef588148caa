import { range } from "../../ir/types.ts";
import type { BlockTable } from "../../kernels/kernel.ts";
import type { Buffer, Expr } from "../../loops/expr.ts";
import { addIndex, computedIndex, scaleIndex, unflatten, ZERO } from "../../loops/index-math.ts";
import { ENCODINGS } from "../../ops/primitives/encodings.ts";
import type { Code } from "../binaryen/builder.ts";
import type { WasmEmitter } from "../emitter.ts";
import type { PanelReader, Prepacking } from "../family.ts";
import { emitCount } from "../loops.ts";
import { matrixPosition } from "../matrix-position.ts";
import { sourcesOf } from "../packed-weights.ts";
import { headerBytes, STEP_BYTES, TILE, wordsInGroup } from "./format.ts";
import { blockBytes, panelBytes, type QuantizedSchedule } from "./schedule.ts";

// Packs weights as `format.ts` describes, on the host or in the module. The last group of a column may run past its
// codes. What it holds there does not matter, since it meets activations of zero.

/** The sizes that packing needs, in plain numbers, so that the host's writer keeps no part of the kernel alive. */
function geometryOf(schedule: QuantizedSchedule) {
  const { weights, format, blocks, groupsInBlock, bias } = schedule;
  return {
    columns: weights.columns,
    blocks,
    bias,
    /** Flips the sign bit of each of four codes, which adds the bias. */
    flip: bias * 0x01010101,
    words: groupsInBlock * wordsInGroup(format),
    bits: format.bits,
    depth: weights.depth,
    blockSize: weights.blockSize,
    termStride: weights.termStride,
    columnStride: weights.columnStride,
    zero: format.zero,
    header: headerBytes(format),
    blockBytes: blockBytes(schedule),
    panelBytes: panelBytes(schedule),
  };
}

type TableReader = (sources: readonly Uint8Array[]) => (column: number, block: number) => number;

function tableReader(table: BlockTable, buffers: readonly Buffer[]): TableReader {
  if (typeof table === "number") return () => () => table;
  const { columnStride, blockStride } = table;
  const { dtype } = table.buffer;
  const { fields, evaluate } = ENCODINGS[table.encoding ?? "integer"];
  const isPlain = (table.encoding ?? "integer") === "integer";
  const source = buffers.indexOf(table.buffer);
  const Elements = { uint8: Uint8Array, int8: Int8Array, int16: Int16Array }[dtype as string] ?? Float32Array;
  return (sources) => {
    const { buffer, byteOffset, length } = sources[source];
    const elements = new Elements(buffer as ArrayBuffer, byteOffset, length / Elements.BYTES_PER_ELEMENT);
    if (isPlain) return (column, block) => elements[column * columnStride + block * blockStride];
    return (column, block) => {
      const position = column * columnStride + block * blockStride;
      return evaluate(elements[Math.floor(position / fields)], position % fields);
    };
  };
}

const viewOf = ({ buffer, byteOffset, length }: Uint8Array): DataView => new DataView(buffer, byteOffset, length);

type PanelGeometry = ReturnType<typeof geometryOf>;

/** Returns what reads the word of a column's `codes` that begins at a term. */
function wordReader({ bits, termStride, columnStride }: PanelGeometry, codes: Uint8Array) {
  const view = viewOf(codes);
  const inByte = 8 / bits;
  return (column: number, term: number): number => {
    let position = column * columnStride + term * termStride;
    if (termStride === 1 && position / inByte + 4 <= codes.length) return view.getInt32(position / inByte, true);
    let word = 0;
    for (let shift = 0; shift < 32; shift += bits, position += termStride) {
      const byte = codes[Math.floor(position / inByte)] ?? 0;
      word |= ((byte >> ((position & (inByte - 1)) * bits)) & ((1 << bits) - 1)) << shift;
    }
    return word;
  };
}

/** Copies `count` words that are adjacent to the same lane of successive steps. */
function spreadWords(from: DataView, source: number, to: DataView, target: number, count: number, flip: number): void {
  for (let i = 0; i < count; i++)
    to.setInt32(target + i * STEP_BYTES, from.getInt32(source + 4 * i, true) ^ flip, true);
}

function panelWriter(
  geometry: PanelGeometry,
  codesSource: number,
  scales: TableReader,
  zeros: TableReader,
): Prepacking["write"] {
  const { columns, blocks, bias, flip, words, bits, blockSize, zero, header, termStride, columnStride } = geometry;
  return (sources, target) => {
    const from = viewOf(sources[codesSource]);
    const wordAt = wordReader(geometry, sources[codesSource]);
    const to = viewOf(target);
    const scaleAt = scales(sources);
    const zeroAt = zeros(sources);
    // The spare columns of the last panel.
    target.fill(0, target.length - geometry.panelBytes);
    for (let column = 0; column < columns; column++) {
      const lane = column % TILE.columns;
      for (let block = 0; block < blocks; block++) {
        const start = Math.floor(column / TILE.columns) * geometry.panelBytes + block * geometry.blockBytes;
        to.setFloat32(start + 4 * lane, scaleAt(column, block), true);
        if (zero === "floats") to.setFloat32(start + STEP_BYTES + 4 * lane, zeroAt(column, block), true);
        if (zero === "bytes") target[start + STEP_BYTES + lane] = zeroAt(column, block) + bias;
        const source = ((column * columnStride + block * blockSize) * bits) / 8;
        if (termStride === 1 && source + 4 * words <= from.byteLength) {
          spreadWords(from, source, to, start + header + 4 * lane, words, flip);
          continue;
        }
        for (let i = 0; i < words; i++) {
          const word = wordAt(column, block * blockSize + (32 / bits) * i);
          to.setInt32(start + header + i * STEP_BYTES + 4 * lane, word ^ flip, true);
        }
      }
    }
  };
}

function tableEntry({ k }: WasmEmitter, table: BlockTable, column: Expr, block: Expr): Expr {
  if (typeof table === "number") return k.constant("f32", table);
  const { fields, lower } = ENCODINGS[table.encoding ?? "integer"];
  const position = k.add(k.mul(column, table.columnStride), k.mul(block, table.blockStride));
  const stored = k.load(table.buffer, computedIndex(k.shr(position, Math.log2(fields))));
  return lower(k, stored, k.and(position, fields - 1));
}

/** The same as `wordReader`, in the module. */
function emitWord(e: WasmEmitter, geometry: PanelGeometry, codes: Buffer, column: Expr, term: Expr): Code {
  const { w, k } = e;
  const { bits, depth, termStride, columnStride } = geometry;
  const inByte = 8 / bits;
  const positionOf = (own: Expr): Expr => k.add(k.mul(column, columnStride), k.mul(own, termStride));
  const addressOf = (position: Expr): Code =>
    e.scalar(k.add(e.address(codes, ZERO, "first"), k.shr(position, Math.log2(inByte))));
  if (termStride === 1) return w.access("i32.load", addressOf(positionOf(term)), 0);
  const fields = range(0, 32 / bits).map((i) => {
    const position = positionOf(k.min(k.add(term, i), depth - 1));
    const shift = e.scalar(k.mul(k.and(position, inByte - 1), bits));
    const shifted = w.op("i32.shr_u", w.access("i32.load8_u", addressOf(position), 0), shift);
    return w.op("i32.shl", w.op("i32.and", shifted, w.i32(2 ** bits - 1)), w.i32(i * bits));
  });
  return fields.reduce((a, b) => w.op("i32.or", a, b));
}

function emitPacking(e: WasmEmitter, schedule: QuantizedSchedule, packed: Expr, bytes: number): void {
  const { w, k } = e;
  const { codes, scale, zero } = schedule.weights;
  const geometry = geometryOf(schedule);
  const repeat = (count: number, body: (counter: Expr) => void): void => emitCount(e, k.constant("i32", count), body);
  e.push(w.zeroFill(e.scalar(packed), w.i32(bytes)));
  repeat(geometry.columns, (column) => {
    const lane = k.and(column, TILE.columns - 1);
    const panel = k.add(packed, k.mul(k.shr(column, Math.log2(TILE.columns)), geometry.panelBytes));
    repeat(geometry.blocks, (block) => {
      const start = k.add(panel, k.mul(block, geometry.blockBytes));
      const own = k.add(start, k.shl(lane, 2));
      e.push(w.access("f32.store", e.scalar(own), 0, e.scalar(tableEntry(e, scale, column, block))));
      if (geometry.zero === "floats")
        e.push(w.access("f32.store", e.scalar(own), STEP_BYTES, e.scalar(tableEntry(e, zero, column, block))));
      if (geometry.zero === "bytes") {
        const point = k.add(tableEntry(e, zero, column, block), geometry.bias);
        e.push(w.access("i32.store8", e.scalar(k.add(start, lane)), STEP_BYTES, e.scalar(point)));
      }
      repeat(geometry.words, (i) => {
        const term = k.add(k.mul(block, geometry.blockSize), k.mul(i, 32 / geometry.bits));
        const word = w.op("i32.xor", emitWord(e, geometry, codes, column, term), w.i32(geometry.flip));
        e.push(w.access("i32.store", e.scalar(k.add(own, k.mul(i, STEP_BYTES))), geometry.header, word));
      });
    });
  });
}

/** How a gather reads the bytes of the codes, if each column is whole blocks of them. */
function readerOf(schedule: QuantizedSchedule): PanelReader | undefined {
  const { codes } = schedule.weights;
  const geometry = geometryOf(schedule);
  const { bits, columns, blocks, blockSize, termStride, columnStride, bias } = geometry;
  const inByte = 8 / bits;
  const sourceBlockBytes = blockSize / inByte;
  // Where codes lie row by row, each must have a byte of its own, and rows past the depth are not packed.
  if (termStride !== 1 && (inByte > 1 || geometry.depth !== blocks * blockSize)) return undefined;
  const layout = { depth: blocks * sourceBlockBytes, columns, termStride, columnStride: columnStride / inByte };
  const locate = sourceBlockBytes <= 4 * geometry.words && matrixPosition(layout, codes.size as number);
  if (!locate) return undefined;
  const read: PanelReader["read"] = (e, packed, index) => {
    const { k } = e;
    const [column, byteInColumn] = locate(index);
    const [panel, lane] = unflatten(column, [Math.ceil(columns / TILE.columns), TILE.columns]);
    const [block, byteInBlock] = unflatten(byteInColumn, [blocks, sourceBlockBytes]);
    const [word, byte] = unflatten(byteInBlock, [geometry.words, 4]);
    const position = [
      scaleIndex(panel, geometry.panelBytes),
      scaleIndex(block, geometry.blockBytes, geometry.header),
      scaleIndex(word, STEP_BYTES),
      scaleIndex(lane, 4),
      byte,
    ].reduce(addIndex);
    const code = k.load(e.bufferAt("uint8", packed), position);
    return bias === 0 ? code : k.sub(k.bitcast(code, "i32"), bias);
  };
  return { source: codes, read };
}

export function prepackingOf(schedule: QuantizedSchedule): Prepacking {
  const { weights, columnFactor, format, batch, columns, depth } = schedule;
  const buffers = sourcesOf(columnFactor);
  const bytes = Math.ceil(weights.columns / TILE.columns) * panelBytes(schedule);
  const scales = tableReader(weights.scale, buffers);
  const zeros = tableReader(weights.zero, buffers);
  return {
    factor: columnFactor,
    name: `q${format.bits}_${format.groupSize}_${format.zero} panels in blocks of ${weights.blockSize}`,
    loops: [...batch, columns, depth],
    bytes,
    write: panelWriter(geometryOf(schedule), buffers.indexOf(weights.codes), scales, zeros),
    reader: readerOf(schedule),
    emit: (e, packed) => emitPacking(e, schedule, packed, bytes),
  };
}
