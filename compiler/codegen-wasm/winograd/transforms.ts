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

/** The arithmetic of a transform on f32x4 vectors. Each operation adds a statement that sets a new local. */
class VectorOps implements TransformOps<Local> {
  readonly #w: WasmModule;
  readonly #local: (type: ValueType) => Local;
  readonly #constants = new Map<number, Local>();
  readonly #statements: Code[] = [];

  constructor(w: WasmModule, local: (type: ValueType) => Local) {
    this.#w = w;
    this.#local = local;
  }

  // Transforms destructure these three, so they are bound.
  readonly add = (a: Local, b: Local): Local => this.keep(this.#w.op("f32x4.add", this.#w.get(a), this.#w.get(b)));
  readonly sub = (a: Local, b: Local): Local => this.keep(this.#w.op("f32x4.sub", this.#w.get(a), this.#w.get(b)));
  readonly scale = (factor: number, a: Local, b?: Local): Local => {
    const w = this.#w;
    const splat = this.#constant(factor);
    return this.keep(b ? w.multiplyAdd(splat, w.get(a), w.get(b)) : w.op("f32x4.mul", splat, w.get(a)));
  };

  /** Stores `vector` in a new local. */
  keep(vector: Code): Local {
    const local = this.#local("v128");
    this.#statements.push(this.#w.set(local, vector));
    return local;
  }

  /** Returns the statements that have been added since the last call. */
  takeStatements(): Code[] {
    return this.#statements.splice(0);
  }

  /** Returns the statements that set the factors of `scale`. They belong before the loops. */
  setConstants(): Code[] {
    const w = this.#w;
    return [...this.#constants].map(([value, local]) => w.set(local, w.v128(new Float32Array(LANES).fill(value))));
  }

  #constant(value: number): Code {
    if (!this.#constants.has(value)) this.#constants.set(value, this.#local("v128"));
    return this.#w.get(this.#constants.get(value) as Local);
  }
}

/** A tile does not fit the registers, so the columns go through `spare`, a line at a time, and then the rows. */
function transformTile(w: WasmModule, local: (type: ValueType) => Local, tile: TileTransform): Code[] {
  const { side, transform, bytes, spare, target, targetBytes } = tile;
  const [line, offset, between] = range(0, 3).map(() => local("i32"));
  const pointers = range(0, side).map(() => local("i32"));
  const add = (a: Local, b: Code): Code => w.op("i32.add", w.get(a), b);
  const times = (a: Local, factor: number): Code => w.op("i32.mul", w.get(a), w.i32(factor));
  const at = (i: number): Code => add(pointers[i], w.get(offset));

  const ops = new VectorOps(w, local);
  const transformed = (load: (i: number) => Code): Local[] =>
    transform(
      ops,
      range(0, side).map((i) => ops.keep(load(i))),
    );

  /** Runs `start` for each line, and then `body` for each of its vectors of channels. */
  const pass = (lines: number, spareStep: number, start: Code[], body: Code[]): Code[] => {
    const step = [
      w.set(between, add(between, w.i32(side * side * VECTOR_BYTES))),
      w.set(offset, add(offset, w.i32(VECTOR_BYTES))),
    ];
    const channels = w.doWhile([...body, ...step], w.op("i32.lt_u", w.get(offset), w.get(bytes)));
    const restart = [w.set(offset, w.i32(0)), w.set(between, add(spare, times(line, spareStep)))];
    const next = w.set(line, add(line, w.i32(1)));
    return [
      w.set(line, w.i32(0)),
      w.doWhile([...start, ...restart, channels, next], w.op("i32.lt_u", w.get(line), w.i32(lines))),
    ];
  };

  const column = transformed((i) => w.access("v128.load", at(i), 0));
  const toSpare = column.map((value, i) =>
    w.access("v128.store", w.get(between), i * side * VECTOR_BYTES, w.get(value)),
  );
  const sources = pointers.map((pointer, i) => w.set(pointer, tile.source(add(line, w.i32(i * side)))));
  const columns = pass(side, VECTOR_BYTES, sources, [...ops.takeStatements(), ...toSpare]);

  const row = transformed((i) => w.access("v128.load", w.get(between), i * VECTOR_BYTES));
  const toTarget = row.map((value, i) => w.access("v128.store", at(i), 0, w.get(value)));
  const targets = row.flatMap((_, i) => [
    w.set(pointers[i], w.get(target)),
    w.set(target, add(target, w.get(targetBytes))),
  ]);
  const rows = pass(column.length, side * VECTOR_BYTES, targets, [...ops.takeStatements(), ...toTarget]);

  return [...ops.setConstants(), ...columns, ...rows];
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
