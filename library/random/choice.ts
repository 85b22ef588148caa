import { type Dim, productOf } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkAxis, checkFlag, checkOptions, checkShape, type ShapeLike } from "../core/arguments.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { assert } from "../debug/index.ts";
import { gather } from "../indexing/gather.ts";
import { foriLoop } from "../lax/control/loops.ts";
import { argsort } from "../np/sorting/sort.ts";
import { cumulate } from "../primitives/cumulative.ts";
import { filled, op, toFloat } from "../primitives/pointwise.ts";
import { toWorkingDType } from "../primitives/reduce.ts";
import { entriesAt } from "../primitives/sort.ts";
import { iota, mayMatch, narrow, reshape, unifyAxes } from "../primitives/views.ts";
import { randint } from "./discrete.ts";
import { gumbelSamples, unitSamples } from "./sampling.ts";
import { shuffle, toPopulation } from "./shuffling.ts";
import { checkKey } from "./threefry.ts";

export interface ChoiceOptions {
  /** The shape of the draws, which replaces `axis` in the result. The default is `[]`, a single draw. */
  readonly shape?: ShapeLike;
  /** Whether an entry can be drawn more than once. The default is true. */
  readonly replace?: boolean;
  /** A weight for each entry. By default they are equal. */
  readonly p?: TensorLike | null;
  /** The axis to draw along. The default is 0. */
  readonly axis?: number;
}

/** A size has at most this many bits, so that a position plus a stride still fits int32. */
const SIZE_BITS = 30;

/** Applies `step` once for each power of two below `size`, from the largest down. */
function overStrides(size: Dim, start: Tensor, step: (state: Tensor, stride: Tensor | number) => Tensor): Tensor {
  if (typeof size !== "number") {
    return foriLoop(0, SIZE_BITS, (i, state) => step(state, op("shift_right_logical", 2 ** (SIZE_BITS - 1), i)), start);
  }
  let state = start;
  for (let stride = (2 ** Math.ceil(Math.log2(size))) >> 1; stride > 0; stride >>= 1) state = step(state, stride);
  return state;
}

/**
 * For each of `fractions`, finds the first entry at which the running sum of `weights` reaches that fraction of their
 * total.
 */
function quantiles(weights: Tensor, fractions: Tensor): Tensor {
  const [size] = weights.type.shape;
  // The sum stays level over a weight of 0, so such an entry is never the first to reach a target.
  const sums = cumulate("sum", weights, 0);
  const targets = entriesAt(sums, filled([], size, "int32")).mul(fractions);
  return overStrides(size, filled(fractions.type.shape, 0, "int32"), (passed, stride) => {
    const further = passed.add(stride);
    const reached = entriesAt(sums, further.sub(1));
    // With tiny weights a target can underflow to 0, which the leading zeros would reach.
    return op("select", op("or", reached.less(targets), reached.equal(0)), further, passed);
  });
}

/** Draws entries of `a` along an axis. If `a` is a size, draws int32 numbers below it. */
export function choice(key: TensorLike, a: TensorLike, options?: ChoiceOptions): Tensor {
  const caller = "random.choice";
  const checked = checkKey(caller, key);
  const {
    shape = [],
    replace = true,
    p = null,
    axis = 0,
  } = checkOptions(caller, options, ["shape", "replace", "p", "axis"]);
  const items = toPopulation(caller, a);
  const along = checkAxis(caller, axis, items.ndim);
  const sizes = checkShape(caller, shape);
  const size = items.type.shape[along];
  const draws = productOf(sizes);
  checkFlag(caller, "replace", replace);
  if (typeof size === "number" && typeof draws === "number" && draws > size && (!replace || size === 0)) {
    fail(
      "invalid-argument",
      `${caller} cannot draw ${draws} from ${size} entries${replace ? "" : " without replacement"}.`,
    );
  }
  let weights = p === null ? undefined : op("stop_gradient", toWorkingDType(toFloat(caller, p)));
  if (weights && !mayMatch(weights.type.shape, [size])) {
    shapeMismatch(caller, `a weight for each entry, ${formatShape([size])}`, [weights.type.shape]);
  }
  weights &&= unifyAxes(weights, [0], items, [along])[0];

  const positions = (): Tensor => {
    if (draws === 0) return filled(sizes, 0, "int32");
    if (replace && !weights) return randint(checked, sizes, 0, size);
    if (replace && weights) return quantiles(weights, op("sub", 1, unitSamples(checked, sizes, weights.dtype)));
    if (weights) {
      const enough = weights.greater(0).sum().greaterEqual(draws);
      assert(enough, `${caller} cannot draw more entries without replacement than have a weight above 0.`);
    }
    const order = weights
      ? argsort(gumbelSamples(checked, [size], weights.dtype).add(weights.log()), { descending: true })
      : shuffle(checked, iota([size], 0), 0);
    return reshape(narrow(order, 0, 0, draws), sizes);
  };
  return gather(caller, items, [along], [positions()], along);
}
