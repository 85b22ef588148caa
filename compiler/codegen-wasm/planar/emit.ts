import { ALIGNMENT, roundUp } from "../../../runtime/wasm/memory.ts";
import type { Dim } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { Kernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { atomIndex, scaleIndex, type Variable } from "../../loops/index-math.ts";
import { asLoop, tripIndex } from "../../loops/loops.ts";
import type { Code } from "../binaryen/builder.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitEpilogue } from "../epilogue.ts";
import { LANES, shuffleWords, VECTOR_BYTES } from "../instructions.ts";
import { emitBlocks, emitCount, emitLoops, type LoopRange } from "../loops.ts";
import { emitParallel, splitAnywhere } from "../threads.ts";
import { copiesVectors, featureCount, haloOf, type PlanarSchedule, planeCount, unitCounter } from "./schedule.ts";
import { reduceFunction, termBytes, tileVectors } from "./tiles.ts";
import type { WindowAxis } from "./windows.ts";

/** The pixels of a block along one axis. */
interface Span {
  readonly first: Expr;
  readonly count: Expr;
}

interface PixelBlock {
  readonly rows: Span;
  readonly columns: Span;
  /** The floats from one row to the next, in a plane of the input and of the results. */
  readonly pitch: Expr;
}

/**
 * The work space: the planes of the input, those of the results of a tile's features, and the list of the window's
 * terms.
 */
function planarBuffers(e: WasmEmitter, schedule: PlanarSchedule, work: Expr) {
  const { rows, columns, blockRows, blockColumns, tile, terms } = schedule;
  const pitch = blockColumns + haloOf(columns);
  // The last tile may pass the end of a plane. An odd number of cache lines keeps planes out of each other's cache
  // sets.
  const bytesOf = (height: number): number =>
    roundUp(4 * height * pitch + tileVectors(tile) * VECTOR_BYTES) | ALIGNMENT;
  const planeBytes = bytesOf(blockRows + haloOf(rows));
  const featureBytes = bytesOf(blockRows);
  const inputBytes = planeCount(schedule) * planeBytes;
  const termsStart = inputBytes + Math.max(tile.features, 1) * featureBytes;
  return {
    input: work,
    results: e.k.add(work, inputBytes),
    terms: e.k.add(work, termsStart),
    planeBytes,
    featureBytes,
    inputBytes,
    bytes: termsStart + terms * termBytes(tile),
  };
}

type PlanarBuffers = ReturnType<typeof planarBuffers>;

/** Runs `body` with `variable`, if there is one, at `value`. */
function withOptionalCounter(e: WasmEmitter, variable: Variable | undefined, value: Expr, body: () => void): void {
  if (variable) e.withCounter(variable, value, 0, body);
  else body();
}

/** How many pixels of the input the windows of `span` cover. */
const reachOf = ({ k }: WasmEmitter, { taps, stride, dilation }: WindowAxis, { count }: Span): Expr =>
  k.add(k.mul(count, stride), (taps - 1) * dilation + 1 - stride);

/**
 * Runs `body` at the pixel of the input that is `position` past the first that `span` reads, or `parts` vectors from
 * there.
 */
function atInput(
  e: WasmEmitter,
  axis: WindowAxis,
  { first }: Span,
  position: Expr,
  parts: number,
  body: () => void,
): void {
  const { k } = e;
  const { pixel, tap } = axis;
  // Either counter may run past its extent, because the input depends only on `pixel * stride + tap * dilation`.
  if (unitCounter(axis) === tap) e.withCounter(pixel, first, 0, () => e.withCounter(tap, position, parts, body));
  else
    withOptionalCounter(e, tap, k.constant("i32", 0), () => e.withCounter(pixel, k.add(first, position), parts, body));
}

/**
 * The byte offset of the copy of the pixel at `position`. `position % stride` picks the plane, and `position /
 * stride` the place in it.
 */
function phaseOffset(
  { k }: WasmEmitter,
  stride: number,
  position: Expr,
  phaseBytes: number,
  placeBytes: Expr | number,
) {
  if (stride === 1) return k.mul(position, placeBytes);
  const place = stride === 2 ? k.shr(position, 1) : k.div(position, stride);
  return k.add(k.mul(k.sub(position, k.mul(place, stride)), phaseBytes), k.mul(place, placeBytes));
}

/** Every other lane of two vectors, starting at lane `phase`. */
const everyOtherLane = (phase: number): number[] => range(0, LANES).map((lane) => 2 * lane + phase);

/** How many vectors each of the loops that copy a row takes at once. 0 is the scalar tail. */
function vectorsPerCopy(columns: WindowAxis): number[] {
  if (!copiesVectors(columns)) return [0];
  return columns.stride === 1 ? [4, 1, 0] : [2, 0];
}

/** Copies the current row of the input to `target`, and its later phases to the planes that follow. */
function copyRow(
  e: WasmEmitter,
  { columns, input }: PlanarSchedule,
  space: PlanarBuffers,
  span: Span,
  target: Expr,
): void {
  const { w, k } = e;
  const { stride } = columns;
  const copy = (position: Expr): void => {
    const address = e.value(k.add(target, phaseOffset(e, stride, position, space.planeBytes, 4)));
    if (!e.lanes) return e.push(w.access("f32.store", address.get(0), 0, e.scalar(input)));
    const value = e.vector(input);
    for (const part of range(0, e.parts)) {
      const deinterleaved =
        stride === 1 ? value.get(part) : shuffleWords(w, value.get(0), value.get(1), everyOtherLane(part));
      e.push(
        w.access("v128.store", address.get(0), part * (stride === 1 ? VECTOR_BYTES : space.planeBytes), deinterleaved),
      );
    }
  };
  const reach = reachOf(e, columns, span);
  const position = e.local("i32");
  e.push(w.set(position, w.i32(0)));
  for (const parts of vectorsPerCopy(columns)) {
    const step = Math.max(parts * LANES, 1);
    const last = e.value(k.sub(reach, step));
    const statements = e.nested(() => {
      const current = e.fromLocal(position);
      atInput(e, columns, span, current, parts, () => copy(current));
      e.push(w.increment(position, step));
    });
    e.push(w.while((): Code => w.op("i32.le_s", w.get(position), last.get(0)), statements));
  }
}

/** The offset of the first phase of the current plane. */
const planeOffset = (e: WasmEmitter, { planes, rows, columns }: PlanarSchedule, { planeBytes }: PlanarBuffers): Expr =>
  e.position(scaleIndex(tripIndex(planes), (rows?.stride ?? 1) * columns.stride * planeBytes), "first");

function copyPlanes(e: WasmEmitter, schedule: PlanarSchedule, space: PlanarBuffers, block: PixelBlock): void {
  const { k } = e;
  const { planes, rows, columns } = schedule;
  const eachPlane = (rowOffset: Expr | number): void =>
    emitLoops(e, planes, () => {
      const target = k.add(k.add(space.input, rowOffset), planeOffset(e, schedule, space));
      copyRow(e, schedule, space, block.columns, target);
    });
  if (!rows) return eachPlane(0);
  emitCount(e, reachOf(e, rows, block.rows), (row) => {
    const offset = phaseOffset(e, rows.stride, row, columns.stride * space.planeBytes, k.shl(block.pitch, 2));
    atInput(e, rows, block.rows, row, 0, () => eachPlane(offset));
  });
}

/** Runs `body` for each term of the window, with its address in the list of terms. */
function eachTerm(e: WasmEmitter, schedule: PlanarSchedule, space: PlanarBuffers, body: (address: Expr) => void): void {
  const { planes, rows, columns, tile } = schedule;
  const loops = [...planes, ...[rows?.tap, columns.tap].flatMap((tap) => (tap ? asLoop(tap) : []))];
  emitLoops(e, loops, () => body(e.position(tripIndex(loops), "first", termBytes(tile), space.terms)));
}

/** Fills in the offset of each term of the window. */
function listOffsets(e: WasmEmitter, schedule: PlanarSchedule, space: PlanarBuffers, pitch: Expr): void {
  const { w, k } = e;
  const { rows, columns } = schedule;
  const tapOffset = (axis: WindowAxis | undefined, phaseBytes: number, placeBytes: Expr | number): Expr | number => {
    if (!axis?.tap) return 0;
    const position = e.position(atomIndex(axis.tap), "first", axis.dilation);
    return phaseOffset(e, axis.stride, position, phaseBytes, placeBytes);
  };
  eachTerm(e, schedule, space, (address) => {
    const row = k.add(
      planeOffset(e, schedule, space),
      tapOffset(rows, columns.stride * space.planeBytes, k.shl(pitch, 2)),
    );
    e.push(w.access("i32.store", e.scalar(address), 0, e.scalar(k.add(row, tapOffset(columns, space.planeBytes, 4)))));
  });
}

/** Computes the `features` of a block from its planes, and runs the epilogue on them. */
function reduceFeatures(
  e: WasmEmitter,
  { stores }: Kernel,
  schedule: PlanarSchedule,
  space: PlanarBuffers,
  block: PixelBlock,
  features: Span,
): void {
  const { w, k } = e;
  const { rows, columns, weights, result, tile, terms } = schedule;
  const eachOf = (variable: Variable | undefined, { first, count }: Span, body: (offset: Expr) => void): void => {
    if (variable) emitCount(e, count, (offset) => e.withCounter(variable, k.add(first, offset), 0, () => body(offset)));
    else body(k.constant("i32", 0));
  };
  if (weights) {
    // A last tile with fewer features keeps the weights of the tile before in its other places.
    eachOf(schedule.features, features, (feature) =>
      eachTerm(e, schedule, space, (address) =>
        e.push(w.access("f32.store", e.scalar(k.add(address, k.shl(feature, 2))), 4, e.scalar(weights))),
      ),
    );
  }
  const termsEnd = k.add(space.terms, terms * termBytes(tile));
  const pixels = k.sub(k.mul(block.rows.count, block.pitch), haloOf(columns));
  const operands = [space.terms, termsEnd, space.input, pixels, space.results, space.featureBytes];
  e.call((module) => reduceFunction(module, tile), operands);

  const { first, count } = block.columns;
  eachOf(rows?.pixel, block.rows, (row) =>
    eachOf(schedule.features, features, (feature) => {
      const offset = k.add(k.shl(k.sub(k.mul(row, block.pitch), first), 2), k.mul(feature, space.featureBytes));
      const value = k.load(e.bufferAt("float32", k.add(space.results, offset)), atomIndex(columns.pixel));
      emitEpilogue(e, { result, stores }, value, asLoop(columns.pixel), { start: first, end: k.add(first, count) });
    }),
  );
}

/** Emits `kernel` a block of pixels at a time. Returns the bytes of work space that it needs. */
export function emitPlanar(e: WasmEmitter, kernel: Kernel, schedule: PlanarSchedule, work: Expr): Dim {
  const { w, k } = e;
  const { batch, groups, rows, columns, blockRows, blockColumns, tile } = schedule;
  const space = planarBuffers(e, schedule, work);
  const height = rows?.pixel.extent ?? 1;
  const width = columns.pixel.extent;
  const eachSpan = (extent: Dim, step: number, body: (span: Span) => void, within?: LoopRange): void => {
    const spanOf = (part: LoopRange | undefined): Span =>
      part
        ? { first: part.start, count: k.sub(part.end, part.start) }
        : { first: k.constant("i32", 0), count: e.size(extent) };
    emitBlocks(e, extent, step, (part) => body(spanOf(part)), within);
  };
  const oneBlock = (block: PixelBlock): void => {
    copyPlanes(e, schedule, space, block);
    listOffsets(e, schedule, space, block.pitch);
    eachSpan(featureCount(schedule), Math.max(tile.features, 1), (features) =>
      reduceFeatures(e, kernel, schedule, space, block, features),
    );
  };

  // The results for the gaps between and after the rows are never stored, but a stale subnormal there would slow the
  // arithmetic.
  e.push(w.zeroFill(e.scalar(space.input), w.i32(space.inputBytes)));
  const axes = [
    { extent: height, step: blockRows },
    { extent: width, step: blockColumns },
  ];
  emitParallel(e, [...splitAnywhere(batch), ...axes, ...splitAnywhere(groups)], (subranges) => {
    const [ownRows, ownColumns, ...ownGroups] = subranges.slice(batch.length);
    const eachGroup = (rows: Span, columns: Span): void => {
      const block = { rows, columns, pitch: k.add(columns.count, haloOf(schedule.columns)) };
      emitLoops(e, groups, () => oneBlock(block), ownGroups);
    };
    const oneBand = (rows: Span): void => eachSpan(width, blockColumns, (own) => eachGroup(rows, own), ownColumns);
    emitLoops(e, batch, () => eachSpan(height, blockRows, oneBand, ownRows), subranges);
  });
  return space.bytes;
}
