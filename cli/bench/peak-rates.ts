// Measures the two limits of the roofline model for wasm on this machine: the arithmetic rate of a bare register tile,
// and the memory bandwidth. These loops share no code with the kernels, so a slow kernel cannot lower its own limit.

import { type Code, type Local, WasmModule } from "../../compiler/codegen-wasm/binaryen/builder.ts";
import { VECTOR_BYTES } from "../../compiler/codegen-wasm/instructions.ts";
import { getOrCompute } from "../../compiler/ir/maps.ts";
import { range } from "../../compiler/ir/types.ts";
import { PAGE_BYTES } from "../../runtime/wasm/memory.ts";
import { optimizing } from "./optimizing.ts";

/** What a tile multiplies: floats, pairs of int16, or bytes in fours. */
export type TileArithmetic = "float32" | "int16" | "int8";

export interface PeakRates {
  /** Operations per millisecond, where a multiply-add is two. Without relaxed SIMD, bytes are multiplied as int16. */
  tileRate(arithmetic: TileArithmetic): number;
  /** Bytes per millisecond when `bytes` are read repeatedly, and so come from the smallest cache that holds them. */
  bandwidth(bytes: number): number;
}

interface TileShape {
  readonly rows: number;
  readonly vectors: number;
}

// The first three fit the registers of x64. The others fit arm64, or x64 if the engine merges vectors into 256 bits.
const TILE_SHAPES: readonly TileShape[] = [
  { rows: 4, vectors: 2 },
  { rows: 5, vectors: 2 },
  { rows: 6, vectors: 2 },
  { rows: 4, vectors: 4 },
  { rows: 5, vectors: 4 },
];
const TERMS_IN_VECTOR = { float32: 4, int16: 8, int8: 16 };

// A tile's operands take 24 KB at most, which any L1 cache holds.
const TILE_DEPTH = 256;
const TILE_REPEATS = 200;
const STREAMS = 4;
const STREAMED_BYTES = { min: 2 ** 14, max: 2 ** 28, inSample: 2 ** 24 };
const SAMPLES = 8;

type Locals = (type: "i32" | "v128") => Local;

const advance = (w: WasmModule, local: Local, by: number): Code => w.set(local, w.offset(local, by));

function multiplyAdd(w: WasmModule, arithmetic: TileArithmetic, a: Code, b: Code, sum: Code): Code {
  if (arithmetic === "float32") return w.multiplyAdd(a, b, sum);
  if (arithmetic === "int8") return w.addByteProducts(a, b, sum);
  return w.op("i32x4.add", sum, w.op("i32x4.dot_i16x8_s", a, b));
}

/** Each step of the operands holds the tile's vectors, then a factor for each row. The sums are stored at `result`. */
function bareTile(w: WasmModule, arithmetic: TileArithmetic, shape: TileShape, result: Local, local: Locals): Code[] {
  const step = local("i32");
  const factor = local("v128");
  const vectors = range(0, shape.vectors).map(() => local("v128"));
  const sums = range(0, shape.rows).map(() => vectors.map(() => local("v128")));
  const vectorBytes = shape.vectors * VECTOR_BYTES;
  const stepBytes = vectorBytes + VECTOR_BYTES * Math.ceil((4 * shape.rows) / VECTOR_BYTES);
  const body = [
    ...vectors.map((vector, i) => w.set(vector, w.access("v128.load", w.get(step), i * VECTOR_BYTES))),
    ...sums.flatMap((line, row) => [
      w.set(factor, w.access("v128.load32_splat", w.get(step), vectorBytes + 4 * row)),
      ...line.map((sum, i) => w.set(sum, multiplyAdd(w, arithmetic, w.get(factor), w.get(vectors[i]), w.get(sum)))),
    ]),
    advance(w, step, stepBytes),
  ];
  return [
    w.doWhile(body, w.op("i32.lt_u", w.get(step), w.i32(TILE_DEPTH * stepBytes))),
    ...sums.flat().map((sum, i) => w.access("v128.store", w.get(result), i * VECTOR_BYTES, w.get(sum))),
  ];
}

