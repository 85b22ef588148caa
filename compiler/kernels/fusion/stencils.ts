import { productOf } from "../../ir/dim.ts";
import { isFloat } from "../../ir/dtype.ts";
import type { Operation, Value } from "../../ir/graph.ts";
import { addTo } from "../../ir/maps.ts";
import { sizeOf } from "../../ir/types.ts";
import { ZERO } from "../../loops/index-math.ts";
import type { ContractionLowering, ElementLowering } from "../../ops/lowering.ts";
import { positionsOf } from "../routines/unrolled.ts";
import { hasShortLastAxis } from "./short-axes.ts";

// In `const [gx, gy] = conv(image, sobel); hypot(gx, gy)`, each output feature is a stencil: a few terms for each
// pixel. Unrolled, the stencils fuse with the op that combines them. As a product kernel, they would be stored
// interleaved and then be sliced apart again.

// Two windows of 5 × 5.
const MAX_TERMS = 50;

export interface Stencils {
  /** The convolutions that are unrolled. */
  readonly convolutions: ReadonlySet<Operation>;
  /**
   * The slices that pick their features. The arithmetic is inlined into these, so they are not free to repeat as other
   * views are.
   */
  readonly features: ReadonlySet<Value>;
}

export const NO_STENCILS: Stencils = { convolutions: new Set(), features: new Set() };

/** Testing for padding at each term would cost more than the term. */
const isPadded = ({ producer }: Value): boolean =>
  producer?.kind === "pad" || (producer?.traits.layout === true && isPadded(producer.inputs[0]));

function isSmallConvolution({ kind, inputs: [x, w], attributes, results: [result] }: Operation): boolean {
  if (kind !== "conv" || !isFloat(x.type.dtype) || !hasShortLastAxis(result) || isPadded(x)) return false;
  const terms = productOf(w.type.shape);
  const isDense = attributes.groups === 1 && (attributes.strides as number[]).every((stride) => stride === 1);
  return isDense && x.type.shape.at(-1) === 1 && typeof terms === "number" && terms > 0 && terms <= MAX_TERMS;
}

/** The small convolutions among `operations` that are read only one feature at a time. */
export function findStencils(operations: readonly Operation[], results: ReadonlySet<Value>): Stencils {
  const candidates = operations.filter(isSmallConvolution);
  if (candidates.length === 0) return NO_STENCILS;
  const readers = new Map<Value, Operation[]>();
  for (const op of operations) for (const input of op.inputs) addTo(readers, input, op);
  /** The slices that read `value` through other views, and `undefined` for each other reader. */
  const slicesOf = (value: Value): (Value | undefined)[] =>
    results.has(value)
      ? [undefined]
      : (readers.get(value) ?? []).flatMap(({ kind, results: [view] }) => {
          if (kind === "reshape" || kind === "transpose") return slicesOf(view);
          return kind === "slice" ? view : undefined;
        });
  const convolutions = new Set<Operation>();
  const features = new Set<Value>();
  for (const op of candidates) {
    const [result] = op.results;
    const slices = slicesOf(result);
    const count = result.type.shape.at(-1) as number;
    const isFeature = (slice: Value | undefined): slice is Value =>
      slice !== undefined && productOf([sizeOf(slice.type), count]) === sizeOf(result.type);
    if (slices.length > count || !slices.every(isFeature)) continue;
    convolutions.add(op);
    for (const slice of slices) features.add(slice);
  }
  return { convolutions, features };
}

/** Returns an elementwise lowering of the convolution `op`, which must have one group. */
export const asStencil = (op: Operation, { over, factors }: ContractionLowering): ElementLowering => ({
  kind: "element",
  repeats: [0, 1],
  at(k, point) {
    const index = point.index.toSpliced(-1, 0, ZERO);
    const terms = positionsOf(over).map((inner) => k.mul(...factors({ ...point, index, inner })));
    // A sum starts from 0, which turns a -0 into 0.
    return k.wrap(k.add(terms.reduce(k.add), 0), op.results[0].type.dtype);
  },
});
