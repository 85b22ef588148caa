import { range } from "../../ir/types.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";

// The inner loops of every depthwise convolution, shared by all kernels that have the same taps and stride.

/** Four accumulators hide the latency of an addition, and leave room for the weights of a line. */
export const PIXELS_AT_ONCE = 4;

/**
 * Defines `slide(table, lineBytes, lines, pixels, pixelBytes, weights, sums)` on first use, and returns its name. For
 * each of `lines`, `table` points at the channels of every input pixel in turn, or at zeros.
 */
export function slideFunction(w: WasmModule, taps: number, stride: number): string {
  const name = `slide_${taps}_by_${stride}`;
  if (w.has(name)) return name;
  w.define(name, 7, ([table, lineBytes, lines, pixels, pixelBytes, weights, sums], local) => {
    const [channel, last, line, end, weight, target] = range(0, 6).map(() => local("i32"));
    const totals = range(0, PIXELS_AT_ONCE).map(() => local("v128"));
    const factors = range(0, taps).map(() => local("v128"));
    const value = local("v128");
    const sum = (a: Local, b: Code): Code => w.op("i32.add", w.get(a), b);

    /** Each input is loaded once, for all the pixels whose windows hold it. */
    const oneLine = (count: number): Code[] => [
      ...factors.flatMap((factor) => [
        w.set(factor, w.access("v128.load", w.get(weight), 0)),
        w.addTo(weight, w.get(pixelBytes)),
      ]),
      ...range(0, (count - 1) * stride + taps).flatMap((position) => [
        w.set(value, w.access("v128.load", sum(channel, w.access("i32.load", w.get(line), 4 * position)), 0)),
        ...totals.slice(0, count).flatMap((total, pixel) => {
          const factor = factors[position - pixel * stride];
          return factor ? w.set(total, w.multiplyAdd(w.get(value), w.get(factor), w.get(total))) : [];
        }),
      ]),
      w.addTo(line, w.get(lineBytes)),
    ];
    const oneVector = (count: number): Code[] => [
      // The last vector overlaps the one before, rather than leaving a tail.
      w.set(channel, w.select(w.op("i32.lt_s", w.get(channel), w.get(last)), w.get(channel), w.get(last))),
      ...totals.slice(0, count).map((total) => w.set(total, w.v128(new Float32Array(LANES)))),
      w.set(line, w.get(table)),
      w.set(weight, sum(weights, w.get(channel))),
      w.doWhile(oneLine(count), w.op("i32.ne", w.get(line), w.get(end))),
      w.set(target, sum(sums, w.get(channel))),
      ...totals
        .slice(0, count)
        .flatMap((total) => [
          w.access("v128.store", w.get(target), 0, w.get(total)),
          w.addTo(target, w.get(pixelBytes)),
        ]),
      w.increment(channel, VECTOR_BYTES),
    ];
    const sweep = (count: number): Code =>
      w.while(
        () => w.op("i32.ge_s", w.get(pixels), w.i32(count)),
        [
          w.set(channel, w.i32(0)),
          w.set(end, sum(table, w.op("i32.mul", w.get(lines), w.get(lineBytes)))),
          w.doWhile(oneVector(count), w.op("i32.lt_s", w.get(channel), w.get(pixelBytes))),
          w.increment(table, 4 * count * stride),
          w.addTo(sums, w.op("i32.mul", w.get(pixelBytes), w.i32(count))),
          w.increment(pixels, -count),
        ],
      );
    return [w.set(last, sum(pixelBytes, w.i32(-VECTOR_BYTES))), sweep(PIXELS_AT_ONCE), sweep(1)];
  });
  return name;
}
