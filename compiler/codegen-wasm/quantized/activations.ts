import { range } from "../../ir/types.ts";
import type { Code, Instruction, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import { type Format, formatName, groupLayout, TILE, termBits } from "./format.ts";

// Added to a small float, this leaves the nearest integer in the low bits.
const ROUNDER = 1.5 * 2 ** 23;

// Below this, the factor that takes a magnitude to the largest term may overflow.
const LEAST_INVERTED = 2 ** -100;

// A tile shifts a word of codes and masks its two halves, so it meets each term together with the one 16 bits further on.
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

/**
 * The name of `round(source, groups, target)`, which rounds a row of floats to the groups of `format.ts`. The scale of a
 * group with a NaN is NaN. That of a group with an infinity is infinite, and only its infinite terms are not 0.
 * For the `"residual"`, it writes no groups, and replaces each float by what rounding it would leave over.
 */
export function roundFunction(w: WasmModule, format: Format, result: "groups" | "residual" = "groups"): string {
  const name = `round_${result}_${formatName(format)}`;
  if (w.has(name)) return name;
  const layout = groupLayout(format);
  const floats = (value: number): Code => w.v128(new Float32Array(LANES).fill(value));
  const largestTerm = 2 ** (format.activationBits - 1) - 1;
  const inBytes = termBits(w, format) === 8;
  // Where the bytes of eight terms come from, once those are narrowed to int16.
  const order = inBytes
    ? [...BYTE_TERM_ORDER, ...BYTE_TERM_ORDER].map((term) => 2 * term)
    : TERM_ORDER[format.bits].flatMap((term) => [2 * term, 2 * term + 1]);
  w.define(name, 3, ([source, groups, target], local) => {
    const terms = range(0, format.groupSize / LANES).map(() => local("v128"));
    const [largest, sum, factor, rounder, eight] = range(0, 5).map(() => local("v128"));
    const joined = (op: Instruction, codes: Code[]): Code => codes.reduce((a, b) => w.op(op, a, b));
    const magnitude = (): Code => w.op("f32x4.extract_lane", w.get(largest), 0);
    const isInvertible = w.op(
      "i32.and",
      w.op("f32.ge", magnitude(), w.op("f32.const", LEAST_INVERTED)),
      w.op("f32.lt", magnitude(), w.op("f32.const", Infinity)),
    );
    /** The slow way to scale, for any other group. Infinity over infinity is taken as 1, with its sign. */
    const divide = (term: Local): Code[] => {
      const sign = w.op("v128.or", w.op("v128.and", w.get(term), floats(-0)), floats(1));
      return [
        w.set(factor, w.op("f32x4.div", w.get(term), w.get(largest))),
        w.set(term, w.op("v128.bitselect", w.get(factor), sign, w.op("f32x4.eq", w.get(factor), w.get(factor)))),
      ];
    };
    const round = (term: Local): Code => {
      const shifted = w.op("f32x4.add", w.op("f32x4.mul", w.get(term), w.get(factor)), w.get(rounder));
      return w.set(term, w.op("i32x4.sub", shifted, w.get(rounder)));
    };
    const storeEight = (i: number): Code[] => {
      const narrow = w.set(eight, w.op("i16x8.narrow_i32x4_s", w.get(terms[2 * i]), w.get(terms[2 * i + 1])));
      const ordered = w.op("i8x16.shuffle", w.get(eight), w.get(eight), order);
      const store = inBytes
        ? w.access("v128.store64_lane", w.get(target), 8 * i, 0, ordered)
        : w.access("v128.store", w.get(target), i * VECTOR_BYTES, ordered);
      return [narrow, store];
    };
    const magnitudes = terms.map((term) => w.op("f32x4.abs", w.get(term)));
    const scale = (): Code => w.op("f32.div", magnitude(), w.op("f32.const", largestTerm));
    const storeGroup = (): Code[] => {
      const total = w.op("i32x4.extract_lane", w.get(sum), 0);
      const correction = w.op("i32.mul", total, w.i32(typeof format.zero === "number" ? -format.zero : -1));
      return [
        w.set(sum, joined("i32x4.add", terms.map(w.get))),
        ...acrossLanes(w, "i32x4.add", sum),
        ...range(0, terms.length / 2).flatMap(storeEight),
        w.access("f32.store", w.get(target), layout.scale, scale()),
        format.zero === "floats"
          ? w.access("f32.store", w.get(target), layout.sum, w.op("f32.convert_i32_s", correction))
          : w.access("i32.store", w.get(target), layout.sum, correction),
      ];
    };
    const storeResidual = (term: Local, i: number): Code => {
      const kept = w.op("f32x4.mul", w.op("f32x4.convert_i32x4_s", w.get(term)), w.op("f32x4.splat", scale()));
      const original = w.access("v128.load", w.get(source), i * VECTOR_BYTES);
      return w.access("v128.store", w.get(source), i * VECTOR_BYTES, w.op("f32x4.sub", original, kept));
    };
    const group = [
      ...terms.map((term, i) => w.set(term, w.access("v128.load", w.get(source), i * VECTOR_BYTES))),
      // As integers, magnitudes keep their order, and NaN is the largest.
      w.set(largest, joined("i32x4.max_s", magnitudes)),
      ...acrossLanes(w, "i32x4.max_s", largest),
      w.if(
        isInvertible,
        [w.set(factor, w.op("f32x4.div", floats(largestTerm), w.get(largest)))],
        [...terms.flatMap(divide), w.set(factor, floats(largestTerm))],
      ),
      ...terms.map(round),
      ...(result === "groups" ? storeGroup() : terms.map(storeResidual)),
      w.set(source, w.offset(source, 4 * format.groupSize)),
      w.set(target, w.offset(target, TILE.rows * layout.bytes)),
      w.set(groups, w.offset(groups, -1)),
    ];
    return [w.set(rounder, floats(ROUNDER)), w.doWhile(group, w.get(groups))];
  });
  return name;
}