/** Reads the first `bytes` of the memory as several streams, as a matrix times a vector does. */
function readStreams(w: WasmModule, bytes: Local, local: Locals): Code[] {
  const pointers = range(0, STREAMS).map(() => local("i32"));
  const sums = pointers.map(() => local("v128"));
  const streamBytes = (): Code => w.op("i32.div_u", w.get(bytes), w.i32(STREAMS));
  const add = (sum: Local, pointer: Local, offset: number): Code =>
    w.set(sum, w.op("i32x4.add", w.get(sum), w.access("v128.load", w.get(pointer), offset)));
  const lineOfEach = pointers.flatMap((pointer, i) => [
    ...range(0, 4).map((part) => add(sums[i], pointer, part * VECTOR_BYTES)),
    advance(w, pointer, 4 * VECTOR_BYTES),
  ]);
  return [
    ...pointers.map((pointer, i) => w.set(pointer, w.op("i32.mul", streamBytes(), w.i32(i)))),
    w.doWhile(lineOfEach, w.op("i32.lt_u", w.get(pointers[STREAMS - 1]), w.get(bytes))),
    ...sums.map((sum, i) => w.access("v128.store", w.i32(0), i * VECTOR_BYTES, w.get(sum))),
  ];
}

/** The milliseconds of the fastest call of a function of one argument, over a memory of `bytes`. */
function fastestCall(
  relaxedSimd: boolean,
  { bytes, argument, repeats }: { bytes: number; argument: number; repeats: number },
  body: (w: WasmModule, parameter: Local, local: Locals) => Code[],
): number {
  const w = new WasmModule({ relaxedSimd });
  w.define("run", 1, ([parameter], local) => body(w, parameter, local));
  w.export("run", "run");
  const binary = w.binary();
  w.dispose();
  const memory = new WebAssembly.Memory({ initial: Math.ceil(bytes / PAGE_BYTES) });
  // Untouched pages would all be the same page of zeros.
  new Uint32Array(memory.buffer).fill(0x3f01_0101);
  const run = optimizing(() => {
    const { exports } = new WebAssembly.Instance(new WebAssembly.Module(binary), { env: { memory } });
    const call = exports.run as (argument: number) => void;
    call(argument);
    return call;
  });
  const times = range(0, SAMPLES).map(() => {
    const start = performance.now();
    for (let i = 0; i < repeats; i++) run(argument);
    return (performance.now() - start) / repeats;
  });
  return Math.min(...times);
}

/** Each figure is measured when it is first asked for. */
export function measurePeakRates(relaxedSimd: boolean): PeakRates {
  const rates = new Map<TileArithmetic, number>();
  const bandwidths = new Map<number, number>();

  function rateOf(arithmetic: TileArithmetic, shape: TileShape): number {
    const setting = { bytes: PAGE_BYTES, argument: PAGE_BYTES / 2, repeats: TILE_REPEATS };
    const time = fastestCall(relaxedSimd, setting, (w, result, local) => bareTile(w, arithmetic, shape, result, local));
    return (2 * TILE_DEPTH * shape.rows * shape.vectors * TERMS_IN_VECTOR[arithmetic]) / time;
  }

  function bandwidthOf(bytes: number): number {
    const setting = { bytes, argument: bytes, repeats: Math.ceil(STREAMED_BYTES.inSample / bytes) };
    return bytes / fastestCall(false, setting, readStreams);
  }

  function tileRate(arithmetic: TileArithmetic): number {
    const best = (of: TileArithmetic): number =>
      getOrCompute(rates, of, () => Math.max(...TILE_SHAPES.map((shape) => rateOf(of, shape))));
    if (arithmetic !== "int8") return best(arithmetic);
    return Math.max(best("int16"), relaxedSimd ? best("int8") : 0);
  }

  return {
    tileRate,
    bandwidth(bytes) {
      const size = Math.min(Math.max(2 ** Math.floor(Math.log2(bytes)), STREAMED_BYTES.min), STREAMED_BYTES.max);
      return getOrCompute(bandwidths, size, () => bandwidthOf(size));
    },
  };
}
