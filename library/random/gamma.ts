import { type DType, workingDType } from "../../compiler/ir/dtype.ts";
import { expectingNaN } from "../../compiler/ir/location.ts";
import { type Shape, sizeOf } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkOptions, checkShape } from "../core/arguments.ts";
import { cast, toTensor } from "../core/operands.ts";
import { checkAboveZero } from "../core/ranges.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { whileLoop } from "../lax/control/loops.ts";
import { softmax } from "../nn/softmax.ts";
import { filled, op } from "../primitives/pointwise.ts";
import { broadcast, checkBroadcastable, flattened, reshape } from "../primitives/views.ts";
import { customJvp } from "../transforms/custom.ts";
import { jitWhenLarge } from "../transforms/large-calls.ts";
import { vmap } from "../transforms/vmap.ts";
import type { SampleOptions } from "./continuous.ts";
import { logGammaDerivative } from "./gamma-derivative.ts";
import { checkSampleType, FLOAT_TYPES, normalFromUnit, sampleShape, unitFromWords } from "./sampling.ts";
import { checkKey, childKey, countersFor, splitInTwo, wordsOf } from "./threefry.ts";

// Gamma samples by Marsaglia and Tsang's method. Each element has its own key, which is split as JAX splits it.

/** Makes one attempt at a sample, given the key of its round and the key of its normal variate within that round. */
function attempt(round: Tensor[], variate: Tensor[], d: Tensor) {
  const z = normalFromUnit(unitFromWords(childKey(variate, 1), 0, d.dtype));
  const u = unitFromWords(childKey(round, 2), 0, d.dtype);
  const root = z.mul(op("div", 1 / 3, d.sqrt())).add(1);
  const cube = root.mul(root).mul(root);
  const square = z.square();
  const isSqueezed = u.greaterEqual(op("sub", 1, square.square().mul(0.0331)));
  const isAbove = u.log().greaterEqual(square.mul(0.5).add(d.mul(op("sub", 1, cube).add(cube.log()))));
  // NaN fails every comparison, and so ends the loop.
  return { round, variate, cube, isRejected: op("or", cube.lessEqual(0), op("and", isSqueezed, isAbove)) };
}

type Attempt = ReturnType<typeof attempt>;

/**
 * Makes the next attempt. A variate that gave no positive cube is drawn again within its round. Any other rejection
 * starts a new round.
 */
function retry({ round, variate, cube }: Attempt, d: Tensor): Attempt {
  const stays = cube.lessEqual(0);
  const either = (same: Tensor[], other: Tensor[]) => same.map((word, i) => op("select", stays, word, other[i]));
  const next = childKey(round, 0);
  return attempt(either(round, next), childKey(either(variate, next), cast(op("not", stays), "uint32")), d);
}

interface GammaForm {
  /** Whether to return the logarithms of the samples. */
  readonly inLogs: boolean;
  /** Whether a shape may be below 1. */
  readonly mayBeSmall: boolean;
}

function drawOne(key: Tensor[], a: Tensor, { inLogs, mayBeSmall }: GammaForm): Tensor {
  // For a < 1, draw with the shape a + 1, and multiply by a uniform sample to the power 1 / a.
  const isSmall = a.less(1);
  const d = op("select", isSmall, a.add(1), a).sub(1 / 3);
  // Start from a dummy rejection with the element's own key, so that the first retry is the first real round.
  const start = { round: key, variate: key, cube: filled([], 1, a.dtype), isRejected: filled([], 1, "bool") };
  const { cube } = whileLoop(
    (last) => last.isRejected,
    (last) => retry(last, d),
    start,
  );
  const sample = inLogs ? d.log().add(cube.log()) : d.mul(cube);
  if (!mayBeSmall) return sample;
  const logUnit = op("log1p", unitFromWords(childKey(key, 1), 0, a.dtype).neg());
  const logBoost = op("select", op("and", isSmall, logUnit.less(0)), logUnit.div(a), 0);
  return op("select", a.less(0), Number.NaN, inLogs ? sample.add(logBoost) : sample.mul(logBoost.exp()));
}

function drawAll(key: Tensor, a: Tensor, form: GammaForm): Tensor {
  const keys = childKey(wordsOf(key), countersFor([sizeOf(a.type)]));
  const each = vmap((own: Tensor[], shape: Tensor) => drawOne(own, shape, form));
  const samples = expectingNaN(() => each(keys, flattened(a)));
  return reshape(samples, a.type.shape);
}

