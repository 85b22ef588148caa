import type { ExprBuilder } from "../../loops/builder.ts";
import type { Expr } from "../../loops/expr.ts";
import { addIndex, atomIndex, type Index, scaleIndex, shiftIndex, unflatten } from "../../loops/index-math.ts";
import { tripIndex } from "../../loops/loops.ts";
import { offsetsOf } from "../../ops/rules/strided.ts";
import { emitStore } from "../accesses.ts";
import type { WasmEmitter } from "../emitter.ts";
import type { Prepacking } from "../family.ts";
import { emitLoops } from "../loops.ts";
import { sourcesOf } from "../packed-weights.ts";
import type { NarrowEncoding, NarrowFactor } from "./narrow-factor.ts";
import { codePosition, FLOAT16_FACTOR, NARROW } from "./narrow-format.ts";
import { type StridedMatrices, stridedMatrices } from "./panels.ts";
import { type ProductSchedule, packedBytes } from "./schedule.ts";
import { TILE } from "./tiles.ts";

// Packs the panels of `narrow-format.ts`, on the host or in the module, and reads single codes back from them.

/** What is subtracted from codes and zero points to make them int8. */
const biasOf = ({ codes }: NarrowFactor): number => (codes.buffer.dtype === "uint8" ? 128 : 0);

// A subnormal float16 would be decoded through a subnormal float32, which some processors take a hundred times as long
// to multiply. So the host multiplies a panel by 2¹⁰, which leaves none, unless that would overflow. The header undoes
// it.
const SCALE_BITS = 10;
const EXPONENT = 0x7c00;
const FRACTION_BITS = 10;

function scaledUp(code: number): number {
  const magnitude = code & 0x7fff;
  if (code & EXPONENT) return code + (SCALE_BITS << FRACTION_BITS);
  if (magnitude === 0) return code;
  const shift = Math.clz32(magnitude) - (31 - FRACTION_BITS);
  return (code & 0x8000) | ((magnitude << shift) + ((SCALE_BITS - shift) << FRACTION_BITS));
}

/** The inverse of `scaledUp`, in a kernel. */
function scaledDown(k: ExprBuilder, code: Expr): Expr {
  const exponent = k.shr(k.and(code, EXPONENT), FRACTION_BITS);
  const significand = k.or(k.and(code, 2 ** FRACTION_BITS - 1), 2 ** FRACTION_BITS);
  const subnormal = k.or(k.and(code, -0x8000), k.shr(significand, k.sub(SCALE_BITS + 1, k.min(exponent, SCALE_BITS))));
  return k.select(k.compare("lt", SCALE_BITS, exponent), k.sub(code, SCALE_BITS << FRACTION_BITS), subnormal);
}

/** Multiplies the `codes` of a float16 panel by 2¹⁰ unless one would overflow. Returns the factor for its header. */
function scalePanelUp(codes: Int16Array): number {
  const highest = EXPONENT - (SCALE_BITS << FRACTION_BITS);
  for (let i = 0; i < codes.length; i++) if ((codes[i] & EXPONENT) > highest) return FLOAT16_FACTOR;
  for (let i = 0; i < codes.length; i++) codes[i] = scaledUp(codes[i]);
  return FLOAT16_FACTOR / 2 ** SCALE_BITS;
}

/** What the host's writer needs, in plain data, so that it keeps no part of the kernel alive. */
interface NarrowMatrices {
  readonly encoding: NarrowEncoding;
  readonly bias: number;
  readonly panelBytes: number;
  readonly codes: StridedMatrices & { readonly source: number };
  readonly zero: number | (StridedMatrices & { readonly source: number; readonly signed: boolean });
}

function zeroReader({ zero }: NarrowMatrices, sources: readonly Uint8Array[]) {
  if (typeof zero === "number") return () => zero;
  const starts = offsetsOf(...zero.batch);
  return (matrix: number, column: number): number => {
    const byte = sources[zero.source][zero.first + starts[matrix] + column * zero.columnStride];
    return zero.signed ? (byte << 24) >> 24 : byte;
  };
}

/** The offset of each term in the source, and the stride between its columns. */
interface CodeSteps {
  readonly terms: Int32Array;
  readonly columnStride: number;
}

// One loop for each type of array, so that the engine compiles each once, for that type.

function writeBytes(
  from: Int8Array,
  origin: number,
  steps: CodeSteps,
  used: number,
  bias: number,
  to: Int8Array,
): void {
  const { terms, columnStride } = steps;
  for (let term = 0; term < terms.length; term++) {
    const row = origin + terms[term];
    const first = 14 * (term >> 1) + term;
    for (let lane = 0; lane < used; lane++) to[first + 2 * lane] = from[row + lane * columnStride] - bias;
  }
}

function writeHalves(from: Int16Array, origin: number, steps: CodeSteps, used: number, to: Int16Array): void {
  const { terms, columnStride } = steps;
  for (let term = 0; term < terms.length; term++) {
    const row = origin + terms[term];
    for (let lane = 0; lane < used; lane++)
      to[8 * term + 2 * (lane & 3) + (lane >> 2)] = from[row + lane * columnStride];
  }
}

