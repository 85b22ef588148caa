import {
  DataSizeValues,
  decomposition,
  Emitter,
  evaluate,
  interpretWithDataSizes,
  isInexact,
  newBuilder,
  PRIMITIVES,
  roundIfHalf,
} from "./tracefuse.js";

// A target may round some ops differently from the interpreter. To find how far that can move the final results, the
// interpreter runs again, and adds a random error to the results of each such op. All other ops stay exact, so a
// result that depends on no such op must agree bit for bit.

const EPSILON = { float16: 2 ** -10, bfloat16: 2 ** -7, float32: 2 ** -23, complex64: 2 ** -23, float64: 2 ** -52 };
const TINIEST = { float16: 2 ** -24, bfloat16: 2 ** -133, float32: 2 ** -149, complex64: 2 ** -149, float64: 5e-324 };
const LARGEST = { float16: 65504, float64: Number.MAX_VALUE };
const largestOf = (dtype) => LARGEST[dtype] ?? 3.38e38;

const kinds = (names) => new Set(names.split(" "));
const APPROXIMATED = kinds("exp expm1 log log1p sin cos tanh logistic erf erfc erfinv pow rsqrt");
const UNDERFLOWING = kinds("exp logistic erfc pow");
const SUMS = kinds("reduce_sum cumsum matmul conv overlap_add scatter:add");
const PRODUCTS = kinds("reduce_prod cumprod scatter:mul");
const FOURIER = kinds("fft rfft irfft");
const EXTREMES = kinds("reduce_min reduce_max cummin cummax scatter:min scatter:max");
const CHOICES = kinds("argmin argmax");
const RING = kinds("add sub mul convert");
const QUOTIENTS = kinds("div sqrt");
const BITWISE = kinds("select is_nan is_finite bitcast complex real imag stop_gradient check_numerics print_gradient");

const isSpecial = (value) => !Number.isFinite(value) || (value !== 0 && Math.abs(value) < 2 ** -126);
/** Whether `value` is a small multiple of 1/16. Sums of such values are exact in any order. */
const isSmallDyadic = (value) => Number.isInteger(value * 16) && Math.abs(value) < 2 ** 15;
const floats = (inputs) => inputs.filter(({ dtype }) => isInexact(dtype));

/** The results of `op` with `f` applied to each element of its float operands, in float64 where the op allows. */
function evaluateOn(op, inputs, f) {
  const wide = (dtype) => (dtype === "complex64" ? dtype : "float64");
  const changed = inputs.map((x) =>
    isInexact(x.dtype) ? { ...x, dtype: wide(x.dtype), data: Float64Array.from(x.data, f) } : x,
  );
  const { dtype, shape } = op.results[0].type;
  return evaluate(op, changed, [{ dtype: wide(dtype), shape }])[0].data;
}

/** For each element of a sum, how far another order of its terms may move it. */
function sumErrors(op, inputs, { dtype }, fastMath) {
  const sizes = evaluateOn(op, inputs, (x) => (Number.isFinite(x) ? Math.abs(x) : 0));
  const counts = evaluateOn(op, inputs, () => 1);
  // Under fastMath a convolution may use Winograd's 4 × 4 tiles, whose coefficients include the inexact 1/6.
  const isExact = !(fastMath && op.kind === "conv") && floats(inputs).every(({ data }) => data.every(isSmallDyadic));
  // On 16-bit floats, only these three ops are guaranteed to accumulate in float32.
  const step = ["reduce_sum", "matmul", "conv"].includes(op.kind) ? Math.min(EPSILON[dtype], 2 ** -23) : EPSILON[dtype];
  return (i, value) => {
    if (sizes[i] > largestOf(dtype)) return Infinity;
    if (!Number.isFinite(value) || (isExact && sizes[i] * step < 2 ** -8)) return 0;
    const underflow = sizes[i] > 0 ? counts[i] * TINIEST[dtype] : 0;
    return step * sizes[i] * Math.sqrt(counts[i] + 1) + EPSILON[dtype] * Math.abs(value) + underflow;
  };
}

