import { productOf } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { expectingNaN } from "../../compiler/ir/location.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import { checkOptions } from "../core/arguments.ts";
import { cast, toTensor } from "../core/operands.ts";
import { checkRange } from "../core/ranges.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { scan, whileLoop } from "../lax/control/loops.ts";
import { filled, op } from "../primitives/pointwise.ts";
import { broadcast, flattened, reshape } from "../primitives/views.ts";
import { jitWhenLarge } from "../transforms/large-calls.ts";
import { vmap } from "../transforms/vmap.ts";
import type { SampleOptions } from "./continuous.ts";
import { checkSampleType, sampleShape, unitFromWords } from "./sampling.ts";
import { checkKey, childKey, countersFor, wordsOf } from "./threefry.ts";

/** From this rate on, rejection takes fewer steps than counting. */
const LARGE_RATE = 10;

/** The greatest rate whose samples are sure to fit each dtype. */
const MAX_RATES = { int32: 2e9, int64: 9e18 };

/** At a small rate, the probability of this many events is below 10⁻³⁰. */
const MAX_COUNT = 64;

/** Knuth's method: how many uniform samples can be multiplied before the product falls to `exp(-rate)`. */
function byCounting(key: Tensor[], rate: Tensor, shape: Shape): Tensor {
  // All elements share the key of each round. Computing those keys first lets each element stop on its own.
  const [, roundKeys] = scan((words) => [childKey(words, 0), childKey(words, 1)], key, null, { length: MAX_COUNT });
  const countFor = (counter: Tensor, floor: Tensor): Tensor =>
    whileLoop(
      ({ product }) => product.greater(floor),
      ({ product, rounds }) => {
        const words = roundKeys.map((word) => word.get(rounds));
        return { product: product.mul(unitFromWords(words, counter, "float32")), rounds: rounds.add(1) };
      },
      { product: filled([], 1, "float32"), rounds: filled([], 0, "int32") },
    ).rounds;
  const rounds = vmap(countFor)(countersFor([productOf(shape)]), flattened(broadcast(rate.neg().exp(), shape)));
  return reshape(op("max", rounds.sub(1), 0), shape);
}

/**
 * Returns the log probability of `count = rate + excess` events. It uses Stirling's series with the large terms
 * cancelled analytically, since they would not cancel in float32.
 */
function logProbability(rate: Tensor, count: Tensor, excess: Tensor): Tensor {
  const inverse = op("div", 1, count);
  const square = inverse.square();
  const correction = square
    .mul(1 / 1260)
    .sub(1 / 360)
    .mul(square)
    .add(1 / 12)
    .mul(inverse);
  const deviance = count.mul(op("log1p", excess.div(rate))).sub(excess);
  const isZero = count.equal(0);
  const halfLog = op("log", count.mul(2 * Math.PI)).mul(0.5);
  return op("select", isZero, rate, deviance.add(halfLog).add(correction)).neg();
}

/**
 * Hörmann's transformed rejection. Returns the offset from `floor(rate)`, which stays exact when the count is too large
 * for float32.
 */
function byRejection(key: Tensor[], rate: Tensor, shape: Shape, isNeeded: Tensor): Tensor {
  const whole = rate.floor();
  const fraction = rate.sub(whole);
  const b = rate.sqrt().mul(2.53).add(0.931);
  const a = b.mul(0.02483).sub(0.059);
  const hatScale = op("div", 1.1328, b.sub(3.4)).add(1.1239);
  const squeeze = op("sub", 0.9277, op("div", 3.6224, b.sub(2)));
  return whileLoop(
    ({ isOpen }) => isOpen.any(),
    (last) => {
      const [first, v] = [1, 2].map((i) => unitFromWords(childKey(last.key, i), countersFor(shape), "float32"));
      const u = first.sub(0.5);
      const margin = op("sub", 0.5, u.abs());
      const offset = a.mul(2).div(margin).add(b).mul(u).add(fraction).add(0.43).floor();
      const count = whole.add(offset);
      const isSure = op("and", margin.greaterEqual(0.07), v.lessEqual(squeeze));
      const isHopeless = op("or", count.less(0), op("and", margin.less(0.013), v.greater(margin)));
      const height = v.mul(hatScale).div(a.div(margin.square()).add(b)).log();
      const isBelow = height.lessEqual(logProbability(rate, count, offset.sub(fraction)));
      const accepts = op("or", isSure, op("and", op("not", isHopeless), isBelow));
      // As in JAX, a later sample replaces an earlier one until every element has one.
      return {
        key: childKey(last.key, 0),
        offset: op("select", accepts, offset, last.offset),
        isOpen: op("and", last.isOpen, op("not", accepts)),
      };
    },
    { key, offset: filled(shape, 0, "float32"), isOpen: broadcast(isNeeded, shape) },
  ).offset;
}

interface PoissonRequest {
  readonly shape: Shape;
  readonly dtype: keyof typeof MAX_RATES;
  /** Whether the rate is large, if it is one known number. */
  readonly isKnownLarge?: boolean;
}

const counts = jitWhenLarge(
  ({ key, rate }: Record<"key" | "rate", Tensor>, { shape, dtype, isKnownLarge }: PoissonRequest) => {
    const words = wordsOf(key);
    const isValid = op("and", rate.greaterEqual(0), rate.lessEqual(MAX_RATES[dtype]));
    const isSmall = op("and", isValid, rate.less(LARGE_RATE));
    const isLarge = op("and", isValid, op("not", isSmall));
    const small = (): Tensor => cast(byCounting(words, op("select", isSmall, rate, 0), shape), dtype);
    const large = (): Tensor => {
      // JAX uses this dummy value for the other rates. It affects the number of rounds, and so the samples.
      const own = op("select", isLarge, rate, 1e5);
      const whole = cast(own, dtype);
      const offset = expectingNaN(() => byRejection(words, own, shape, isLarge.any()));
      return whole.add(cast(offset, dtype));
    };
    if (isKnownLarge !== undefined) return isKnownLarge ? large() : small();
    return op("select", isSmall, small(), op("select", isLarge, large(), -1));
  },
);

/**
 * Draws counts from the Poisson distribution with mean `lam`, as int32 or int64. By default the result has the shape of
 * `lam`.
 */
export function poisson(key: TensorLike, lam: TensorLike, options?: SampleOptions): Tensor {
  const caller = "random.poisson";
  const checked = checkKey(caller, key);
  const { shape, dtype: asked = "int32" as DType } = checkOptions(caller, options, ["shape", "dtype"]);
  const dtype = checkSampleType(caller, asked, ["int32", "int64"] as const);
  checkRange(caller, "rate", lam, `from 0 to ${MAX_RATES[dtype]} for ${dtype}`, (x) => x >= 0 && x <= MAX_RATES[dtype]);
  const rate = toTensor(caller, lam, "float32");
  const isKnownLarge = typeof lam === "number" ? Math.fround(lam) >= LARGE_RATE : undefined;
  // An eager loop is compiled however small it is, so always compile.
  return counts(
    Infinity,
    { key: checked, rate },
    { shape: sampleShape(caller, shape, { lam: rate }), dtype, isKnownLarge },
  );
}
