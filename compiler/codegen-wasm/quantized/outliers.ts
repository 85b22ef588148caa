import { range } from "../../ir/types.ts";
import type { WasmModule } from "../binaryen/builder.ts";
import { VECTOR_BYTES } from "../instructions.ts";
import { roundFunction } from "./activations.ts";
import { formatName, groupLayout, type QuantizedFormat, TILE } from "./format.ts";

// An outlier costs the other terms of its group precision, and language models have activations that are thousands of
// times the usual size. So a row with an outlier is multiplied twice: first its rounded values, and then its rounding
// errors.

// A row has an outlier if its largest scale is this many times the geometric mean of its scales. In a Llama of 135M
// weights that adds about 3% to the work, and takes two thirds off the worst error of a logit.
const OUTLIER_RATIO = 12;

// The upper 16 bits of a positive float32 are about 128 times its logarithm to base 2, plus a constant.
const LOG_STEPS = 128;
const INFINITE_LOG = 0x7f80;

/**
 * Defines `refine(source, groups, rounded, residual, flag)` on first use, and returns its name. It stores in `flag`
 * whether the row `rounded` has an outlier. If so, it rounds what is left of the floats in `source` into the row
 * `residual`.
 */
export function refineFunction(w: WasmModule, format: QuantizedFormat): string {
  const name = `refine_${formatName(format)}`;
  if (w.has(name)) return name;
  const round = roundFunction(w, format);
  const subtract = roundFunction(w, format, "residual");
  const layout = groupLayout(format);
  w.define(name, 5, ([source, groups, rounded, residual, flag], local) => {
    const [group, left, log, largest, total, counted] = range(0, 6).map(() => local("i32"));
    const scan = [
      w.set(log, w.access("i32.load16_u", w.get(group), layout.scale + 2)),
      w.set(largest, w.select(w.op("i32.gt_s", w.get(log), w.get(largest)), w.get(log), w.get(largest))),
      w.addTo(total, w.get(log)),
      // A group of zeros is left out of the mean.
      w.set(counted, w.op("i32.add", w.get(counted), w.op("i32.ne", w.get(log), w.i32(0)))),
      w.increment(group, TILE.rows * layout.bytes),
      w.increment(left, -1),
    ];
    const minMean = w.offset(largest, -Math.round(LOG_STEPS * Math.log2(OUTLIER_RATIO)));
    const hasOutlier = w.op(
      "i32.and",
      w.op("i32.lt_s", w.get(largest), w.i32(INFINITE_LOG)),
      w.op("i32.lt_s", w.get(total), w.op("i32.mul", minMean, w.get(counted))),
    );
    return [
      w.set(group, w.get(rounded)),
      w.set(left, w.get(groups)),
      w.doWhile(scan, w.get(left)),
      w.access("i32.store", w.get(flag), 0, hasOutlier),
      w.if(w.access("i32.load", w.get(flag), 0), [
        w.call(subtract, [source, groups, residual].map(w.get)),
        w.call(round, [source, groups, residual].map(w.get)),
      ]),
    ];
  });
  return name;
}

/**
 * Defines `add(source, target, count)` on first use, and returns its name. It adds `count` floats, rounded up to whole
 * vectors, to those of `target`.
 */
export function addRowFunction(w: WasmModule): string {
  const name = "add_row";
  if (w.has(name)) return name;
  w.define(name, 3, ([source, target, count]) => {
    const addend = w.access("v128.load", w.get(source), 0);
    const sum = w.access("v128.load", w.get(target), 0);
    const step = [
      w.access("v128.store", w.get(target), 0, w.op("f32x4.add", sum, addend)),
      w.increment(source, VECTOR_BYTES),
      w.increment(target, VECTOR_BYTES),
      w.increment(count, -VECTOR_BYTES / 4),
    ];
    return [w.while(() => w.op("i32.gt_s", w.get(count), w.i32(0)), step)];
  });
  return name;
}
