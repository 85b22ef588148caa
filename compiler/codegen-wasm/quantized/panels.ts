import type { BlockTable } from "../../kernels/kernel.ts";
import type { Buffer, Expr } from "../../loops/expr.ts";
import { computedIndex, ZERO } from "../../loops/index-math.ts";
import { ENCODINGS } from "../../ops/primitives/encodings.ts";
import type { Emitter } from "../emitter.ts";
import type { Prepacking } from "../family.ts";
import { emitCount } from "../loops.ts";
import { sourcesOf } from "../packed-weights.ts";
import { formatName, headerBytes, STEP_BYTES, TILE, wordsInGroup } from "./format.ts";
import { blockBytes, panelBytes, type QuantizedSchedule } from "./schedule.ts";

// Packs weights as `format.ts` describes, on the host or in the module. The last group of a column may run past its codes.
// What it holds there does not matter, since it meets activations of zero.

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
    sourceColumnBytes: (weights.columnStride * format.bits) / 8,
    sourceBlockBytes: (weights.blockSize * format.bits) / 8,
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
  const source = buffers.indexOf(table.buffer);
  const Elements = { uint8: Uint8Array, int8: Int8Array, int16: Int16Array }[dtype as string] ?? Float32Array;
  return (sources) => {
    const { buffer, byteOffset, length } = sources[source];
    const elements = new Elements(buffer as ArrayBuffer, byteOffset, length / Elements.BYTES_PER_ELEMENT);
    return (column, block) => {
      const position = column * columnStride + block * blockStride;
      return evaluate(elements[Math.floor(position / fields)], position % fields);
    };
  };
}

const viewOf = ({ buffer, byteOffset, length }: Uint8Array): DataView => new DataView(buffer, byteOffset, length);

/** The word at `at`, which runs past the end of `bytes`. */
const partialWord = (bytes: Uint8Array, at: number): number =>
  bytes.subarray(at).reduce((word, byte, i) => word | (byte << (8 * i)), 0);

function panelWriter(
  geometry: ReturnType<typeof geometryOf>,
  codesSource: number,
  scales: TableReader,
  zeros: TableReader,
): Prepacking["write"] {
  const { columns, blocks, bias, flip, words, sourceColumnBytes, sourceBlockBytes, zero, header } = geometry;
  return (sources, target) => {
    const codes = sources[codesSource];
    const from = viewOf(codes);
    const to = viewOf(target);
    const lastWord = codes.length - 4;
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
        for (let i = 0; i < words; i++) {
          const at = column * sourceColumnBytes + block * sourceBlockBytes + 4 * i;
          const word = at <= lastWord ? from.getInt32(at, true) : partialWord(codes, at);
          to.setInt32(start + header + i * STEP_BYTES + 4 * lane, word ^ flip, true);
        }
      }
    }
  };
}

function tableEntry({ k }: Emitter, table: BlockTable, column: Expr, block: Expr): Expr {
  if (typeof table === "number") return k.constant("f32", table);
  const { fields, lower } = ENCODINGS[table.encoding ?? "integer"];
  const position = k.add(k.mul(column, table.columnStride), k.mul(block, table.blockStride));
  const stored = k.load(table.buffer, computedIndex(k.shr(position, Math.log2(fields))));
  return lower(k, stored, k.and(position, fields - 1));
}

function emitPacking(e: Emitter, schedule: QuantizedSchedule, packed: Expr, bytes: number): void {
  const { w, k } = e;
  const { codes, scale, zero } = schedule.weights;
  const geometry = geometryOf(schedule);
  const repeat = (count: number, body: (counter: Expr) => void): void => emitCount(e, k.constant("i32", count), body);
  e.push(w.zeroFill(e.scalar(packed), w.i32(bytes)));
  repeat(geometry.columns, (column) => {
    const lane = k.and(column, TILE.columns - 1);
    const panel = k.add(packed, k.mul(k.shr(column, Math.log2(TILE.columns)), geometry.panelBytes));
    const source = k.add(e.address(codes, ZERO, "first"), k.mul(column, geometry.sourceColumnBytes));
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
        const at = k.add(k.add(source, k.mul(block, geometry.sourceBlockBytes)), k.shl(i, 2));
        const word = w.op("i32.xor", w.access("i32.load", e.scalar(at), 0), w.i32(geometry.flip));
        e.push(w.access("i32.store", e.scalar(k.add(own, k.mul(i, STEP_BYTES))), geometry.header, word));
      });
    });
  });
}

export function prepackingOf(schedule: QuantizedSchedule): Prepacking {
  const { weights, columnFactor, format, batch, columns, depth } = schedule;
  const buffers = sourcesOf(columnFactor);
  const bytes = Math.ceil(weights.columns / TILE.columns) * panelBytes(schedule);
  const [scales, zeros] = [weights.scale, weights.zero].map((table) => tableReader(table, buffers));
  return {
    factor: columnFactor,
    name: `${formatName(format)} panels`,
    loops: [...batch, columns, depth],
    bytes,
    write: panelWriter(geometryOf(schedule), buffers.indexOf(weights.codes), scales, zeros),
    emit: (e, packed) => emitPacking(e, schedule, packed, bytes),
  };
}
