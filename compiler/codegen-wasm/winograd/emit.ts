import { ALIGNMENT, roundUp } from "../../../runtime/wasm/memory.ts";
import { addDims, type Dim, productOf } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { ProductKernel } from "../../kernels/kernel.ts";
import { quotientArithmetic } from "../../loops/arithmetic.ts";
import { type Expr, reachable } from "../../loops/expr.ts";
import { atomIndex, type Variable } from "../../loops/index-math.ts";
import { emitStore } from "../accesses.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitEpilogue } from "../epilogue.ts";
import { LANES } from "../instructions.ts";
import { emitBlocks, emitCount, emitLoop, type LoopRange } from "../loops.ts";
import { bodyCost, stepsFor } from "../nest/schedule.ts";
import { multiplyGenerator } from "../product/tile-family.ts";
import { FAMILY_ROWS, RUN_POINTER_BYTES, TILE } from "../product/tiles.ts";
import { emitParallel } from "../threads.ts";
import { WorkSpace } from "../work-space.ts";
import { TAPS } from "./forms.ts";
import { emitGuard, emitMaxMagnitude } from "./guard.ts";
import { paddedFeatures, pointsOf, tileCounts, type WinogradSchedule } from "./schedule.ts";
import { inputFunction, outputFunction } from "./transforms.ts";

/**
 * The work space. `inputs` and `products` have a plane for each point of a tile, with a row for each tile of the block.
 */
function winogradBuffers(e: WasmEmitter, schedule: WinogradSchedule, work: Expr) {
  const { form, channels, blockTiles, inPlace } = schedule;
  const points = pointsOf(form);
  const channelBytes = 4 * LANES * Math.ceil(channels.extent / LANES);
  const featureBytes = 4 * paddedFeatures(schedule);
  // An odd number of cache lines keeps the planes out of each other's cache sets.
  const inputPlane = roundUp(blockTiles * channelBytes) | ALIGNMENT;
  const productPlane = roundUp(blockTiles * featureBytes) | ALIGNMENT;
  const space = new WorkSpace(e, work);
  const addresses = {
    maxMagnitudes: space.reserve(4 * blockTiles),
    pointers: space.reserve(Math.max(4 * points, RUN_POINTER_BYTES)),
    zeros: space.reserve(channelBytes),
    gathered: space.reserve(inPlace ? 0 : points * channelBytes),
    spare: space.reserve(points * Math.max(channelBytes, featureBytes)),
    sums: space.reserve(form.side ** 2 * featureBytes),
    inputs: space.reserve(points * inputPlane),
    products: space.reserve(points * productPlane),
  };
  return { ...addresses, channelBytes, featureBytes, inputPlane, productPlane, bytes: space.bytes };
}

type WinogradBuffers = ReturnType<typeof winogradBuffers>;

/** Runs `body` with each of `variables` at its value. */
function withCounters(e: WasmEmitter, variables: readonly Variable[], values: readonly Expr[], body: () => void): void {
  if (variables.length === 0) body();
  else e.withCounter(variables[0], values[0], 0, () => withCounters(e, variables.slice(1), values.slice(1), body));
}

/** Runs `body` in the batch entry of a tile, and gives it the tile's first pixel. */
function atTile(e: WasmEmitter, schedule: WinogradSchedule, tile: Expr, body: (corner: Expr[]) => void): void {
  const { k } = e;
  const positions = [tile];
  for (const count of tileCounts(schedule, schedule.form).slice(1).reverse()) {
    const before = quotientArithmetic(k, positions[0], count, e.symbol);
    positions.splice(0, 1, before, k.sub(positions[0], k.mul(before, e.size(count))));
  }
  const corner = positions.slice(-2).map((position) => k.mul(position, schedule.form.side));
  withCounters(
    e,
    schedule.batch.map(({ variable }) => variable),
    positions,
    () => body(corner),
  );
}

/**
 * Runs `body` at the pixels of a square from `corner` on, up to `beyond` past the result. It gets their row-major
 * positions.
 */
function eachPixel(
  e: WasmEmitter,
  { axes, form }: WinogradSchedule,
  corner: readonly Expr[],
  beyond: number,
  body: (position: Expr) => void,
): void {
  const { k } = e;
  const side = form.side + beyond;
  const along = (axis: number, inside: (offset: Expr) => void): void => {
    const { pixel } = axes[axis];
    const count = k.min(k.sub(e.size(addDims(pixel.extent, beyond)), corner[axis]), side);
    emitCount(e, count, (offset) => e.withCounter(pixel, k.add(corner[axis], offset), 0, () => inside(offset)));
  };
  along(0, (row) => along(1, (column) => body(k.add(k.mul(row, side), column))));
}

