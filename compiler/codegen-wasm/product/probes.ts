import { ALIGNMENT } from "../../../runtime/wasm/memory.ts";
import type { TileFamily } from "../../../runtime/wasm/tile-probe.ts";
import { range } from "../../ir/types.ts";
import type { Program } from "../../kernels/kernel.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { BYTE_TILE_COUNT, MULTIPLY_BYTES, multiplyBytesFunction } from "./byte-tiles.ts";
import { CHOICE_WORDS, familyName, hasLargeProducts, multiplyGenerator, SHAPES } from "./tile-family.ts";
import { elementBytes, FAMILY_ROWS, panelColumns, TILE } from "./tiles.ts";

// The probes: small products that the runtime times to pick a tile shape. Each multiplies zeros, stays in L1, and
// takes a few microseconds.

const STEPS = 128;
const COLUMNS = 2 * TILE.columns;
const REPEATS = 8;

const ROW_BYTES = 4 * STEPS + ALIGNMENT;
const PANEL_BYTES = 4 * TILE.columns * STEPS + ALIGNMENT;
const RESULT_ROW_BYTES = 4 * COLUMNS;

// The scratch space begins with the rows.
const PANELS_AT = FAMILY_ROWS * ROW_BYTES;
const WORK_AT = PANELS_AT + 2 * PANEL_BYTES;
const RESULT_AT = WORK_AT + 2 * PANEL_BYTES;
const POINTERS_AT = RESULT_AT + FAMILY_ROWS * RESULT_ROW_BYTES;

/** The scratch space that a probe needs. */
export const PROBE_BYTES = POINTERS_AT + 4 * FAMILY_ROWS;

type Kind = keyof typeof CHOICE_WORDS;

function multiplyOnce(w: WasmModule, kind: Kind, scratch: Local): Code {
  const form = { pairs: kind === "pairs", doubles: kind === "doubles" };
  // A row of float64 takes twice the bytes for each step.
  const steps = (4 * STEPS) / elementBytes(form);
  const operands = [
    w.offset(scratch, POINTERS_AT),
    ...[FAMILY_ROWS, steps].map(w.i32),
    w.offset(scratch, PANELS_AT),
    ...[2 * panelColumns(form), steps, PANEL_BYTES].map(w.i32),
    w.offset(scratch, RESULT_AT),
    w.i32(RESULT_ROW_BYTES),
  ];
  if (kind !== "bytes") return w.callTile(multiplyGenerator(FAMILY_ROWS, true, form), operands);
  const tilePointerBytes = 4 * TILE.rows;
  const zeroPoint = 0;
  const forBytes = [w.offset(scratch, WORK_AT), ...[tilePointerBytes, ROW_BYTES, zeroPoint].map(w.i32)];
  return w.callTile(multiplyBytesFunction, [...operands, ...forBytes]);
}

function defineProbe(w: WasmModule, name: string, kind: Kind): void {
  w.define(name, 1, ([scratch]) => {
    const pointAt = (row: number): Code =>
      w.access("i32.store", w.get(scratch), POINTERS_AT + 4 * row, w.offset(scratch, row * ROW_BYTES));
    return [
      w.zeroFill(w.get(scratch), w.i32(WORK_AT)),
      ...range(0, FAMILY_ROWS).map(pointAt),
      ...range(0, REPEATS).map(() => multiplyOnce(w, kind, scratch)),
    ];
  });
  w.export(name, name);
}

/**
 * Adds a probe for each tile family that `program` may use, and returns their manifests. Call it after the kernels
 * are emitted.
 */
export function probedFamilies(w: WasmModule, { kernels }: Program): TileFamily[] | undefined {
  const { relaxedSimd, replaceableTiles } = w.options;
  const kinds: Kind[] = [];
  if (w.has(familyName({}))) kinds.push("floats");
  if (w.has(familyName({ pairs: true }))) kinds.push("pairs");
  if (w.has(familyName({ doubles: true }))) kinds.push("doubles");
  if (w.has(MULTIPLY_BYTES) && (relaxedSimd || replaceableTiles)) kinds.push("bytes");
  if (kinds.length === 0 || !hasLargeProducts(kernels)) return undefined;
  return kinds.map((kind) => {
    // A process keeps its choices by this name.
    const probe = `probe_${kind}${relaxedSimd ? "_relaxed" : ""}`;
    if (!w.has(probe)) defineProbe(w, probe, kind);
    return { probe, word: CHOICE_WORDS[kind], count: kind === "bytes" ? BYTE_TILE_COUNT : SHAPES.length };
  });
}