/** The same for a product. In another order, a partial product may also overflow or underflow. */
function productErrors(op, inputs, { dtype }) {
  const ordinary = (value) => (value !== 0 && Number.isFinite(value) ? Math.abs(value) : 1);
  const high = evaluateOn(op, inputs, (x) => Math.max(ordinary(x), 1));
  const low = evaluateOn(op, inputs, (x) => Math.min(ordinary(x), 1));
  // The logarithm of this product is proportional to the number of factors.
  const doubled = evaluateOn(op, inputs, () => 1 + 2 ** -12);
  return (i, value) => {
    if (high[i] > largestOf(dtype) || low[i] < TINIEST[dtype] / EPSILON[dtype]) return Infinity;
    return EPSILON[dtype] * Math.abs(value) * Math.sqrt(Math.log2(doubled[i]) * 2 ** 12);
  };
}

/** The error of each result of a Fourier transform is proportional to the magnitude of its whole row. */
function fourierErrors(inputs, { dtype, shape }) {
  const length = inputs[0].shape.at(-1);
  const rows = new Float64Array(inputs[0].data.length / length);
  for (const { data } of inputs)
    for (const [i, value] of data.entries()) rows[Math.floor(i / length)] += Math.abs(value);
  return (i) => {
    const size = rows[Math.floor(i / shape.at(-1))];
    return size * length < largestOf(dtype)
      ? 4 * (EPSILON[dtype] * size + (size > 0 ? length * TINIEST[dtype] : 0))
      : Infinity;
  };
}

/** A function from the position and value of an element of `result` to its error, if the op has any. */
function errorsOf(kind, op, inputs, result, { loose, fastMath }) {
  const { dtype } = result;
  if (!isInexact(dtype)) return undefined;
  if (SUMS.has(kind)) return sumErrors(op, inputs, result, fastMath);
  if (PRODUCTS.has(kind)) return productErrors(op, inputs, result);
  if (FOURIER.has(kind)) return fourierErrors(inputs, result);
  if (EXTREMES.has(kind)) return () => 0;
  const ulps = dtype.endsWith("16") ? 1 : 3;
  const relative = (_, value) => {
    const underflow = value !== 0 || UNDERFLOWING.has(kind) ? TINIEST[dtype] : 0;
    return Number.isFinite(value) ? ulps * (EPSILON[dtype] * Math.abs(value) + underflow) : 0;
  };
  if (APPROXIMATED.has(kind) || (loose && QUOTIENTS.has(kind))) return relative;
  if (!loose || !RING.has(kind)) return undefined;
  const exact = dtype.endsWith("16") ? (value) => Number.isInteger(value) && Math.abs(value) < 64 : isSmallDyadic;
  return (i, value) =>
    exact(value) && inputs.every(({ data }) => exact(Number(data[i % data.length]))) ? 0 : relative(i, value);
}

/** Which elements of a pointwise op's result come from an element for which `test` holds. */
function reached(inputs, { shape }, test) {
  const masks = floats(inputs).map((x) => ({ dtype: "bool", shape: x.shape, data: Uint8Array.from(x.data, test) }));
  const or = { kind: "or", attributes: {}, regions: [] };
  const none = { dtype: "bool", shape, data: new Uint8Array(shape.reduce((count, size) => count * size, 1)) };
  return masks.reduce((all, mask) => evaluate(or, [all, mask], [none])[0], none).data;
}

