import type { Dim } from "../../ir/dim.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { addIndex, atomIndex, scaleIndex } from "../../loops/index-math.ts";
import { tripCount, tripIndex } from "../../loops/loops.ts";
import { emitStore } from "../accesses.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitEpilogue } from "../epilogue.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import { emitBlocks, emitCount, emitLoop, emitLoops, type LoopRange, rangeOf } from "../loops.ts";
import { inEachByte } from "../product/byte-rows.ts";
import { emitParallel, splitAnywhere } from "../threads.ts";
import { WorkSpace } from "../work-space.ts";
import type { ByteDepthwiseSchedule } from "./schedule.ts";
import { CHANNELS_AT_ONCE, sumTapsFunction } from "./tiles.ts";

// The bytes are multiplied in place, with their zero point z still in them: Σ (x - z) w = Σ x w - z Σ w. So each sum
// starts from `-z Σ w`, and padding is a pixel of z.

/** Writes the weights at `target`, in the layout that `sumTapsFunction` reads. That memory must already be zero. */
function packWeights(
  e: WasmEmitter,
  schedule: ByteDepthwiseSchedule,
  zero: Expr,
  target: Expr,
  rowBytes: number,
): void {
  const { k } = e;
  const { channels, taps, weights } = schedule;
  const index = atomIndex(channels.variable);
  emitLoops(e, taps, () => {
    const tap = e.position(tripIndex(taps), "first");
    const pairs = e.bufferAt("int32", k.add(target, k.mul(k.add(k.shr(tap, 1), 1), rowBytes)));
    const placed = k.shl(k.and(weights, 0xffff), k.mul(k.and(tap, 1), 16));
    const correction = k.mul(weights, k.sub(0, zero));
    emitLoop(e, channels, [LANES, 1], () => {
      emitStore(e, { buffer: pairs, index, value: placed, combine: "add" });
      emitStore(e, { buffer: e.bufferAt("int32", target), index, value: correction, combine: "add" });
    });
  });
}

/** Fills `table` with the address of the input, or of `padding`, for each tap and each pixel of `block`. */
function pointAtInputs(
  e: WasmEmitter,
  schedule: ByteDepthwiseSchedule,
  block: LoopRange,
  table: Expr,
  padding: Expr,
): void {
  const { k } = e;
  const { pixels, taps, input, blockPixels } = schedule;
  const [guard] = input.codes.operands;
  const buffer = e.bufferAt("int32", k.sub(table, k.shl(block.start, 2)));
  const index = addIndex(scaleIndex(tripIndex(taps), blockPixels), atomIndex(pixels.variable));
  const point = (): void => {
    const address = e.address(input.codes.buffer, input.codes.index, "all");
    emitStore(e, { buffer, index, value: guard ? k.select(guard, address, padding) : address });
  };
  // The last vector may run past the block. Those pointers are never followed.
  const inVectors = { start: block.start, end: k.add(block.end, LANES - 1) };
  emitLoops(e, taps, () => emitLoop(e, { ...pixels, extent: blockPixels }, [LANES], point, inVectors));
}

/** Repeats the int32 `word` over `bytes` at `address`, which must be a whole number of vectors. */
function fillWithWord(e: WasmEmitter, address: Expr, bytes: number, word: Expr): void {
  const { w, k } = e;
  emitCount(e, e.size(bytes / VECTOR_BYTES), (i) =>
    e.push(w.access("v128.store", e.scalar(k.add(address, k.mul(i, VECTOR_BYTES))), 0, e.vector(word).get(0))),
  );
}

/** Emits `kernel` as the loop nest that `index.ts` shows. Returns the bytes of work space that it needs. */
export function emitByteDepthwise(
  e: WasmEmitter,
  kernel: ProductKernel,
  schedule: ByteDepthwiseSchedule,
  work: Expr,
): Dim {
  const { w, k } = e;
  const { rows, pixels, channels, taps, input, blockPixels } = schedule;
  const width = Math.ceil(channels.extent / CHANNELS_AT_ONCE) * CHANNELS_AT_ONCE;
  const rowBytes = 4 * width;
  const tapBytes = 4 * blockPixels;
  const pairs = Math.ceil((tripCount(taps) as number) / 2);
  const space = new WorkSpace(e, work);
  const padding = space.reserve(width);
  const weights = space.reserve((pairs + 1) * rowBytes);
  const table = space.reserve(2 * pairs * tapBytes);
  const sums = space.reserve(blockPixels * rowBytes);

  const zero = k.sub(input.zero, input.bias);
  fillWithWord(e, padding, width, inEachByte(k, k.and(zero, 0xff)));
  // An odd last tap is paired with padding, whose weight is 0.
  fillWithWord(e, k.add(table, (2 * pairs - 1) * tapBytes), tapBytes, padding);
  e.push(w.zeroFill(e.scalar(weights), w.i32((pairs + 1) * rowBytes)));
  packWeights(e, schedule, zero, weights, rowBytes);

  const finishPixel = (pixel: Expr): void => {
    const sum = k.load(e.bufferAt("int32", k.add(sums, k.mul(pixel, rowBytes))), atomIndex(channels.variable));
    emitEpilogue(e, kernel, sum, channels);
  };
  const sumBlock = (block = rangeOf(e, pixels)): void => {
    const count = k.sub(block.end, block.start);
    pointAtInputs(e, schedule, block, table, padding);
    e.call((module) => sumTapsFunction(module, input.bias > 0), [table, tapBytes, pairs, count, width, weights, sums]);
    emitCount(e, count, (pixel) =>
      e.withCounter(pixels.variable, k.add(block.start, pixel), 0, () => finishPixel(pixel)),
    );
  };
  const sumRow = (): void => emitBlocks(e, pixels.extent, blockPixels, sumBlock);
  emitParallel(e, splitAnywhere(rows), (subranges) => emitLoops(e, rows, sumRow, subranges));
  return space.bytes;
}
