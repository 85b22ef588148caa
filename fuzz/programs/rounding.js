import {
  BoundSizes,
  decomposition,
  Emitter,
  evaluate,
  interpretBinding,
  isInexact,
  newBuilder,
  PRIMITIVES,
  rounded,
} from "./compiler.js";

// A target may round some ops in another way than the interpreter. To learn how far that can move a result, through
// whatever follows, the interpreter is run again with each of those roundings disturbed at random. Every other op
// stays exact, so a result that no such op reaches must agree to the bit.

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

const isOdd = (value) => !Number.isFinite(value) || (value !== 0 && Math.abs(value) < 2 ** -126);
const isShort = (value) => Number.isInteger(value * 16) && Math.abs(value) < 2 ** 15;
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
  const [sizes, counts] = [(x) => (Number.isFinite(x) ? Math.abs(x) : 0), () => 1].map((f) =>
    evaluateOn(op, inputs, f),
  );
  // Short numbers add up exactly in any order, but not through the sixths in Winograd's 4 × 4 tiles.
  const short = !(fastMath && op.kind === "conv") && floats(inputs).every(({ data }) => data.every(isShort));
  // Of the sums in 16 bits, only a reduction and a product are sure to be taken in 32.
  const step = ["reduce_sum", "matmul", "conv"].includes(op.kind) ? Math.min(EPSILON[dtype], 2 ** -23) : EPSILON[dtype];
  return (i, value) => {
    if (sizes[i] > largestOf(dtype)) return Infinity;
    if (!Number.isFinite(value) || (short && sizes[i] * step < 2 ** -8)) return 0;
    const underflow = sizes[i] > 0 ? counts[i] * TINIEST[dtype] : 0;
    return step * sizes[i] * Math.sqrt(counts[i] + 1) + EPSILON[dtype] * Math.abs(value) + underflow;
  };
}

/** The same for a product, some part of which may also overflow or vanish. */
function productErrors(op, inputs, { dtype }) {
  const ordinary = (value) => (value !== 0 && Number.isFinite(value) ? Math.abs(value) : 1);
  const [high, low, doubled] = [
    (x) => Math.max(ordinary(x), 1),
    (x) => Math.min(ordinary(x), 1),
    () => 1 + 2 ** -12,
  ].map((f) => evaluateOn(op, inputs, f));
  return (i, value) => {
    if (high[i] > largestOf(dtype) || low[i] < TINIEST[dtype] / EPSILON[dtype]) return Infinity;
    return EPSILON[dtype] * Math.abs(value) * Math.sqrt(Math.log2(doubled[i]) * 2 ** 12);
  };
}

/** Each result of a Fourier transform errs by a share of its whole row. */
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
  const exact = dtype.endsWith("16") ? (value) => Number.isInteger(value) && Math.abs(value) < 64 : isShort;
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

/** A function of the position and value of an element that says whether it may be anything at all. */
function freedomOf(kind, inputs, result, loose) {
  const met = (test) => floats(inputs).some(({ data }) => data.some(test));
  // Neither the sign nor the payload of a NaN is promised.
  if (kind === "bitcast" && met(Number.isNaN)) {
    if (result.data.length !== inputs[0].data.length) return () => true;
    return (i) => Number.isNaN(inputs[0].data[i]);
  }
  if (!loose || BITWISE.has(kind)) return undefined;
  if (EXTREMES.has(kind) || CHOICES.has(kind)) return met(isOdd) ? () => true : undefined;
  const odd = (_, value) => isInexact(result.dtype) && isOdd(value);
  if (SUMS.has(kind) || PRODUCTS.has(kind)) return met((x) => isOdd(x) && Number.isFinite(x)) ? () => true : odd;
  const { elementwise } = PRIMITIVES.get(kind.split(":")[0]);
  if (!elementwise || result.dtype === "complex64") return undefined;
  const mask = met(isOdd) ? reached(inputs, result, isOdd) : [];
  return (i, value) => mask[i] || odd(i, value);
}

function anything(dice, dtype) {
  if (dtype === "bool") return dice.below(2);
  if (isInexact(dtype)) return dice.pick([NaN, NaN, Infinity, -Infinity, 0, 1, -1]);
  const value = dice.pick([0, 1, 2, -1, dice.below(2 ** 32) | 0]);
  return dtype === "int64" ? BigInt(value) << BigInt(dice.pick([0, 32])) : value;
}

function disturb(op, inputs, result, dice, licence) {
  const { loose } = licence;
  const kind = op.kind === "scatter" ? `scatter:${op.attributes.combine}` : op.kind;
  const errorAt = errorsOf(kind, op, inputs, result, licence);
  const isFree = freedomOf(kind, inputs, result, loose);
  if (!errorAt && !isFree) return result;
  const unsigned = loose || !APPROXIMATED.has(kind);
  // Errors of one sign add up where scattered ones would cancel, so some runs have those.
  const bias = dice.pick([0, 0, 1, -1]);
  // Terms that cancel can leave 0 or another whole number exactly, which no random error would hit.
  const snaps = dice.chance(0.25);
  const data = result.data.map((value, i) => {
    const error = errorAt?.(i, value) ?? 0;
    if (error === Infinity || isFree?.(i, value)) return dice.chance(0.8) ? anything(dice, result.dtype) : value;
    if (error > 0 && snaps) {
      const whole = Math.abs(value) <= error ? dice.pick([0, -0, Math.round(value)]) : Math.round(value);
      if (Math.abs(value - whole) <= error) return whole;
    }
    if (error > 0) return value + error * (bias ? bias * dice.random() : 2 * dice.random() - 1);
    return errorAt && unsigned && value === 0 && dice.flip() ? -value : value;
  });
  return { ...result, data: rounded(result.dtype, data) };
}

/**
 * The results of `graph` with its roundings disturbed. On wasm those are the approximated functions, the order of sums
 * and products, and the sign of a zero that comes of one. If `licence.loose`, all arithmetic rounds freely, and gives anything
 * where it meets a NaN, an infinity or a subnormal: so it is on WebGPU, and between two ways to write one result.
 */
export function interpretDisturbed(graph, inputs, dice, licence) {
  let runs = 0;
  const countRun = () => {
    if (++runs > 100_000) throw new Error("A disturbed loop does not end.");
  };
  const evaluateDisturbed = (op, operands, outputs, run) => {
    // Attention rounds as its products and its softmax do.
    if (op.kind === "attention") {
      const values = operands.map(({ dtype, shape }) => ({ type: { dtype, shape } }));
      return run(decomposition(new Emitter(newBuilder(op.kind)), values, op.attributes), operands);
    }
    const results = evaluate(op, operands, outputs, run);
    const sized = { ...op, results: outputs.map((type) => ({ type })) };
    return op.regions.length > 0 ? results : results.map((result) => disturb(sized, operands, result, dice, licence));
  };
  return interpretBinding(graph, inputs, new BoundSizes(graph), countRun, evaluateDisturbed);
}