/** Points at the pixels that a tile reads. Padding, and what lies past the last window, is zeros. */
function pointAtInputs(
  e: WasmEmitter,
  schedule: WinogradSchedule,
  space: WinogradBuffers,
  corner: readonly Expr[],
): void {
  const { w, k } = e;
  const { form, axes, channels, input, inPlace } = schedule;
  const pointAt = (position: Expr, value: Expr): void =>
    e.push(w.access("i32.store", e.scalar(k.add(space.pointers, k.shl(position, 2))), 0, e.scalar(value)));
  const pixel = (position: Expr): Expr => {
    if (inPlace) {
      const [guard] = inPlace.operands;
      const address = e.address(inPlace.buffer, inPlace.index, "first");
      return guard ? k.select(guard, address, space.zeros) : address;
    }
    const address = k.add(space.gathered, k.mul(position, space.channelBytes));
    const store = { buffer: e.bufferAt("float32", address), index: atomIndex(channels.variable), value: input };
    const steps = stepsFor(channels, bodyCost(reachable([input]), [store], channels.variable, true));
    emitLoop(e, channels, steps, () => emitStore(e, store));
    return address;
  };
  for (const i of range(0, pointsOf(form) / LANES))
    e.push(w.access("v128.store", e.scalar(space.pointers), 4 * LANES * i, e.vector(space.zeros).get(0)));
  // The taps stay at 0, and the pixels run on through the last window.
  const zero = k.constant("i32", 0);
  withCounters(
    e,
    axes.map(({ tap }) => tap),
    [zero, zero],
    () => eachPixel(e, schedule, corner, TAPS - 1, (position) => pointAt(position, pixel(position))),
  );
}

/** Multiplies the first `count` rows of each plane of inputs by the weights of its point. */
function multiplyPlanes(
  e: WasmEmitter,
  schedule: WinogradSchedule,
  space: WinogradBuffers,
  count: Expr,
  packed: Expr,
): void {
  const { w, k } = e;
  const { form, channels, features, pointBytes, usesTileFamily, blockTiles } = schedule;
  const groupRows = usesTileFamily ? Math.min(FAMILY_ROWS, blockTiles) : TILE.rows;
  const depth = channels.extent;
  emitCount(e, k.constant("i32", pointsOf(form)), (point) => {
    const panels = k.add(packed, k.mul(point, pointBytes));
    emitCount(e, k.binary("div", k.add(count, groupRows - 1), groupRows), (group) => {
      const first = k.mul(group, groupRows);
      const rows = k.add(k.add(space.inputs, k.mul(point, space.inputPlane)), k.mul(first, space.channelBytes));
      const result = k.add(k.add(space.products, k.mul(point, space.productPlane)), k.mul(first, space.featureBytes));
      for (const row of range(0, groupRows))
        e.push(
          w.access("i32.store", e.scalar(space.pointers), 4 * row, e.scalar(k.add(rows, row * space.channelBytes))),
        );
      const rowOperands = [space.pointers, k.min(k.sub(count, first), groupRows), depth];
      const columnOperands = [panels, features.extent, depth, 4 * TILE.columns * depth];
      e.call(multiplyGenerator(groupRows, usesTileFamily), [
        ...rowOperands,
        ...columnOperands,
        result,
        space.featureBytes,
      ]);
    });
  });
}

/** Emits `kernel` a block of tiles at a time. Returns the bytes of work space that it needs. */
export function emitWinograd(
  e: WasmEmitter,
  kernel: ProductKernel,
  schedule: WinogradSchedule,
  work: Expr,
  packed: Expr,
): Dim {
  const { w, k } = e;
  const { form, features, blockTiles } = schedule;
  const space = winogradBuffers(e, schedule, work);
  const { channelBytes, featureBytes, spare } = space;
  const tiles = productOf(tileCounts(schedule, form));
  const maxMagnitudeOf = (row: Expr): Expr => k.add(space.maxMagnitudes, k.shl(row, 2));
  const convolveBlock = (block: LoopRange | undefined): void => {
    const count = block ? k.sub(block.end, block.start) : e.size(tiles);
    const eachTile = (body: (row: Expr, corner: Expr[]) => void): void =>
      emitCount(e, count, (row) =>
        atTile(e, schedule, block ? k.add(block.start, row) : row, (corner) => body(row, corner)),
      );
    eachTile((row, corner) => {
      pointAtInputs(e, schedule, space, corner);
      const target = k.add(space.inputs, k.mul(row, channelBytes));
      emitMaxMagnitude(e, schedule, space.pointers, maxMagnitudeOf(row));
      e.call((module) => inputFunction(module, form), [space.pointers, channelBytes, spare, target, space.inputPlane]);
    });
    multiplyPlanes(e, schedule, space, count, packed);
    eachTile((row, corner) => {
      const products = k.add(space.products, k.mul(row, featureBytes));
      e.call((module) => outputFunction(module, form), [products, space.productPlane, featureBytes, spare, space.sums]);
      eachPixel(e, schedule, corner, 0, (position) => {
        const sums = e.bufferAt("float32", k.add(space.sums, k.mul(position, featureBytes)));
        emitGuard(e, schedule, sums, maxMagnitudeOf(row), packed);
        emitEpilogue(e, kernel, k.load(sums, atomIndex(features.variable)), features);
      });
    });
  };
  e.push(w.zeroFill(e.scalar(space.zeros), w.i32(channelBytes)));
  emitParallel(e, [{ extent: tiles, step: blockTiles }], ([own]) =>
    emitBlocks(e, tiles, blockTiles, convolveBlock, own),
  );
  return space.bytes;
}
