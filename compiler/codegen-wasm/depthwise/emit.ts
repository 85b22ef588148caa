import { roundUp } from "../../../runtime/wasm/memory.ts";
import type { Dim } from "../../ir/dim.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { addIndex, atomIndex, scaleIndex, ZERO } from "../../loops/index-math.ts";
import { tripCount, tripIndex } from "../../loops/loops.ts";
import { emitStore } from "../accesses.ts";
import type { Emitter } from "../emitter.ts";
import { emitEpilogue } from "../epilogue.ts";
import { LANES } from "../instructions.ts";
import { emitBlocks, emitCount, emitLoop, emitLoops } from "../loops.ts";
import { anywhere, emitShared } from "../sharing.ts";
import type { DepthwiseSchedule } from "./schedule.ts";
import { slideFunction } from "./tiles.ts";

/** Emits `kernel` a block of pixels at a time. Gives the number of bytes that it needs at `work`. */
export function emitDepthwise(e: Emitter, kernel: ProductKernel, schedule: DepthwiseSchedule, work: Expr): Dim {
  const { w, k } = e;
  const { rows, pixels, channels, lines, taps, stride, input, weights, blockPixels } = schedule;
  const lineCount = tripCount(lines) as number;
  const pixelBytes = 4 * channels.extent;
  const span = Math.ceil(((blockPixels - 1) * stride + taps.extent) / LANES) * LANES;
  const sumsStart = roundUp(pixelBytes);
  const tableStart = roundUp(pixelBytes) + roundUp(blockPixels * pixelBytes);
  const [zeros, sums, pointers] = [0, sumsStart, tableStart].map((offset) => k.add(work, offset));
  const table = e.bufferAt("int32", pointers);
  const [guard] = input.operands;
  if (guard) e.push(w.zeroFill(e.scalar(zeros), w.i32(pixelBytes)));

  /** From the window of the `first` pixel, the counter of the taps runs on through those of `count` pixels. */
  const pointAtInputs = (first: Expr, count: Expr): void => {
    const reach = k.add(k.mul(count, stride), taps.extent - stride + LANES - 1);
    const index = addIndex(scaleIndex(tripIndex(lines), span), atomIndex(taps.variable));
    const point = (): void => {
      const address = e.address(input.buffer, input.index, "all");
      emitStore(e, { buffer: table, index, value: guard ? k.select(guard, address, zeros) : address });
    };
    const subrange = { start: k.constant("i32", 0), end: reach };
    e.counting(pixels.variable, first, 0, () =>
      emitLoops(e, lines, () => emitLoop(e, { ...taps, extent: span }, [LANES], point, subrange)),
    );
  };

  const finish = (pixel: Expr): void => {
    const sum = k.load(e.bufferAt("float32", k.add(sums, k.mul(pixel, pixelBytes))), atomIndex(channels.variable));
    emitEpilogue(e, kernel, sum, channels);
  };

  const row = (): void =>
    emitBlocks(e, pixels.extent, blockPixels, (block) => {
      const first = block?.start ?? k.constant("i32", 0);
      const count = block ? k.sub(block.end, block.start) : e.size(pixels.extent);
      pointAtInputs(first, count);
      const sizes = [4 * span, lineCount].map((size) => e.size(size));
      const operands = [pointers, ...sizes, count, e.size(pixelBytes), e.address(weights.buffer, ZERO, "first"), sums];
      e.call((module) => slideFunction(module, taps.extent, stride), operands);
      emitCount(e, count, (pixel) => e.counting(pixels.variable, k.add(first, pixel), 0, () => finish(pixel)));
    });
  emitShared(e, anywhere(rows), (subranges) => emitLoops(e, rows, row, subranges));
  return tableStart + 4 * span * lineCount;
}