/** Draws a sample for each element of `a`, differentiably in `a`. */
function gammaSamples(key: Tensor, a: Tensor, form: GammaForm): Tensor {
  const sampler = customJvp(
    (own: Tensor, shapes: Tensor) => drawAll(own, shapes, form),
    ([own, shapes], [, tangent]) => {
      const logs = drawAll(own, shapes, { ...form, inLogs: true });
      const slope = logGammaDerivative(shapes, logs);
      if (form.inLogs) return [logs, tangent.mul(slope)];
      const samples = drawAll(own, shapes, form);
      return [samples, tangent.mul(op("select", samples.equal(0), 0, slope).mul(samples))];
    },
  );
  return sampler(key, a);
}

function readArguments(
  caller: string,
  key: TensorLike,
  options: SampleOptions | undefined,
  given: Record<string, TensorLike>,
) {
  const checked = checkKey(caller, key);
  const { shape, dtype = "float32" } = checkOptions(caller, options, ["shape", "dtype"]);
  // Rejection in 16 bits would be biased.
  const wide = workingDType(checkSampleType(caller, dtype, FLOAT_TYPES));
  const parameters: Record<string, Tensor> = {};
  for (const [name, value] of Object.entries(given)) {
    checkAboveZero(caller, `parameter ${name}`, value);
    parameters[name] = toTensor(caller, value, wide);
  }
  const mayBeSmall = Object.values(given).some((value) => typeof value !== "number" || value < 1);
  return { key: checked, parameters, shape, dtype, mayBeSmall };
}

type GammaRequest = GammaForm & { readonly shape: Shape; readonly dtype: DType };

// An eager loop is compiled however small it is, so callers pass `Infinity` as the work to always compile these.

const gammas = jitWhenLarge(({ key, a }: Record<string, Tensor>, request: GammaRequest) =>
  cast(gammaSamples(key, broadcast(a, request.shape), request), request.dtype),
);

const betas = jitWhenLarge(({ key, a, b }: Record<string, Tensor>, request: GammaRequest) => {
  const keys = splitInTwo(key);
  const [logA, logB] = [a, b].map((shapes, i) => gammaSamples(keys[i], broadcast(shapes, request.shape), request));
  return cast(op("logistic", logA.sub(logB)), request.dtype);
});

const dirichlets = jitWhenLarge(({ key, alpha }: Record<string, Tensor>, request: GammaRequest) =>
  cast(softmax(gammaSamples(key, broadcast(alpha, request.shape), request)), request.dtype),
);

function sampleGamma(
  caller: string,
  inLogs: boolean,
  given: TensorLike,
  a: TensorLike,
  options?: SampleOptions,
): Tensor {
  const { key, parameters, shape, ...rest } = readArguments(caller, given, options, { a });
  return gammas(Infinity, { key, ...parameters }, { ...rest, inLogs, shape: sampleShape(caller, shape, parameters) });
}

/**
 * Draws from the gamma distribution with shape `a` and scale 1. By default there is a sample for each element of `a`.
 */
export const gamma = (key: TensorLike, a: TensorLike, options?: SampleOptions): Tensor =>
  sampleGamma("random.gamma", false, key, a, options);

/** Draws the logarithms of `gamma` samples, which do not underflow for a small `a`. */
export const loggamma = (key: TensorLike, a: TensorLike, options?: SampleOptions): Tensor =>
  sampleGamma("random.loggamma", true, key, a, options);

/**
 * Draws from the beta distribution, whose mean is `a / (a + b)`. By default the result has the shape that `a` and `b`
 * broadcast to.
 */
export function beta(key: TensorLike, a: TensorLike, b: TensorLike, options?: SampleOptions): Tensor {
  const caller = "random.beta";
  const { key: checked, parameters, shape, ...rest } = readArguments(caller, key, options, { a, b });
  return betas(
    Infinity,
    { key: checked, ...parameters },
    { ...rest, inLogs: true, shape: sampleShape(caller, shape, parameters) },
  );
}

/**
 * Draws vectors that sum to 1, with the concentrations along the last axis of `alpha`. `shape` does not include that
 * axis.
 */
export function dirichlet(key: TensorLike, alpha: TensorLike, options?: SampleOptions): Tensor {
  const caller = "random.dirichlet";
  const { key: checked, parameters, shape, ...rest } = readArguments(caller, key, options, { alpha });
  const own = parameters.alpha.type.shape;
  if (own.length === 0) shapeMismatch(caller, "a vector of concentrations", [own]);
  const sizes = shape === undefined || shape === null ? own : [...checkShape(caller, shape), ...own.slice(-1)];
  checkBroadcastable(caller, "alpha", parameters.alpha, sizes);
  return dirichlets(Infinity, { key: checked, ...parameters }, { ...rest, inLogs: true, shape: sizes });
}
