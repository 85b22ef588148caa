import { range } from "../../ir/types.ts";
import type { Code, Instruction, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import { formatName, groupLayout, type QuantizedFormat, TILE, termBits } from "./format.ts";

// Added to a small float, this leaves the nearest integer in the low bits.
const ROUNDER = 1.5 * 2 ** 23;

// Below this, the factor that takes a magnitude to the largest term may overflow.
const MIN_INVERTED = 2 ** -100;

// A tile shifts a word of codes and masks its two halves, so it meets each term together with the one 16 bits further
// on.
const TERM_ORDER = { 4: [0, 4, 1, 5, 2, 6, 3, 7], 8: [0, 2, 1, 3, 4, 6, 5, 7] };
// For byte products it masks all four bytes, and meets every other term.
const BYTE_TERM_ORDER = [0, 2, 4, 6, 1, 3, 5, 7];

/** Joins the lanes of `vector` with `op`, and leaves the result in all of them. */
function acrossLanes(w: WasmModule, op: Instruction, vector: Local): Code[] {
  return [8, 4].map((distance) => {
    const swapped = range(0, VECTOR_BYTES).map((byte) => byte ^ distance);
    return w.set(vector, w.op(op, w.get(vector), w.op("i8x16.shuffle", w.get(vector), w.get(vector), swapped)));
  });
}

/** The locals of the function that rounds a row. */
interface RoundingLocals {
  readonly w: WasmModule;
  readonly format: QuantizedFormat;
  /** The addresses of the current group: as floats, and rounded. */
  readonly source: Local;
  readonly target: Local;
  /** The terms of the group. They start as floats and end as int32. */
  readonly terms: readonly Local[];
  /** The largest magnitude in the group, in every lane. */
  readonly largest: Local;
  readonly sum: Local;
  readonly factor: Local;
  readonly rounder: Local;
  /** Eight terms, narrowed to int16. */
  readonly narrowed: Local;
}

const floats = (w: WasmModule, value: number): Code => w.v128(new Float32Array(LANES).fill(value));
const largestInteger = ({ activationBits }: QuantizedFormat): number => 2 ** (activationBits - 1) - 1;
const largestMagnitude = ({ w, largest }: RoundingLocals): Code => w.op("f32x4.extract_lane", w.get(largest), 0);

const scaleOfGroup = (rounding: RoundingLocals): Code =>
  rounding.w.op("f32.div", largestMagnitude(rounding), rounding.w.op("f32.const", largestInteger(rounding.format)));

/**
 * Loads the group, and finds its largest magnitude. Compared as integers, magnitudes keep their order and NaN is the
 * largest.
 */
function loadGroup({ w, source, terms, largest }: RoundingLocals): Code[] {
  const magnitudes = terms.map((term) => w.op("f32x4.abs", w.get(term)));
  const largestInEachLane = magnitudes.reduce((a, b) => w.op("i32x4.max_s", a, b));
  return [
    ...terms.map((term, i) => w.set(term, w.access("v128.load", w.get(source), i * VECTOR_BYTES))),
    w.set(largest, largestInEachLane),
    ...acrossLanes(w, "i32x4.max_s", largest),
  ];
}

/**
 * The slow way to scale a term, for a group whose largest magnitude has no reciprocal. ∞ / ∞ is taken as 1, with its
 * sign.
 */
function divideByLargest({ w, largest, factor }: RoundingLocals, term: Local): Code[] {
  const sign = w.op("v128.or", w.op("v128.and", w.get(term), floats(w, -0)), floats(w, 1));
  return [
    w.set(factor, w.op("f32x4.div", w.get(term), w.get(largest))),
    w.set(term, w.op("v128.bitselect", w.get(factor), sign, w.op("f32x4.eq", w.get(factor), w.get(factor)))),
  ];
}

/** Scales the terms so that the largest becomes `largestInteger`, and rounds them to int32. */
function roundTerms(rounding: RoundingLocals): Code[] {
  const { w, format, terms, largest, factor, rounder } = rounding;
  const isInvertible = w.op(
    "i32.and",
    w.op("f32.ge", largestMagnitude(rounding), w.op("f32.const", MIN_INVERTED)),
    w.op("f32.lt", largestMagnitude(rounding), w.op("f32.const", Infinity)),
  );
  const round = (term: Local): Code => {
    const shifted = w.op("f32x4.add", w.op("f32x4.mul", w.get(term), w.get(factor)), w.get(rounder));
    return w.set(term, w.op("i32x4.sub", shifted, w.get(rounder)));
  };
  return [
    w.if(
      isInvertible,
      [w.set(factor, w.op("f32x4.div", floats(w, largestInteger(format)), w.get(largest)))],
      [...terms.flatMap((term) => divideByLargest(rounding, term)), w.set(factor, floats(w, largestInteger(format)))],
    ),
    ...terms.map(round),
  ];
}

/** Stores the `i`th eight terms, as int16 or int8, in the order in which a tile takes them. */
function storeEightTerms({ w, format, target, terms, narrowed }: RoundingLocals, i: number): Code[] {
  const inBytes = termBits(w, format) === 8;
  const bytes = inBytes
    ? [...BYTE_TERM_ORDER, ...BYTE_TERM_ORDER].map((term) => 2 * term)
    : TERM_ORDER[format.bits].flatMap((term) => [2 * term, 2 * term + 1]);
  const ordered = w.op("i8x16.shuffle", w.get(narrowed), w.get(narrowed), bytes);
  return [
    w.set(narrowed, w.op("i16x8.narrow_i32x4_s", w.get(terms[2 * i]), w.get(terms[2 * i + 1]))),
    inBytes
      ? w.access("v128.store64_lane", w.get(target), 8 * i, 0, ordered)
      : w.access("v128.store", w.get(target), i * VECTOR_BYTES, ordered),
  ];
}

/** Stores the rounded terms, their scale, and the correction for the weights' zero point. */
function storeGroup(rounding: RoundingLocals): Code[] {
  const { w, format, target, terms, sum } = rounding;
  const layout = groupLayout(format);
  const sumInEachLane = terms.map(w.get).reduce((a, b) => w.op("i32x4.add", a, b));
  const total = w.op("i32x4.extract_lane", w.get(sum), 0);
  const correction = w.op("i32.mul", total, w.i32(typeof format.zero === "number" ? -format.zero : -1));
  return [
    w.set(sum, sumInEachLane),
    ...acrossLanes(w, "i32x4.add", sum),
    ...range(0, terms.length / 2).flatMap((i) => storeEightTerms(rounding, i)),
    w.access("f32.store", w.get(target), layout.scale, scaleOfGroup(rounding)),
    format.zero === "floats"
      ? w.access("f32.store", w.get(target), layout.sum, w.op("f32.convert_i32_s", correction))
      : w.access("i32.store", w.get(target), layout.sum, correction),
  ];
}

/** Replaces each float of the group by its rounding error. */
function storeResidual(rounding: RoundingLocals): Code[] {
  const { w, source, terms } = rounding;
  return terms.map((term, i) => {
    const rounded = w.op(
      "f32x4.mul",
      w.op("f32x4.convert_i32x4_s", w.get(term)),
      w.op("f32x4.splat", scaleOfGroup(rounding)),
    );
    const original = w.access("v128.load", w.get(source), i * VECTOR_BYTES);
    return w.access("v128.store", w.get(source), i * VECTOR_BYTES, w.op("f32x4.sub", original, rounded));
  });
}

/**
 * Defines `round(source, groups, target)` on first use, and returns its name. It rounds a row of floats to the groups
 * that `format.ts` describes. A group with a NaN gets the scale NaN. A group with an infinity gets an infinite scale,
 * and all its finite terms become 0. With `"residual"`, the function writes no groups, and replaces each float by its
 * rounding error.
 */
export function roundFunction(
  w: WasmModule,
  format: QuantizedFormat,
  result: "groups" | "residual" = "groups",
): string {
  const name = `round_${result}_${formatName(format)}`;
  if (w.has(name)) return name;
  w.define(name, 3, ([source, groups, target], local) => {
    const terms = range(0, format.groupSize / LANES).map(() => local("v128"));
    const [largest, sum, factor, rounder, narrowed] = range(0, 5).map(() => local("v128"));
    const rounding: RoundingLocals = { w, format, source, target, terms, largest, sum, factor, rounder, narrowed };
    const group = [
      ...loadGroup(rounding),
      ...roundTerms(rounding),
      ...(result === "groups" ? storeGroup(rounding) : storeResidual(rounding)),
      w.increment(source, 4 * format.groupSize),
      w.increment(target, TILE.rows * groupLayout(format).bytes),
      w.increment(groups, -1),
    ];
    return [w.set(rounder, floats(w, ROUNDER)), w.doWhile(group, w.get(groups))];
  });
  return name;
}
