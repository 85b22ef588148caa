import { range } from "../../ir/types.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";

/** The channels in one vector of bytes. */
export const CHANNELS_AT_ONCE = VECTOR_BYTES;

/**
 * Defines `sum_taps(table, tapBytes, pairs, pixels, channels, weights, sums)` on first use, and returns its name. For
 * each tap, `table` points at the channels of each pixel. `weights` is a row of int32 that the sums start from, and
 * then a row for each pair of taps, with their two int16 side by side. The bytes of two taps are interleaved likewise,
 * so one `dot_i16x8_s` takes both.
 */
export function sumTapsFunction(w: WasmModule, signed: boolean): string {
  const sign = signed ? "s" : "u";
  const name = `sum_taps_${sign}`;
  if (w.has(name)) return name;
  w.define(name, 7, ([table, tapBytes, pairs, pixels, channels, weights, sums], local) => {
    const [channel, tap, weight, rowBytes, pairsLeft] = range(0, 5).map(() => local("i32"));
    const totals = range(0, CHANNELS_AT_ONCE / LANES).map(() => local("v128"));
    const [first, second, both] = range(0, 3).map(() => local("v128"));
    const weightVector = (i: number): Code => w.access("v128.load", w.get(weight), i * VECTOR_BYTES);

    const loadTap = (bytes: Local): Code[] => [
      w.set(bytes, w.access("v128.load", w.op("i32.add", w.access("i32.load", w.get(tap), 0), w.get(channel)), 0)),
      w.addTo(tap, w.get(tapBytes)),
    ];
    const addHalf = (half: number): Code[] => {
      const lanes = range(0, VECTOR_BYTES).map((i) => 8 * half + (i >> 1) + (i & 1) * VECTOR_BYTES);
      const add = (part: "low" | "high", i: number): Code => {
        const products = w.op(
          "i32x4.dot_i16x8_s",
          w.op(`i16x8.extend_${part}_i8x16_${sign}`, w.get(both)),
          weightVector(i),
        );
        return w.set(totals[i], w.op("i32x4.add", w.get(totals[i]), products));
      };
      return [
        w.set(both, w.op("i8x16.shuffle", w.get(first), w.get(second), lanes)),
        add("low", 2 * half),
        add("high", 2 * half + 1),
      ];
    };
    const onePair = [
      w.addTo(weight, w.get(rowBytes)),
      ...loadTap(first),
      ...loadTap(second),
      ...addHalf(0),
      ...addHalf(1),
      w.increment(pairsLeft, -1),
    ];
    const oneVector = [
      w.set(weight, w.op("i32.add", w.get(weights), w.op("i32.shl", w.get(channel), w.i32(2)))),
      ...totals.map((total, i) => w.set(total, weightVector(i))),
      w.set(tap, w.get(table)),
      w.set(pairsLeft, w.get(pairs)),
      w.doWhile(onePair, w.get(pairsLeft)),
      ...totals.map((total, i) => w.access("v128.store", w.get(sums), i * VECTOR_BYTES, w.get(total))),
      w.increment(sums, 4 * CHANNELS_AT_ONCE),
      w.increment(channel, CHANNELS_AT_ONCE),
    ];
    const onePixel = [
      w.set(channel, w.i32(0)),
      w.doWhile(oneVector, w.op("i32.lt_u", w.get(channel), w.get(channels))),
      w.increment(table, 4),
      w.increment(pixels, -1),
    ];
    return [w.set(rowBytes, w.op("i32.shl", w.get(channels), w.i32(2))), w.while(() => w.get(pixels), onePixel)];
  });
  return name;
}