function narrowWriter(matrices: NarrowMatrices): Prepacking["write"] {
  const { encoding, bias, panelBytes } = matrices;
  const { source, first, batch, depth, columns, columnStride } = matrices.codes;
  const Codes = encoding === "bytes" ? Int8Array : Int16Array;
  const codesIn = ({ buffer, byteOffset, length }: Uint8Array) =>
    new Codes(buffer as ArrayBuffer, byteOffset, length / Codes.BYTES_PER_ELEMENT);
  return (sources, target) => {
    const from = codesIn(sources[source]);
    const zeroAt = zeroReader(matrices, sources);
    const steps = { terms: Int32Array.from(offsetsOf(...depth)), columnStride };
    let next = 0;
    for (const [matrix, start] of offsetsOf(...batch).entries()) {
      for (let column = 0; column < columns; column += TILE.columns, next += panelBytes) {
        const panel = target.subarray(next, next + panelBytes).fill(0);
        const codes = codesIn(panel.subarray(NARROW.headerBytes));
        const used = Math.min(columns - column, TILE.columns);
        const origin = first + start + column * columnStride;
        if (encoding === "bytes") writeBytes(from as Int8Array, origin, steps, used, bias, codes as Int8Array);
        else writeHalves(from as Int16Array, origin, steps, used, codes as Int16Array);
        if (encoding === "float16")
          new Float32Array(panel.buffer, panel.byteOffset, used).fill(scalePanelUp(codes as Int16Array));
        if (encoding !== "bytes") continue;
        const zeros = new Int16Array(panel.buffer, panel.byteOffset, 2 * used);
        for (let i = 0; i < zeros.length; i++) zeros[i] = zeroAt(matrix, column + (i >> 1)) - bias;
      }
    }
  };
}

export function narrowPanelWriter(schedule: ProductSchedule, narrow: NarrowFactor): Prepacking["write"] {
  const { encoding, codes, zero } = narrow;
  const sources = sourcesOf(schedule.columnFactor);
  const placed = (load: typeof codes) => ({ ...stridedMatrices(schedule, load), source: sources.indexOf(load.buffer) });
  return narrowWriter({
    encoding,
    bias: biasOf(narrow),
    panelBytes: schedule.panelBytes as number,
    codes: placed(codes),
    zero: typeof zero === "number" ? zero : { ...placed(zero), signed: zero.buffer.dtype === "int8" },
  });
}

/** Where the header word of a `column` is among words, and its code for a `term` among codes. */
function positionsOf({ columns, panelBytes }: ProductSchedule, { encoding }: NarrowFactor, column: Index, term: Index) {
  const [panel, lane] = unflatten(column, [Math.ceil((columns.extent as number) / TILE.columns), TILE.columns]);
  const codeBytes = encoding === "bytes" ? 1 : 2;
  const start = scaleIndex(panel, (panelBytes as number) / codeBytes);
  return {
    header: addIndex(scaleIndex(panel, (panelBytes as number) / 4), lane),
    code: shiftIndex(addIndex(start, codePosition(encoding, lane, term)), NARROW.headerBytes / codeBytes),
  };
}

const codesAt = (e: WasmEmitter, { encoding }: NarrowFactor, panels: Expr) =>
  e.bufferAt(encoding === "bytes" ? "int8" : "int16", panels);

/** Packs the matrix of the current batch entry at `panels`. */
export function emitNarrowPacking(e: WasmEmitter, schedule: ProductSchedule, narrow: NarrowFactor, panels: Expr): void {
  const { w, k } = e;
  const { columns, depth } = schedule;
  const { encoding, codes, zero } = narrow;
  const at = positionsOf(schedule, narrow, atomIndex(columns.variable), tripIndex(depth));
  const centred = (value: Expr | number): Expr =>
    k.sub(typeof value === "number" ? k.constant("i32", value) : k.bitcast(value, "i32"), biasOf(narrow));
  const header =
    encoding === "bytes" ? k.mul(k.and(centred(zero), 0xffff), 0x10001) : k.constant("f32", FLOAT16_FACTOR);
  const words = e.bufferAt(encoding === "bytes" ? "int32" : "float32", panels);
  e.push(w.zeroFill(e.scalar(panels), e.scalar(e.size(packedBytes(schedule)))));
  emitLoops(e, [columns], () => {
    emitStore(e, { buffer: words, index: at.header, value: header });
    const buffer = codesAt(e, narrow, panels);
    emitLoops(e, depth, () => emitStore(e, { buffer, index: at.code, value: centred(codes) }));
  });
}

/** The code of a `column` and a `term`, as the constant has it, from the panels at `panels`. */
export function readNarrowCode(
  e: WasmEmitter,
  schedule: ProductSchedule,
  narrow: NarrowFactor,
  panels: Expr,
  [column, term]: readonly Index[],
): Expr {
  const { k } = e;
  const at = positionsOf(schedule, narrow, column, term);
  const code = k.load(codesAt(e, narrow, panels), at.code);
  if (narrow.encoding !== "float16") return k.bitcast(k.add(code, biasOf(narrow)), narrow.codes.type);
  const factor = k.load(e.bufferAt("float32", panels), at.header);
  return k.select(k.compare("eq", factor, FLOAT16_FACTOR), code, scaledDown(k, code));
}
