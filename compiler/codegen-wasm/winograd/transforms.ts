import { range } from "../../ir/types.ts";
import type { Code, Local, ValueType, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import type { Arithmetic, Transform, WinogradForm } from "./forms.ts";

// The transforms of one tile, with channels in lanes. All kernels share them, as they do the tiles of a product.

const INFINITY_BITS = 0x7f800000;

/** Reads the `side` × `side` pixels of a tile, transforms them, and writes the results `targetBytes` apart. */
interface TileTransform {
  readonly side: number;
  readonly transform: Transform;
  /** The address of the pixel at a row-major position. */
  source(position: Code): Code;
  readonly bytes: Local;
  /** Room for a whole tile. */
  readonly spare: Local;
  readonly target: Local;
  readonly targetBytes: Local;
}

/** A tile does not fit the registers, so the columns go through `spare`, a line at a time, and then the rows. */
function transformTile(w: WasmModule, local: (type: ValueType) => Local, tile: TileTransform): Code[] {
  const { side, transform, bytes, spare, target, targetBytes } = tile;
  const [line, offset, between] = range(0, 3).map(() => local("i32"));
  const pointers = range(0, side).map(() => local("i32"));
  const add = (a: Local, b: Code): Code => w.op("i32.add", w.get(a), b);
  const times = (a: Local, factor: number): Code => w.op("i32.mul", w.get(a), w.i32(factor));
  const at = (i: number): Code => add(pointers[i], w.get(offset));

  const constants = new Map<number, Local>();
  const constant = (value: number): Code => {
    if (!constants.has(value)) constants.set(value, local("v128"));
    return w.get(constants.get(value) as Local);
  };
  const body: Code[] = [];
  const keep = (code: Code): Local => {
    const kept = local("v128");
    body.push(w.set(kept, code));
    return kept;
  };
  const arithmetic: Arithmetic<Local> = {
    add: (a, b) => keep(w.op("f32x4.add", w.get(a), w.get(b))),
    sub: (a, b) => keep(w.op("f32x4.sub", w.get(a), w.get(b))),
    scale: (factor, a, b) =>
      keep(b ? w.multiplyAdd(constant(factor), w.get(a), w.get(b)) : w.op("f32x4.mul", constant(factor), w.get(a))),
  };
  const transformed = (load: (i: number) => Code): Local[] => transform(arithmetic, range(0, side).map(load).map(keep));

  /** Runs what `body` has gathered for each vector of channels of each line. */
  const pass = (lines: number, spareStep: number, start: Code[]): Code[] => {
    const step = [
      w.set(between, add(between, w.i32(side * side * VECTOR_BYTES))),
      w.set(offset, add(offset, w.i32(VECTOR_BYTES))),
    ];
    const channels = w.doWhile([...body.splice(0), ...step], w.op("i32.lt_u", w.get(offset), w.get(bytes)));
    const restart = [w.set(offset, w.i32(0)), w.set(between, add(spare, times(line, spareStep)))];
    const next = w.set(line, add(line, w.i32(1)));
    return [
      w.set(line, w.i32(0)),
      w.doWhile([...start, ...restart, channels, next], w.op("i32.lt_u", w.get(line), w.i32(lines))),
    ];
  };

  const column = transformed((i) => w.access("v128.load", at(i), 0));
  body.push(...column.map((value, i) => w.access("v128.store", w.get(between), i * side * VECTOR_BYTES, w.get(value))));
  const sources = pointers.map((pointer, i) => w.set(pointer, tile.source(add(line, w.i32(i * side)))));
  const columns = pass(side, VECTOR_BYTES, sources);

  const row = transformed((i) => w.access("v128.load", w.get(between), i * VECTOR_BYTES));
  body.push(...row.map((value, i) => w.access("v128.store", at(i), 0, w.get(value))));
  const targets = row.flatMap((_, i) => [
    w.set(pointers[i], w.get(target)),
    w.set(target, add(target, w.get(targetBytes))),
  ]);
  const rows = pass(column.length, side * VECTOR_BYTES, targets);

  const splats = [...constants].map(([value, kept]) => w.set(kept, w.v128(new Float32Array(LANES).fill(value))));
  return [...splats, ...columns, ...rows];
}

/** The name of `input(pointers, bytes, spare, target, targetBytes)`, which reads `bytes` of channels at each of the `pointers`. */
export function inputFunction(w: WasmModule, { side, input }: WinogradForm): string {
  const name = `winograd_input_${side}`;
  if (w.has(name)) return name;
  w.define(name, 5, ([pointers, bytes, spare, target, targetBytes], local) => {
    const source = (position: Code): Code =>
      w.access("i32.load", w.op("i32.add", w.get(pointers), w.op("i32.shl", position, w.i32(2))), 0);
    return transformTile(w, local, { side: side + 2, transform: input, source, bytes, spare, target, targetBytes });
  });
  return name;
}

/** The name of `output(products, productBytes, bytes, spare, target)`, which writes the pixels of a tile end to end. */
export function outputFunction(w: WasmModule, { side, output }: WinogradForm): string {
  const name = `winograd_output_${side}`;
  if (w.has(name)) return name;
  w.define(name, 5, ([products, productBytes, bytes, spare, target], local) => {
    const source = (position: Code): Code =>
      w.op("i32.add", w.get(products), w.op("i32.mul", position, w.get(productBytes)));
    return transformTile(w, local, {
      side: side + 2,
      transform: output,
      source,
      bytes,
      spare,
      target,
      targetBytes: bytes,
    });
  });
  return name;
}

/**
 * The name of `check(pixels, bytes, doubts)`, which sets a word at `doubts` for each pixel of a tile that cannot be trusted:
 * all of them if any is not finite, and those that the rounding errors of far larger neighbours would swamp.
 */
export function checkFunction(w: WasmModule, { side, contrast }: WinogradForm): string {
  const name = `winograd_check_${side}`;
  if (w.has(name)) return name;
  w.define(name, 3, ([pixels, bytes, doubts], local) => {
    // Magnitudes are compared by their bits, which puts NaN above infinity.
    const larger = (a: Local, b: Code): Code => w.set(a, w.op("i32x4.max_s", w.get(a), b));
    const splat = (bits: number): Code => w.v128(new Int32Array(LANES).fill(bits));
    const [largest, ...lanes] = range(0, LANES + 1).map(() => local("v128"));
    const [offset, ...pointers] = range(0, LANES + 1).map(() => local("i32"));
    const shuffle = (a: Local, b: Local, picks: number[]): Code =>
      w.op(
        "i8x16.shuffle",
        w.get(a),
        w.get(b),
        picks.flatMap((lane) => range(4 * lane, 4 * lane + 4)),
      );
    /** Leaves in `a` the larger of each pair of its lanes, and then of those of `b`. */
    const fold = (a: Local, b: Local): Code =>
      w.set(a, w.op("i32x4.max_s", shuffle(a, b, [0, 2, 4, 6]), shuffle(a, b, [1, 3, 5, 7])));
    const magnitude = (pointer: Local): Code =>
      w.op("f32x4.abs", w.access("v128.load", w.op("i32.add", w.get(pointer), w.get(offset)), 0));

    const groups = range(0, (side * side) / LANES).map((group) => group * VECTOR_BYTES);
    const measure = (group: number): Code[] => [
      ...pointers.flatMap((pointer) => [
        w.set(pointer, w.get(pixels)),
        w.set(pixels, w.op("i32.add", w.get(pixels), w.get(bytes))),
      ]),
      ...lanes.map((lane) => w.set(lane, splat(0))),
      w.set(offset, w.i32(0)),
      w.doWhile(
        [
          ...lanes.map((lane, i) => larger(lane, magnitude(pointers[i]))),
          w.set(offset, w.op("i32.add", w.get(offset), w.i32(VECTOR_BYTES))),
        ],
        w.op("i32.lt_u", w.get(offset), w.get(bytes)),
      ),
      fold(lanes[0], lanes[1]),
      fold(lanes[2], lanes[3]),
      fold(lanes[0], lanes[2]),
      w.access("v128.store", w.get(doubts), group, w.get(lanes[0])),
      larger(largest, w.get(lanes[0])),
    ];
    const judge = (group: number): Code => {
      const broken = w.op("i32x4.ge_s", w.get(largest), splat(INFINITY_BITS));
      if (contrast === undefined) return w.access("v128.store", w.get(doubts), group, broken);
      const least = w.op("f32x4.mul", w.get(largest), w.v128(new Float32Array(LANES).fill(2 ** -contrast)));
      const faint = w.op("f32x4.lt", w.access("v128.load", w.get(doubts), group), least);
      return w.access("v128.store", w.get(doubts), group, w.op("v128.or", broken, faint));
    };
    return [...groups.flatMap(measure), fold(largest, largest), fold(largest, largest), ...groups.map(judge)];
  });
  return name;
}