/** Returns a predicate on the position and value of an element: whether a target may give any value at all there. */
function unspecifiedElements(kind, inputs, result, loose) {
  const met = (test) => floats(inputs).some(({ data }) => data.some(test));
  // Neither the sign nor the payload of a NaN is promised.
  if (kind === "bitcast" && met(Number.isNaN)) {
    if (result.data.length !== inputs[0].data.length) return () => true;
    return (i) => Number.isNaN(inputs[0].data[i]);
  }
  if (!loose || BITWISE.has(kind)) return undefined;
  if (EXTREMES.has(kind) || CHOICES.has(kind)) return met(isSpecial) ? () => true : undefined;
  const givesSpecial = (_, value) => isInexact(result.dtype) && isSpecial(value);
  if (SUMS.has(kind) || PRODUCTS.has(kind))
    return met((x) => isSpecial(x) && Number.isFinite(x)) ? () => true : givesSpecial;
  const { elementwise } = PRIMITIVES.get(kind.split(":")[0]);
  if (!elementwise || result.dtype === "complex64") return undefined;
  const mask = met(isSpecial) ? reached(inputs, result, isSpecial) : [];
  return (i, value) => mask[i] || givesSpecial(i, value);
}

function anything(rng, dtype) {
  if (dtype === "bool") return rng.below(2);
  if (isInexact(dtype)) return rng.pick([NaN, NaN, Infinity, -Infinity, 0, 1, -1]);
  const value = rng.pick([0, 1, 2, -1, rng.below(2 ** 32) | 0]);
  return dtype === "int64" ? BigInt(value) << BigInt(rng.pick([0, 32])) : value;
}

function perturb(op, inputs, result, rng, freedom) {
  const { loose } = freedom;
  const kind = op.kind === "scatter" ? `scatter:${op.attributes.combine}` : op.kind;
  const errorAt = errorsOf(kind, op, inputs, result, freedom);
  const isUnspecified = unspecifiedElements(kind, inputs, result, loose);
  if (!errorAt && !isUnspecified) return result;
  const unsigned = loose || !APPROXIMATED.has(kind);
  // Errors of one sign add up where scattered ones would cancel, so some runs have those.
  const bias = rng.pick([0, 0, 1, -1]);
  // Terms that cancel can leave 0 or another whole number exactly, which no random error would hit.
  const snaps = rng.chance(0.25);
  const data = result.data.map((value, i) => {
    const error = errorAt?.(i, value) ?? 0;
    if (error === Infinity || isUnspecified?.(i, value)) return rng.chance(0.8) ? anything(rng, result.dtype) : value;
    if (error > 0 && snaps) {
      const whole = Math.abs(value) <= error ? rng.pick([0, -0, Math.round(value)]) : Math.round(value);
      if (Math.abs(value - whole) <= error) return whole;
    }
    if (error > 0) return value + error * (bias ? bias * rng.random() : 2 * rng.random() - 1);
    return errorAt && unsigned && value === 0 && rng.flip() ? -value : value;
  });
  return { ...result, data: roundIfHalf(result.dtype, data) };
}

/**
 * Interprets `graph` with random rounding errors. By default these model wasm: approximated functions, the order of sums
 * and products, and the sign of a zero that results from those. `freedom.loose` models WebGPU, or two formulas for one
 * result: all arithmetic may round differently, and may give any value if it meets a NaN, an infinity or a subnormal.
 */
export function interpretPerturbed(graph, inputs, rng, freedom) {
  let runs = 0;
  const countRun = () => {
    if (++runs > 100_000) throw new Error("A perturbed loop does not end.");
  };
  const evaluatePerturbed = (op, operands, outputs, run) => {
    // Attention rounds as its products and its softmax do.
    if (op.kind === "attention") {
      const values = operands.map(({ dtype, shape }) => ({ type: { dtype, shape } }));
      return run(decomposition(new Emitter(newBuilder(op.kind)), values, op.attributes), operands);
    }
    const results = evaluate(op, operands, outputs, run);
    const sized = { ...op, results: outputs.map((type) => ({ type })) };
    return op.regions.length > 0 ? results : results.map((result) => perturb(sized, operands, result, rng, freedom));
  };
  return interpretWithDataSizes(graph, inputs, new DataSizeValues(graph), countRun, evaluatePerturbed);
}
