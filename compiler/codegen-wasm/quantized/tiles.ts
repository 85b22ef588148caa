import { range } from "../../ir/types.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import { storeVectors } from "../product/tiles.ts";
import { codeMask, packedCodes, packedZeroPoints, stepsInGroup, unpacksCentred, VECTORS } from "./codes.ts";
import {
  groupLayout,
  headerBytes,
  type QuantizedFormat,
  STEP_BYTES,
  SUM_ROW_BYTES,
  TILE,
  termBits,
  UNPACKED_HEADER_BYTES,
  wordsInGroup,
} from "./format.ts";

// The codes of 4 bits in an int16.
const NIBBLES = 4;

/**
 * The sums of one nibble that is not shifted down, so they are 16 or 256 times too large. A group's still fit int32.
 */
interface UnshiftedNibble {
  readonly nibble: number;
  readonly mask: Local;
  readonly sums: readonly Local[];
}

/** A tile's function as it is being emitted. */
interface Tile {
  readonly w: WasmModule;
  readonly format: QuantizedFormat;
  /** One row reads a panel as it is packed, and a whole tile reads it unpacked. */
  readonly unpacked: boolean;
  /** Pointers to the current group of activations and of codes, to the header of their block, and to the result. */
  readonly rows: Local;
  readonly codes: Local;
  readonly header: Local;
  readonly result: Local;
  readonly mask: Local;
  /** The operands of a step: 32 bits of a row in every lane, and a vector for every four columns. */
  readonly factor: Local;
  readonly vectors: readonly Local[];
  /** The sums of the current group, by row and vector. */
  readonly sums: readonly (readonly Local[])[];
  readonly unshifted: readonly UnshiftedNibble[];
}

const loadVectors = ({ w, vectors }: Tile, load: (i: number) => Code): Code[] =>
  vectors.map((vector, i) => w.set(vector, load(i)));

/** For each row, loads the word at `offset` in its group as the `factor`, and runs `use` for each of its sums. */
function withEachRow(tile: Tile, offset: number, use: (sum: Local, i: number, row: number) => Code): Code[] {
  const { w, format, rows, factor, sums } = tile;
  return sums.flatMap((line, row) => [
    w.set(factor, w.access("v128.load32_splat", w.get(rows), row * groupLayout(format).bytes + offset)),
    ...line.map((sum, i) => use(sum, i, row)),
  ]);
}

function loadZeroPoints(tile: Tile): Code[] {
  const { w, format, unpacked, header } = tile;
  return loadVectors(tile, (i) =>
    unpacked
      ? w.access("v128.load", w.get(header), STEP_BYTES + i * VECTOR_BYTES)
      : packedZeroPoints(w, format, header, i),
  );
}

/** Starts each sum with the correction for an integer zero point. Returns no code if none is needed. */
function startSums(tile: Tile): Code[] {
  const { w, format, unpacked, factor, vectors } = tile;
  const { sum: offset } = groupLayout(format);
  if (format.zero === "floats" || (unpacked && unpacksCentred(w, format))) return [];
  if (format.zero !== "bytes") return withEachRow(tile, offset, (sum) => w.set(sum, w.get(factor)));
  const start = (sum: Local, i: number): Code => w.set(sum, w.op("i32x4.mul", w.get(factor), w.get(vectors[i])));
  return [...loadZeroPoints(tile), ...withEachRow(tile, offset, start)];
}

/** Adds the products of a step to the sums, or if they are `empty`, starts them with those. */
function multiplyStep(tile: Tile, step: number, empty: boolean): Code[] {
  const { w, format, unpacked, codes, mask, factor, vectors } = tile;
  const load = (i: number): Code =>
    unpacked
      ? w.access("v128.load", w.get(codes), step * STEP_BYTES + i * VECTOR_BYTES)
      : packedCodes(w, format, codes, mask, step, i);
  const added = (sum: Local, i: number): Code => {
    if (termBits(w, format) === 8)
      return w.addByteProducts(w.get(factor), w.get(vectors[i]), empty ? w.v128(new Int32Array(LANES)) : w.get(sum));
    const products = w.op("i32x4.dot_i16x8_s", w.get(vectors[i]), w.get(factor));
    return empty ? products : w.op("i32x4.add", w.get(sum), products);
  };
  return [...loadVectors(tile, load), ...withEachRow(tile, 4 * step, (sum, i) => w.set(sum, added(sum, i)))];
}

/**
 * `multiplyStep` for one row and one of the two middle nibbles of an int16, which is masked without a shift. That
 * saves two shifts in four steps.
 */
function multiplyUnshifted(tile: Tile, step: number, { mask, sums }: UnshiftedNibble): Code[] {
  const { w, codes, factor } = tile;
  const word = Math.floor(step / NIBBLES);
  return withEachRow(tile, 4 * step, (_, i) => {
    const words = w.access("v128.load", w.get(codes), word * STEP_BYTES + i * VECTOR_BYTES);
    const products = w.op("i32x4.dot_i16x8_s", w.op("v128.and", words, w.get(mask)), w.get(factor));
    return w.set(sums[i], word === 0 ? products : w.op("i32x4.add", w.get(sums[i]), products));
  });
}

