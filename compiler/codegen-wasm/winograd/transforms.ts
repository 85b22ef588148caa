import { range } from "../../ir/types.ts";
import type { Code, Local, ValueType, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import type { Transform, TransformOps, WinogradForm } from "./forms.ts";

// The transforms of one tile, with channels in lanes. All kernels share them, as they do the tiles of a product.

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
  const arithmetic: TransformOps<Local> = {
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

/**
 * Defines `input(pointers, bytes, spare, target, targetBytes)` on first use, and returns its name. It reads `bytes` of
 * channels at each of the `pointers`.
 */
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

/**
 * Defines `output(products, productBytes, bytes, spare, target)` on first use, and returns its name. It writes the
 * pixels of a tile end to end.
 */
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
