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
import { fused } from "../transforms/fused.ts";
import { vmap } from "../transforms/vmap.ts";
import type { SampleOptions } from "./continuous.ts";
import { checkSampleType, sampleShape, unitFromWords } from "./sampling.ts";
import { checkKey, childKey, countersFor, wordsOf } from "./threefry.ts";

/** From this rate on, rejection takes fewer steps than counting. */
const LARGE_RATE = 10;

/** The greatest rate whose samples are sure to fit each dtype. */
const MAX_RATES = { int32: 2e9, int64: 9e18 };

/** At a small rate, the chance of so many events is below 10⁻³⁰. */
const MAX_COUNT = 64;

/** Knuth's method: how many uniform samples can be multiplied before the product falls to `exp(-rate)`. */
function byCounting(key: Tensor[], rate: Tensor, shape: Shape): Tensor {
  // All elements share the key of each round. With those at hand, each element can stop on its own.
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

/** The logarithm of the chance of `rate + excess` events. By Stirling's series, whose large terms cancel on paper and not in float32. */
function logChance(rate: Tensor, count: Tensor, excess: Tensor): Tensor {
  const inverse = op("div", 1, count);
  const square = inverse.square();
  const correction = square
    .mul(1 / 1260)
    .sub(1 / 360)
    .mul(square)
    .add(1 / 12)
    .mul(inverse);
  const deviance = count.mul(op("log1p", excess.div(rate))).sub(excess);
  return op(
    "select",
    count.equal(0),
    rate,
    deviance
      .add(
        count
          .mul(2 * Math.PI)
          .log()
          .mul(0.5),
      )
      .add(correction),
  ).neg();
}

/** Hörmann's transformed rejection. It gives the distance from `floor(rate)`, which is exact where the count is beyond float32. */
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
      const isBelow = height.lessEqual(logChance(rate, count, offset.sub(fraction)));
      const accepts = op("or", isSure, op("and", op("not", isHopeless), isBelow));
      // As in JAX, a later sample replaces an earlier one for as long as any element has none.
      return {
        key: childKey(last.key, 0),
        offset: op("select", accepts, offset, last.offset),
        isOpen: op("and", last.isOpen, op("not", accepts)),
      };
    },
    { key, offset: filled(shape, 0, "float32"), isOpen: broadcast(isNeeded, shape) },
  ).offset;
}

interface Request {
  readonly shape: Shape;
  readonly dtype: keyof typeof MAX_RATES;
  /** Whether the rate is large, if it is one known number. */
  readonly isKnownLarge?: boolean;
}

const counts = fused(({ key, rate }: Record<"key" | "rate", Tensor>, { shape, dtype, isKnownLarge }: Request) => {
  const words = wordsOf(key);
  const isValid = op("and", rate.greaterEqual(0), rate.lessEqual(MAX_RATES[dtype]));
  const isSmall = op("and", isValid, rate.less(LARGE_RATE));
  const isLarge = op("and", isValid, op("not", isSmall));
  const small = (): Tensor => cast(byCounting(words, op("select", isSmall, rate, 0), shape), dtype);
  const large = (): Tensor => {
    // JAX's stand-in for the other rates, which has a say in the number of rounds.
    const own = op("select", isLarge, rate, 1e5);
    return cast(own, dtype).add(
      cast(
        expectingNaN(() => byRejection(words, own, shape, isLarge.any())),
        dtype,
      ),
    );
  };
  if (isKnownLarge !== undefined) return isKnownLarge ? large() : small();
  return op("select", isSmall, small(), op("select", isLarge, large(), -1));
});

/** Counts with the mean `lam`, as int32 or int64. By default the result has the shape of `lam`. */
export function poisson(key: TensorLike, lam: TensorLike, options?: SampleOptions): Tensor {
  const caller = "random.poisson";
  const checked = checkKey(caller, key);
  const { shape, dtype: asked = "int32" as DType } = checkOptions(caller, options, ["shape", "dtype"]);
  const dtype = checkSampleType(caller, asked, ["int32", "int64"] as const);
  checkRange(caller, "rate", lam, `from 0 to ${MAX_RATES[dtype]} for ${dtype}`, (x) => x >= 0 && x <= MAX_RATES[dtype]);
  const rate = toTensor(caller, lam, "float32");
  const isKnownLarge = typeof lam === "number" ? Math.fround(lam) >= LARGE_RATE : undefined;
  // A loop is compiled however small it is.
  return counts(
    Infinity,
    { key: checked, rate },
    { shape: sampleShape(caller, shape, { lam: rate }), dtype, isKnownLarge },
  );
}
