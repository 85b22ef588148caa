import { range } from "../../ir/types.ts";
import { identityOf } from "../../loops/expr.ts";
import type { Code, Local, WasmModule } from "../binaryen/builder.ts";
import { LANES, VECTOR_BYTES } from "../instructions.ts";
import { storeVectors } from "../product/tiles.ts";
import type { WindowReducer } from "./windows.ts";

// The inner loop of every planar kernel.

/** What one tile computes: weighted sums for some `features`, or with none a pooling. */
export interface PlanarTile {
  readonly features: number;
  readonly reducer: WindowReducer;
}

export const MAX_TILE_FEATURES = 4;

/** The vectors of pixels in a tile. Its accumulators and their operands fit V8's 15 vector registers on x64. */
export const tileVectors = ({ features }: PlanarTile): number => [4, 6, 4, 2, 2][features];

/** A term of the window is the byte offset of its input, and then a weight for each feature. */
export const termBytes = ({ features }: PlanarTile): number => 4 * (1 + features);

/**
 * Defines `reduce(terms, termsEnd, source, pixels, target, featureBytes)` on first use, and returns its name. It
 * reduces the window of each of `pixels` neighbouring floats from `source` on, rounded up to whole tiles.
 */
export function reduceFunction(w: WasmModule, tile: PlanarTile): string {
  const { features, reducer } = tile;
  const name = features > 0 ? `planar_${features}` : `planar_${reducer}`;
  if (w.has(name)) return name;
  w.define(name, 6, ([terms, termsEnd, source, pixels, target, featureBytes], local) => {
    const term = local("i32");
    const address = local("i32");
    const inputs = range(0, tileVectors(tile)).map(() => local("v128"));
    const weight = local("v128");
    const totals = range(0, Math.max(features, 1)).map(() => inputs.map(() => local("v128")));

    const combine = (total: Local, input: Local): Code => {
      if (features > 0) return w.multiplyAdd(w.get(input), w.get(weight), w.get(total));
      if (reducer === "add") return w.op("f32x4.add", w.get(total), w.get(input));
      // `pmin` and `pmax` keep a NaN that is in the total. One in the input gets there as a lane of all ones.
      const extreme = w.op(`f32x4.p${reducer}`, w.get(total), w.get(input));
      return w.op("v128.or", extreme, w.op("f32x4.ne", w.get(input), w.get(input)));
    };
    const oneTerm = [
      w.set(address, w.op("i32.add", w.get(source), w.access("i32.load", w.get(term), 0))),
      ...inputs.map((input, i) => w.set(input, w.access("v128.load", w.get(address), i * VECTOR_BYTES))),
      ...totals.flatMap((row, feature) => [
        ...(features > 0 ? [w.set(weight, w.access("v128.load32_splat", w.get(term), 4 * (1 + feature)))] : []),
        ...row.map((total, i) => w.set(total, combine(total, inputs[i]))),
      ]),
      w.increment(term, termBytes(tile)),
    ];
    const identity = new Float32Array(LANES).fill(identityOf(reducer, "float32"));
    const oneTile = [
      ...totals.flat().map((total) => w.set(total, w.v128(identity))),
      w.set(term, w.get(terms)),
      w.doWhile(oneTerm, w.op("i32.ne", w.get(term), w.get(termsEnd))),
      ...totals.flatMap((row, feature) => [
        w.set(address, feature === 0 ? w.get(target) : w.op("i32.add", w.get(address), w.get(featureBytes))),
        ...storeVectors(w, address, 0, row),
      ]),
      w.increment(source, inputs.length * VECTOR_BYTES),
      w.increment(target, inputs.length * VECTOR_BYTES),
      w.increment(pixels, -inputs.length * LANES),
    ];
    return [w.doWhile(oneTile, w.op("i32.gt_s", w.get(pixels), w.i32(0)))];
  });
  return name;
}
