// An entry is the function's signature in NumPy, JAX, SciPy or optax: the required parameters, a semicolon, and the
// optional ones. It stops before the first parameter that is keyword-only there, is missing here (such as `out`), or
// differs between NumPy and JAX. So a position always means what it does in Python. A function without an entry takes
// options only by name.

type Signatures = Readonly<Record<string, string>>;

/** Assigns one signature to each of the space-separated `names`. */
const each = (names: string, signature: string): Signatures =>
  Object.fromEntries(names.split(" ").map((name) => [name, signature]));

const creation: Signatures = {
  ...each("array asarray", "data; dtype"),
  ...each("zeros ones empty", "shape; dtype"),
  ...each("zerosLike onesLike emptyLike", "x; dtype"),
  full: "shape, fillValue; dtype",
  fullLike: "x, fillValue; dtype",
  arange: "start, stop, step; dtype",
  linspace: "start, stop; num, endpoint, retstep, dtype, axis",
  logspace: "start, stop; num, endpoint, base, dtype, axis",
  geomspace: "start, stop; num, endpoint, dtype, axis",
  ...each("eye tri", "N; M, k, dtype"),
  identity: "n; dtype",
  ...each("tril triu diag diagflat", "x; k"),
  indices: "dimensions; dtype, sparse",
  diagIndices: "n; ndim",
  ...each("trilIndices triuIndices", "n; k, m"),
};

const arithmetic: Signatures = {
  ...each("isclose allclose", "x, y; rtol, atol, equalNan"),
  arrayEqual: "x, y; equalNan",
  angle: "z; deg",
  nanToNum: "x; copy, nan, posinf, neginf",
  round: "x; decimals",
  ...each("convolve correlate", "a, v; mode"),
  tensordot: "x, y; axes",
  cross: "x, y; axisa, axisb, axisc, axis",
  polyder: "p; m",
  polyint: "p; m, k",
};

const reductions: Signatures = {
  ...each("sum prod mean var std nansum nanprod nanmean nanvar nanstd", "x; axis, dtype"),
  ...each("cumsum cumprod nancumsum nancumprod", "x; axis, dtype"),
  ...each("max min all any argmax argmin ptp median nanmax nanmin nanargmax nanargmin nanmedian", "x; axis"),
  countNonzero: "x; axis, keepdims",
  average: "x; axis, weights, returned, keepdims",
  ...each("quantile percentile nanquantile nanpercentile", "x, q; axis"),
  cov: "m; y, rowvar, bias, ddof, fweights, aweights",
  corrcoef: "x; y, rowvar",
  diff: "x; n, axis, prepend, append",
  ediff1d: "x; toEnd, toBegin",
  trapezoid: "y; x, dx, axis",
  bincount: "x; weights, minlength",
  histogram: "x; bins, range",
  histogramBinEdges: "x; bins, range, weights",
};

const shapes: Signatures = {
  diagonal: "x; offset, axis1, axis2",
  trace: "x; offset, axis1, axis2, dtype",
  ...each("concatenate stack", "arrays; axis"),
  append: "x, values; axis",
  reshape: "x, shape; order",
  ravel: "x; order",
  ...each("squeeze flip", "x; axis"),
  pad: "x, padWidth; mode",
  repeat: "x, repeats; axis",
  roll: "x, shift; axis",
  rot90: "x; k, axes",
  ...each("split arraySplit", "x, indicesOrSections; axis"),
  ...each("hstack vstack dstack", "arrays; dtype"),
  take: "x, indices; axis",
  takeAlongAxis: "x, indices; axis, mode, fillValue",
  putAlongAxis: "x, indices, values, axis; inplace",
};