/** Takes the exact int32 sums of a group. */
function sumGroup(tile: Tile): Code[] {
  const { w, format, codes, unshifted } = tile;
  const start = startSums(tile);
  const multiply = (step: number): Code[] => {
    const own = unshifted.find(({ nibble }) => nibble === step % NIBBLES);
    return own ? multiplyUnshifted(tile, step, own) : multiplyStep(tile, step, step === 0 && start.length === 0);
  };
  const join = ({ nibble, sums }: UnshiftedNibble): Code[] =>
    tile.sums[0].map((sum, i) =>
      w.set(sum, w.op("i32x4.add", w.get(sum), w.op("i32x4.shr_s", w.get(sums[i]), w.i32(4 * nibble)))),
    );
  // V8 moves all the loads of a basic block to its top, and then spills them. Branches that are never taken keep them
  // among the arithmetic, as long as the code that they lead to needs the sums.
  const steps = w.escapable((exitIf) =>
    range(0, stepsInGroup(w, format)).flatMap((step) => [
      ...(step > 0 ? [exitIf(w.op("i32.eq", w.get(codes), w.i32(step)))] : []),
      ...multiply(step),
    ]),
  );
  return [...start, steps, ...unshifted.flatMap(join)];
}

/** Scales the sums of a group, and adds them to the result. */
function finishGroup(tile: Tile): Code[] {
  const { w, format, header, result, factor, vectors, sums } = tile;
  const layout = groupLayout(format);
  const lessZeroPoint = (sum: Local, i: number): Code =>
    w.set(sum, w.multiplyAdd(w.get(factor), w.get(vectors[i]), w.get(sum)));
  const addToResult = (sum: Local, i: number, row: number): Code => {
    const earlier = w.access("v128.load", w.get(result), row * SUM_ROW_BYTES + i * VECTOR_BYTES);
    const weighted = w.op("f32x4.mul", w.get(sum), w.get(vectors[i]));
    const total = w.set(sum, w.multiplyAdd(weighted, w.get(factor), earlier));
    const endsRow = i === VECTORS.length - 1;
    return endsRow ? w.block([total, ...storeVectors(w, result, row * SUM_ROW_BYTES, sums[row])]) : total;
  };
  return [
    ...sums.flat().map((sum) => w.set(sum, w.op("f32x4.convert_i32x4_s", w.get(sum)))),
    ...(format.zero === "floats" ? [...loadZeroPoints(tile), ...withEachRow(tile, layout.sum, lessZeroPoint)] : []),
    ...loadVectors(tile, (i) => w.access("v128.load", w.get(header), i * VECTOR_BYTES)),
    ...withEachRow(tile, layout.scale, addToResult),
  ];
}

/**
 * Defines `name(rows, panel, blocks, groupsInBlock, result)`, which multiplies `rowCount` rounded rows by one panel.
 * The sum of a group is exact, and is scaled in the same steps in any tile, so a row's result does not depend on the
 * others.
 */
export function defineTile(w: WasmModule, name: string, format: QuantizedFormat, rowCount: number): void {
  const unpacked = rowCount > 1;
  w.define(name, 5, ([rows, codes, blocks, groupsInBlock, result], local) => {
    const [header, groups] = range(0, 2).map(() => local("i32"));
    const [mask, factor] = range(0, 2).map(() => local("v128"));
    const vectors = VECTORS.map(() => local("v128"));
    const sums = range(0, rowCount).map(() => VECTORS.map(() => local("v128")));
    const middleNibbles = !unpacked && format.bits === 4 && termBits(w, format) === 16 ? [1, 2] : [];
    const unshifted = middleNibbles.map((nibble) => ({
      nibble,
      mask: local("v128"),
      sums: VECTORS.map(() => local("v128")),
    }));
    const tile: Tile = { w, format, unpacked, rows, codes, header, result, mask, factor, vectors, sums, unshifted };
    const group = [
      ...sumGroup(tile),
      ...finishGroup(tile),
      w.increment(rows, TILE.rows * groupLayout(format).bytes),
      w.increment(codes, (unpacked ? stepsInGroup(w, format) : wordsInGroup(format)) * STEP_BYTES),
      w.increment(groups, -1),
    ];
    const block = [
      w.set(header, w.get(codes)),
      w.increment(codes, unpacked ? UNPACKED_HEADER_BYTES : headerBytes(format)),
      w.set(groups, w.get(groupsInBlock)),
      w.doWhile(group, w.get(groups)),
      w.increment(blocks, -1),
    ];
    const clear = (row: number): Code[] =>
      VECTORS.map((i) =>
        w.access("v128.store", w.get(result), row * SUM_ROW_BYTES + i * VECTOR_BYTES, w.v128(new Float32Array(LANES))),
      );
    const masks = [{ nibble: 0, mask }, ...unshifted].map((own) =>
      w.set(own.mask, codeMask(w, format, 4 * own.nibble)),
    );
    return [...masks, ...range(0, rowCount).flatMap(clear), w.doWhile(block, w.get(blocks))];
  });
}
