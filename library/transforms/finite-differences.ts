import type { DType } from "../../compiler/ir/dtype.ts";
import { roundIfHalf } from "../../compiler/ir/elements.ts";
import { fail } from "../../compiler/ir/location.ts";
import { range } from "../../compiler/ir/types.ts";
import { copyOf, storedLength, type TypedArray } from "../../runtime/arrays.ts";
import { type Tensor, tensorOf } from "../core/tensor.ts";
import { jvp, vjp } from "./autodiff.ts";

// Compares derivatives with central differences, for `checkGrads`. The elements of an input are perturbed in a few
// groups, so that the cost does not grow with their number. A group that disagrees is bisected until one element is
// left. The real and imaginary parts of a complex number count as two elements.

const GROUPS = 8;
/** Returns the relative rounding error of a tensor's dtype. */
const roundingOf = ({ dtype }: Tensor): number =>
  2 ** -(({ float16: 10, bfloat16: 7, float64: 52 } as Partial<Record<DType, number>>)[dtype] ?? 23);

export type CheckMode = "fwd" | "rev";
export type FlatFunction = (...inputs: Tensor[]) => Tensor[];

export interface Tolerances {
  readonly eps: number;
  readonly atol: number;
  readonly rtol: number;
}

interface DerivativeComparison {
  readonly mode: CheckMode;
  /** The element of the results that is compared. Reverse mode compares only their weighted sum. */
  readonly output?: { readonly position: number; readonly tensor: Tensor; readonly element: number };
  readonly derivative: number;
  readonly difference: number;
  /** The error, as a multiple of what is allowed. */
  readonly excess: number;
}

interface Probe extends DerivativeComparison {
  readonly input: number;
  readonly group: readonly number[];
}

/**
 * Returns a pseudo-random weight of either sign and a magnitude from 0.5 to 1, so that errors are unlikely to cancel.
 */
function weight(i: number, salt: number): number {
  const mixed = Math.imul(Math.imul(i + 7919 * salt, 0x9e3779b1) ^ (i >>> 2), 0x85ebca6b) >>> 8;
  return (mixed & 0x1000 ? -1 : 1) * (1 - mixed / 2 ** 25);
}

const lengthOf = ({ dtype, shape }: Tensor): number => storedLength(dtype, shape);
const roundedTo = ({ dtype }: Tensor, values: ArrayLike<number>): TypedArray =>
  roundIfHalf(dtype, copyOf(dtype, values));
const withValues = (x: Tensor, values: ArrayLike<number>): Tensor =>
  tensorOf({ dtype: x.dtype, shape: x.shape, data: roundedTo(x, values) });

/** A cotangent `c` weights a change `d` by `Re(c·d)`, so the imaginary parts get a minus sign. */
const weightsOf = (cotangent: Tensor): TypedArray =>
  cotangent.data().map((value, i) => (cotangent.dtype === "complex64" && i % 2 ? -value : value));

/** Returns a fixed pseudo-random direction with the type of `x`. */
export const weightsLike = (x: Tensor, salt: number): Tensor =>
  withValues(
    x,
    Array.from({ length: lengthOf(x) }, (_, i) => weight(i, salt)),
  );

const worse = <T extends DerivativeComparison>(a: T | undefined, b: T): T => (a && a.excess >= b.excess ? a : b);

/**
 * Perturbs a `group` of the elements of `x` by one step in each direction. `tangent` is the actual direction after
 * rounding.
 */