const sorting: Signatures = {
  ...each("sort argsort", "x; axis"),
  lexsort: "keys; axis",
  ...each("partition argpartition", "x, kth; axis"),
  compress: "condition, x; axis",
  searchsorted: "a, v; side, sorter",
  digitize: "x, bins; right",
  interp: "x, xp, fp; left, right, period",
  isin: "x, testElements; assumeUnique, invert",
  intersect1d: "x, y; assumeUnique, returnIndices",
  ...each("setdiff1d setxor1d", "x, y; assumeUnique"),
  unique: "x; returnIndex, returnInverse, returnCounts, axis",
};

const LOGSUMEXP = "x; axis, b, keepdims, returnSign, where";

const BY_NAMESPACE: Readonly<Record<string, Signatures>> = {
  np: { ...creation, ...arithmetic, ...reductions, ...shapes, ...sorting },
  "np.fft": {
    ...each("fft ifft rfft irfft hfft ihfft", "a; n, axis, norm"),
    ...each("fft2 ifft2 rfft2 irfft2 fftn ifftn rfftn irfftn", "a; s, axes, norm"),
    ...each("fftshift ifftshift", "x; axes"),
    ...each("fftfreq rfftfreq", "n; d"),
  },
  nn: {
    gelu: "x; approximate",
    leakyRelu: "x; negativeSlope",
    ...each("elu celu", "x; alpha"),
    squareplus: "x; b",
    glu: "x; axis",
    ...each("softmax logSoftmax", "x; axis, where"),
    logsumexp: LOGSUMEXP,
    logmeanexp: "x; axis, where, keepdims",
    standardize: "x; axis, mean, variance, epsilon, where",
    dotProductAttention: "query, key, value; bias, mask",
    maxPool: "x, windowShape; strides, padding",
    avgPool: "x, windowShape; strides, padding, countIncludePad",
  },
  "nn.initializers": {
    constant: "value; dtype",
    uniform: "; scale, dtype",
    normal: "; stddev, dtype",
    truncatedNormal: "; stddev, dtype, lower, upper",
    orthogonal: "; scale, columnAxis, dtype",
    varianceScaling: "scale, mode, distribution; inAxis, outAxis, batchAxis, dtype",
    ...each("glorotNormal heNormal lecunNormal xavierNormal kaimingNormal", "; inAxis, outAxis, batchAxis, dtype"),
    ...each("glorotUniform heUniform lecunUniform xavierUniform kaimingUniform", "; inAxis, outAxis, batchAxis, dtype"),
  },
  image: { resize: "image, shape, method; antialias" },
  signal: {
    ...each("convolve2d correlate2d", "in1, in2; mode"),
    // These stop before `boundary`, where null does not mean the default.
    stft: "x; fs, window, nperseg, noverlap, nfft, detrend, returnOnesided",
    istft: "Zxx; fs, window, nperseg, noverlap, nfft, inputOnesided, boundary, timeAxis, freqAxis",
  },
  ops: each(
    "segmentSum segmentProd segmentMax segmentMin",
    "data, segmentIds; numSegments, indicesAreSorted, uniqueIndices",
  ),
  lax: {
    associativeScan: "fn, elems; reverse, axis",
    scan: "f, init, xs; length, reverse, unroll",
    ...each("cumsum cumprod cummax cummin cumlogsumexp", "x; axis, reverse"),
    dynamicSliceInDim: "operand, startIndex, sliceSize; axis",
    dynamicIndexInDim: "operand, index; axis, keepdims",
    slice: "operand, startIndices, limitIndices; strides",
    conv: "lhs, rhs, windowStrides, padding; precision, preferredElementType",
    convGeneralDilated:
      "lhs, rhs, windowStrides, padding; lhsDilation, rhsDilation, dimensionNumbers, featureGroupCount, batchGroupCount, precision, preferredElementType",
    convTranspose:
      "lhs, rhs, strides, padding; rhsDilation, dimensionNumbers, transposeKernel, precision, preferredElementType",
    dotGeneral: "lhs, rhs, dimensionNumbers; precision, preferredElementType",
    batchMatmul: "lhs, rhs; precision",
    reduceWindow:
      "operand, initValue, computation, windowDimensions; windowStrides, padding, baseDilation, windowDilation",
    sort: "operand; dimension, isStable, numKeys",
    sortKeyVal: "keys, values; dimension, isStable",
  },
  linalg: {
    lu: "a; permuteL",
    qr: "a; mode",
    ...each("eigh eigvalsh", "a; UPLO"),
    svd: "a; fullMatrices, computeUv, hermitian, subsetByIndex",
    pinv: "a; rtol, hermitian",
    lstsq: "a, b; rcond",
    norm: "x; ord, axis, keepdims",
    cond: "x; p",
    solveTriangular: "a, b; trans, lower, unitDiagonal",
  },
  special: { logsumexp: LOGSUMEXP, logNdtr: "x; seriesOrder" },
  random: {
    split: "key; num",
    ...each("normal exponential gumbel bits", "key; shape, dtype"),
    uniform: "key; shape, dtype, minval, maxval",
    truncatedNormal: "key, lower, upper; shape, dtype",
    randint: "key, shape, minval, maxval; dtype",
    bernoulli: "key; p, shape",
    categorical: "key, logits; axis, shape",
    choice: "key, a; shape, replace, p, axis",
    permutation: "key, x; axis, independent",
    ...each("gamma loggamma", "key, a; shape, dtype"),
    beta: "key, a, b; shape, dtype",
    dirichlet: "key, alpha; shape, dtype",
    poisson: "key, lam; shape, dtype",
    multivariateNormal: "key, mean, cov; shape, dtype, method",
  },
  optim: {
    sgd: "learningRate; momentum, nesterov",
    ...each("adam adamw", "learningRate; b1, b2, eps, epsRoot"),
    rmsprop: "learningRate; decay, eps, initialScale, epsInSqrt, centered, momentum, nesterov, biasCorrection",
    ...each("softmaxCrossEntropy softmaxCrossEntropyWithIntegerLabels", "logits, labels; axis, where"),
    klDivergence: "logPredictions, targets; axis, where",
    trace: "decay; nesterov",
    scaleByAdam: "; b1, b2, eps, epsRoot",
    ...each("scaleByRms scaleByStddev", "; decay, eps, initialScale, epsInSqrt, biasCorrection"),
    addDecayedWeights: "; weightDecay",
    polynomialSchedule: "initValue, endValue, power, transitionSteps; transitionBegin",
    linearSchedule: "initValue, endValue, transitionSteps; transitionBegin",
    exponentialDecay: "initValue, transitionSteps, decayRate; transitionBegin, staircase, endValue",
    cosineDecaySchedule: "initValue, decaySteps; alpha, exponent",
    warmupCosineDecaySchedule: "initValue, peakValue, warmupSteps, decaySteps; endValue, exponent",
    warmupExponentialDecaySchedule:
      "initValue, peakValue, warmupSteps, transitionSteps, decayRate; transitionBegin, staircase, endValue",
  },
};

export interface CallSignature {
  /** How many arguments come before the options. */
  readonly required: number;
  /** The options that may follow them by position. */
  readonly optional: readonly string[];
}

function parse(signature: string): CallSignature {
  const [required, optional] = signature.split(";").map((names) => names.match(/\w+/g) ?? []);
  return { required: required.length, optional };
}

/** By public name, such as "np.fft.rfft". */
export const SIGNATURES: ReadonlyMap<string, CallSignature> = new Map(
  Object.entries(BY_NAMESPACE).flatMap(([namespace, signatures]) =>
    Object.entries(signatures).map(([name, signature]) => [`${namespace}.${name}`, parse(signature)] as const),
  ),
);

/** A method has the signature of its function in `np`, whose first argument is the tensor. */
export const signatureOfMethod = (name: string): CallSignature | undefined =>
  SIGNATURES.get(`np.${name === "flatten" ? "ravel" : name}`);
