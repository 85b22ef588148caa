import { addDims, type Dim } from "../../ir/dim.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import type { Buffer, Expr } from "../../loops/expr.ts";
import { addIndex, atomIndex, scaleIndex, ZERO } from "../../loops/index-math.ts";
import { tripCount, tripIndex } from "../../loops/loops.ts";
import { emitStore } from "../accesses.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitEpilogue } from "../epilogue.ts";
import { LANES } from "../instructions.ts";
import { emitBlocks, emitCount, emitLoop, emitLoops, type LoopRange } from "../loops.ts";
import { emitParallel, splitAnywhere } from "../threads.ts";
import { WorkSpace } from "../work-space.ts";
import type { DepthwiseSchedule } from "./schedule.ts";
import { slideFunction } from "./tiles.ts";

/** The input pixels that the windows of one block cover along a line, rounded up to whole vectors of pointers. */
const tableWidth = ({ blockPixels, stride, taps }: DepthwiseSchedule): number =>
  Math.ceil(((blockPixels - 1) * stride + taps.extent) / LANES) * LANES;

/**
 * Fills `table` with a pointer to each input pixel that `count` output pixels from `first` read. Padding points at
 * `zeros`.
 */
function pointAtInputs(
  e: WasmEmitter,
  schedule: DepthwiseSchedule,
  table: Buffer,
  zeros: Expr,
  first: Expr,
  count: Expr,
): void {
  const { k } = e;
  const { pixels, lines, taps, stride, input } = schedule;
  const [guard] = input.operands;
  const width = tableWidth(schedule);
  const reach = k.add(k.mul(count, stride), taps.extent - stride + LANES - 1);
  const index = addIndex(scaleIndex(tripIndex(lines), width), atomIndex(taps.variable));
  const storePointers = (): void => {
    const address = e.address(input.buffer, input.index, "all");
    emitStore(e, { buffer: table, index, value: guard ? k.select(guard, address, zeros) : address });
  };
  // The pixel counter stays at `first`, and the tap counter runs on past its extent through the windows of the other
  // pixels.
  const subrange = { start: k.constant("i32", 0), end: reach };
  e.withCounter(pixels.variable, first, 0, () =>
    emitLoops(e, lines, () => emitLoop(e, { ...taps, extent: width }, [LANES], storePointers, subrange)),
  );
}

/** Emits `kernel` as the loop nest that `index.ts` shows. Returns the bytes of work space that it needs. */
export function emitDepthwise(e: WasmEmitter, kernel: ProductKernel, schedule: DepthwiseSchedule, work: Expr): Dim {
  const { w, k } = e;
  const { rows, pixels, channels, lines, taps, stride, input, weights, blockPixels } = schedule;
  const lineCount = tripCount(lines) as number;
  const pixelBytes = 4 * channels.extent;
  const lineBytes = 4 * tableWidth(schedule);
  const space = new WorkSpace(e, work);
  const zeros = space.reserve(pixelBytes);
  const sums = space.reserve(blockPixels * pixelBytes);
  // The table comes last, so it needs no padding.
  const pointers = space.reserve(0);
  const table = e.bufferAt("int32", pointers);
  const isPadded = input.operands.length > 0;
  if (isPadded) e.push(w.zeroFill(e.scalar(zeros), w.i32(pixelBytes)));

  const finishPixel = (pixel: Expr): void => {
    const sum = k.load(e.bufferAt("float32", k.add(sums, k.mul(pixel, pixelBytes))), atomIndex(channels.variable));
    emitEpilogue(e, kernel, sum, channels);
  };
  const sumBlock = (block: LoopRange | undefined): void => {
    const first = block?.start ?? k.constant("i32", 0);
    const count = block ? k.sub(block.end, block.start) : e.size(pixels.extent);
    pointAtInputs(e, schedule, table, zeros, first, count);
    const inputOperands = [pointers, e.size(lineBytes), e.size(lineCount), count, e.size(pixelBytes)];
    const firstWeight = e.address(weights.buffer, ZERO, "first");
    e.call((module) => slideFunction(module, taps.extent, stride), [...inputOperands, firstWeight, sums]);
    emitCount(e, count, (pixel) => e.withCounter(pixels.variable, k.add(first, pixel), 0, () => finishPixel(pixel)));
  };
  const sumRow = (): void => emitBlocks(e, pixels.extent, blockPixels, sumBlock);
  emitParallel(e, splitAnywhere(rows), (subranges) => emitLoops(e, rows, sumRow, subranges));
  return addDims(space.bytes, lineBytes * lineCount);
}
