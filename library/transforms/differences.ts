import type { DType } from "../../compiler/ir/dtype.ts";
import { rounded } from "../../compiler/ir/elements.ts";
import { fail } from "../../compiler/ir/location.ts";
import { range } from "../../compiler/ir/types.ts";
import { copyOf, storedLength, type TypedArray } from "../../runtime/arrays.ts";
import { type Tensor, tensorOf } from "../core/tensor.ts";
import { jvp, vjp } from "./autodiff.ts";

// Derivatives against central differences. The elements of an input move in a few groups, so that the cost does not grow
// with their number; a group that disagrees is halved until one element is left. The parts of a complex number count as two.

const GROUPS = 8;
/** How far rounding may have moved a result, relative to its size. */
const roundingOf = ({ dtype }: Tensor): number =>
  2 ** -(({ float16: 10, bfloat16: 7, float64: 52 } as Partial<Record<DType, number>>)[dtype] ?? 23);

export type Mode = "fwd" | "rev";
export type FlatFunction = (...inputs: Tensor[]) => Tensor[];

export interface Tolerances {
  readonly eps: number;
  readonly atol: number;
  readonly rtol: number;
}

interface Comparison {
  readonly mode: Mode;
  /** The element of the results that is compared. Reverse mode has only their weighted sum. */
  readonly output?: { readonly position: number; readonly tensor: Tensor; readonly element: number };
  readonly derivative: number;
  readonly difference: number;
  /** The error, as a multiple of what is allowed. */
  readonly excess: number;
}

interface Probe extends Comparison {
  readonly input: number;
  readonly group: readonly number[];
}

/** Between a half and 1 in size, of either sign, and with no pattern that errors could cancel in. */
function weight(i: number, salt: number): number {
  const mixed = Math.imul(Math.imul(i + 7919 * salt, 0x9e3779b1) ^ (i >>> 2), 0x85ebca6b) >>> 8;
  return (mixed & 0x1000 ? -1 : 1) * (1 - mixed / 2 ** 25);
}

const lengthOf = ({ dtype, shape }: Tensor): number => storedLength(dtype, shape);
const heldBy = ({ dtype }: Tensor, values: ArrayLike<number>): TypedArray => rounded(dtype, copyOf(dtype, values));
const like = (x: Tensor, values: ArrayLike<number>): Tensor =>
  tensorOf({ dtype: x.dtype, shape: x.shape, data: heldBy(x, values) });

/** A cotangent `c` weighs a change `d` by `Re(c·d)`, in which the imaginary parts count against the real. */
const weightsOf = (cotangent: Tensor): TypedArray =>
  cotangent.data().map((value, i) => (cotangent.dtype === "complex64" && i % 2 ? -value : value));

/** A fixed direction in the space of `x`. */
export const weightsLike = (x: Tensor, salt: number): Tensor =>
  like(
    x,
    Array.from({ length: lengthOf(x) }, (_, i) => weight(i, salt)),
  );

const worse = <T extends Comparison>(a: T | undefined, b: T): T => (a && a.excess >= b.excess ? a : b);

/** Moves a `group` of the elements of `x` a step each way. `tangent` is the direction that rounding leaves of that. */
function stepAround(x: Tensor, group: readonly number[], eps: number) {
  const [above, below] = [eps, -eps].map((step) => {
    const values = x.data();
    for (const [i, at] of group.entries()) values[at] += step * weight(i, 0);
    return heldBy(x, values);
  });
  const tangent = new Float64Array(lengthOf(x));
  for (const at of group) {
    if (above[at] === below[at]) {
      fail(
        "invalid-option",
        `A step of ${eps} does not change ${above[at]} in ${x.dtype}. Give checkGrads a larger eps.`,
      );
    }
  }
  const span = above[group[0]] - below[group[0]];
  for (const at of group) tangent[at] = (above[at] - below[at]) / span;
  return { ends: [like(x, above), like(x, below)], tangent, span };
}

/** The element of `point` at which a derivative of `f` is furthest from its central difference, if that is too far. */
export function worstDisagreement(
  f: FlatFunction,
  point: readonly Tensor[],
  modes: readonly Mode[],
  { eps, atol, rtol }: Tolerances,
): (Probe & { element: number }) | undefined {
  const results = f(...point);
  const cotangents = results.map(weightsLike);
  const weights = cotangents.map(weightsOf);
  const gradients = modes.includes("rev") ? vjp(f, ...point)[1](cotangents).map(weightsOf) : undefined;
  const still = point.map((x) => like(x, new Float32Array(lengthOf(x))));

  const compare = (mode: Mode, derivative: number, difference: number, noise: number): Comparison => {
    const error = Math.abs(derivative - difference);
    const excess = error === 0 ? 0 : error / (atol + rtol * Math.abs(difference) + noise);
    return { mode, derivative, difference, excess: Number.isNaN(excess) ? Infinity : excess };
  };

  function probe(input: number, group: readonly number[]): Probe {
    const { ends, tangent, span } = stepAround(point[input], group, eps);
    const [above, below] = ends.map((end) => f(...point.with(input, end)).map((result) => result.data()));
    const slopes = modes.includes("fwd") ? jvp(f, point, still.with(input, like(point[input], tangent)))[1] : undefined;
    let worst: Comparison = { mode: modes[0], derivative: 0, difference: 0, excess: 0 };
    let sum = 0;
    let variance = 0;
    for (const [position, tensor] of results.entries()) {
      const slope = slopes?.[position].data();
      for (const [element, high] of above[position].entries()) {
        const low = below[position][element];
        // A result that stays infinite, as a masked logit does, has not moved.
        const difference = high === low ? 0 : (high - low) / span;
        const noise = Number.isFinite(high + low) ? (roundingOf(tensor) * (Math.abs(high) + Math.abs(low))) / span : 0;
        sum += weights[position][element] * difference;
        variance += noise ** 2;
        const forward = slope && compare("fwd", slope[element], difference, noise);
        if (forward && forward.excess > worst.excess) worst = { ...forward, output: { position, tensor, element } };
      }
    }
    if (gradients) {
      const along = group.reduce((total, at) => total + gradients[input][at] * tangent[at], 0);
      worst = worse(worst, compare("rev", along, sum, Math.sqrt(variance)));
    }
    return { ...worst, input, group };
  }

  const deal = (items: readonly number[], hands: number): number[][] =>
    range(0, Math.min(hands, items.length)).map((hand) => items.filter((_, i) => i % hands === hand));
  const worstOf = (probes: readonly Probe[]): Probe | undefined => probes.reduce<Probe | undefined>(worse, undefined);
  const narrowed = (found: Probe): Probe =>
    found.group.length === 1
      ? found
      : narrowed(worstOf(deal(found.group, 2).map((half) => probe(found.input, half))) as Probe);

  const probes = point.flatMap((x, input) => deal(range(0, lengthOf(x)), GROUPS).map((group) => probe(input, group)));
  const worst = worstOf(probes.filter(({ excess }) => excess > 1).map(narrowed));
  return worst && { ...worst, element: worst.group[0] };
}