function stepAround(x: Tensor, group: readonly number[], eps: number) {
  const [above, below] = [eps, -eps].map((step) => {
    const values = x.data();
    for (const [i, at] of group.entries()) values[at] += step * weight(i, 0);
    return roundedTo(x, values);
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
  return { ends: [withValues(x, above), withValues(x, below)], tangent, span };
}

/** Deals `items` into at most `count` groups, round-robin. */
const splitIntoGroups = (items: readonly number[], count: number): number[][] =>
  range(0, Math.min(count, items.length)).map((group) => items.filter((_, i) => i % count === group));

const worstOf = (probes: readonly Probe[]): Probe | undefined => probes.reduce<Probe | undefined>(worse, undefined);

/** Compares the derivatives of one function at one point with central differences. */
class DerivativeChecker {
  readonly #f: FlatFunction;
  readonly #point: readonly Tensor[];
  readonly #modes: readonly CheckMode[];
  readonly #tolerances: Tolerances;
  readonly #results: readonly Tensor[];
  /** Reverse mode differentiates the sum of the results with these weights. */
  readonly #weights: readonly TypedArray[];
  readonly #gradients: readonly TypedArray[] | undefined;
  readonly #zeroTangents: readonly Tensor[];

  constructor(f: FlatFunction, point: readonly Tensor[], modes: readonly CheckMode[], tolerances: Tolerances) {
    this.#f = f;
    this.#point = point;
    this.#modes = modes;
    this.#tolerances = tolerances;
    this.#results = f(...point);
    const cotangents = this.#results.map(weightsLike);
    this.#weights = cotangents.map(weightsOf);
    this.#gradients = modes.includes("rev") ? vjp(f, ...point)[1](cotangents).map(weightsOf) : undefined;
    this.#zeroTangents = point.map((x) => withValues(x, new Float32Array(lengthOf(x))));
  }

  /** Perturbs a `group` of the elements of one input, and returns the worst comparison. */
  probe(input: number, group: readonly number[]): Probe {
    const x = this.#point[input];
    const { ends, tangent, span } = stepAround(x, group, this.#tolerances.eps);
    const [above, below] = ends.map((end) => this.#f(...this.#point.with(input, end)).map((result) => result.data()));
    const outputTangents = this.#modes.includes("fwd")
      ? jvp(this.#f, this.#point, this.#zeroTangents.with(input, withValues(x, tangent)))[1]
      : undefined;
    let worst: DerivativeComparison = { mode: this.#modes[0], derivative: 0, difference: 0, excess: 0 };
    let sum = 0;
    let variance = 0;
    for (const [position, tensor] of this.#results.entries()) {
      const derivatives = outputTangents?.[position].data();
      for (const [element, high] of above[position].entries()) {
        const low = below[position][element];
        // A result that stays infinite, as a masked logit does, has not moved.
        const difference = high === low ? 0 : (high - low) / span;
        const noise = Number.isFinite(high + low) ? (roundingOf(tensor) * (Math.abs(high) + Math.abs(low))) / span : 0;
        sum += this.#weights[position][element] * difference;
        variance += noise ** 2;
        const forward = derivatives && this.#compare("fwd", derivatives[element], difference, noise);
        if (forward && forward.excess > worst.excess) worst = { ...forward, output: { position, tensor, element } };
      }
    }
    const gradient = this.#gradients?.[input];
    if (gradient) {
      const derivative = group.reduce((total, at) => total + gradient[at] * tangent[at], 0);
      worst = worse(worst, this.#compare("rev", derivative, sum, Math.sqrt(variance)));
    }
    return { ...worst, input, group };
  }

  /** Halves the group of a failed probe, keeping the worse half, until one element is left. */
  bisect(failed: Probe): Probe {
    if (failed.group.length === 1) return failed;
    const halves = splitIntoGroups(failed.group, 2).map((half) => this.probe(failed.input, half));
    return this.bisect(worstOf(halves) as Probe);
  }

  #compare(mode: CheckMode, derivative: number, difference: number, noise: number): DerivativeComparison {
    const { atol, rtol } = this.#tolerances;
    const error = Math.abs(derivative - difference);
    const excess = error === 0 ? 0 : error / (atol + rtol * Math.abs(difference) + noise);
    return { mode, derivative, difference, excess: Number.isNaN(excess) ? Infinity : excess };
  }
}

/** Finds the element of `point` where a derivative of `f` is furthest out of tolerance. Returns undefined if all agree. */
export function worstDisagreement(
  f: FlatFunction,
  point: readonly Tensor[],
  modes: readonly CheckMode[],
  tolerances: Tolerances,
): (Probe & { element: number }) | undefined {
  const checker = new DerivativeChecker(f, point, modes, tolerances);
  const probes = point.flatMap((x, input) =>
    splitIntoGroups(range(0, lengthOf(x)), GROUPS).map((group) => checker.probe(input, group)),
  );
  const failed = probes.filter(({ excess }) => excess > 1);
  const worst = worstOf(failed.map((probe) => checker.bisect(probe)));
  return worst && { ...worst, element: worst.group[0] };
}
