import { addDims, ceilDivDims, estimateDim, mulDims, productOf } from "../../ir/dim.ts";
import type { Value } from "../../ir/graph.ts";
import { range } from "../../ir/types.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import type { ConvAttributes } from "../../ops/primitives/contractions.ts";
import { padsWithZeros } from "../helpers.ts";
import type { CandidateOp, Pattern } from "../pattern.ts";
import { constantBehind } from "../simplify/fold-constants.ts";

// SplitTransposedConv: a transposed convolution, like the gradient of a strided one, slides over an input with zeros
// between its pixels:
//
//   input    a 0 b 0 c 0      even results:  u·a + w·b,  u·b + w·c, …
//   window   u v w            odd results:   v·b,  v·c, …
//
// The even results are one phase, and the odd results another. Within a phase, the same taps always meet the pixels. So
// each phase is a plain convolution with no products by zero, and the phases are then interleaved.

// Each phase is a kernel of its own, which a small convolution does not repay.
const MAX_PHASES = 16;
const MIN_TERMS = 2 ** 20;

type StaticPadding = { low: number[]; high: number[]; interior: number[] };

/** A product by zero may be dropped only if its other factor is finite. */
function isFiniteConstant(value: Value): boolean {
  const source = constantBehind(value);
  return source?.type.dtype === "float32" && Boolean(literalOf(source)?.data.every(Number.isFinite));
}

/** Returns the padding of a convolution's input, if it puts zeros between pixels and the convolution is worth splitting. */
function interiorPaddingOf({ inputs: [x, w], attributes, results }: CandidateOp): StaticPadding | undefined {
  if (!x.producer || !padsWithZeros(x.producer) || x.type.dtype !== "float32") return undefined;
  const padding = x.producer.attributes as StaticPadding;
  const { strides, dilation } = attributes as ConvAttributes;
  const spacing = padding.interior.slice(1, -1).map((gap) => gap + 1);
  const phases = productOf(spacing) as number;
  const fits = (size: number, i: number): boolean => {
    const taps = w.type.shape[i];
    const isFixed = typeof taps === "number" && typeof padding.low[i + 1] === "number";
    return isFixed && taps >= size && strides[i] === 1 && dilation[i] === 1;
  };
  const terms = estimateDim(productOf([...results[0].type.shape, ...w.type.shape.slice(0, -1)]));
  return phases > 1 && phases <= MAX_PHASES && terms >= MIN_TERMS && spacing.every(fits) ? padding : undefined;
}

export const isTransposedConv = (op: CandidateOp): boolean => op.kind === "conv" && interiorPaddingOf(op) !== undefined;

/** Under `fastMath` it also splits those whose weights are not known to be finite. */
export const splitTransposedConv = (fastMath = false): Pattern => ({
  name: "SplitTransposedConv",
  kinds: ["conv"],
  rewrite(b, candidate) {
    const padding = interiorPaddingOf(candidate);
    const [x, w] = candidate.inputs;
    if (!padding || !(fastMath || isFiniteConstant(w))) return undefined;
    const { shape } = candidate.results[0].type;
    const [batch, ...space] = shape.slice(0, -1);
    const features = shape[shape.length - 1];
    const spacing = padding.interior.slice(1, -1).map((gap) => gap + 1);
    const counts = space.map((size, i) => ceilDivDims(size, spacing[i]));
    // Room for the results that round the phases up to one length.
    const high = padding.high.map((width, axis) => addDims(width, spacing[axis - 1] ?? 0));
    const spread = b.pad(x.producer?.inputs[0] as Value, { ...padding, high });

    const convolvePhase = (phase: readonly number[]): Value => {
      const firstTaps = spacing.map((size, i) => (padding.low[i + 1] + size - phase[i]) % size);
      const taps = spacing.map((size, i) => Math.ceil(((w.type.shape[i] as number) - firstTaps[i]) / size));
      const start = [0, ...phase.map((offset, i) => offset + firstTaps[i]), 0];
      const reach = [batch, ...counts.map((count, i) => addDims(count, taps[i] - 1)), ...x.type.shape.slice(-1)];
      const pixels = b.slice(spread, start, reach, [1, ...spacing, 1]);
      const weights = b.slice(w, [...firstTaps, 0, 0], [...taps, ...w.type.shape.slice(-2)], [...spacing, 1, 1]);
      return b.op("conv", [pixels, weights], candidate.attributes);
    };
    const phases = spacing.reduce<number[][]>(
      (before, size) => before.flatMap((phase) => range(0, size).map((offset) => [...phase, offset])),
      [[]],
    );
    const rank = space.length;
    const joined = b.op("concatenate", phases.map(convolvePhase), { axis: rank + 1 });
    const order = [0, ...range(1, rank + 1).flatMap((axis) => [axis, rank + axis]), 2 * rank + 1];
    const interleaved = b.transpose(b.reshape(joined, [batch, ...counts, ...spacing, features]), order);
    const whole = b.reshape(interleaved, [batch, ...counts.map((count, i) => mulDims(count, spacing[i])), features]);
    return [b.slice(whole, new Array(rank + 2).fill(0), shape)];
  },
});
