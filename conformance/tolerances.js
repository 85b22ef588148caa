// The tolerances that come with the reference files, as |got − want| ≤ atol + rtol·|want|.

const EXACT = { rtol: 0, atol: 0 };
const ELEMENTWISE = { rtol: 1e-5, atol: 1e-6 };
const BY_DTYPE = {
  float16: { rtol: 4e-3, atol: 4e-3 },
  bfloat16: { rtol: 3e-2, atol: 3e-2 },
  float32: { rtol: 1e-4, atol: 1e-5 },
  complex64: { rtol: 1e-4, atol: 1e-5 },
  float64: { rtol: 1e-10, atol: 1e-12 },
};

const names = (byNamespace) =>
  new Set(Object.entries(byNamespace).flatMap(([space, list]) => list.split(/\s+/).map((name) => `${space}.${name}`)));

const MOVES_DATA = names({
  np: `reshape ravel transpose swapaxes moveaxis squeeze expandDims broadcastTo concatenate stack hstack vstack split
    arraySplit unstack pad flip roll rot90 tile repeat take takeAlongAxis tril triu diag diagonal meshgrid where zeros
    ones full zerosLike onesLike fullLike eye identity tri real imag`,
  "np.fft": "fftshift ifftshift",
  lax: `select broadcastInDim slice pad rev stopGradient dynamicSlice dynamicSliceInDim dynamicUpdateSlice iota
    bitcastConvertType`,
  random: "permutation",
  tf: `MatrixBandPart MatrixDiag MatrixDiagPart MatrixSetDiag BatchToSpace BatchToSpaceND SpaceToBatchND Bitcast
    BroadcastTo CheckNumerics ConcatV2 ConjugateTranspose DebugGradientIdentity DeepCopy DepthToSpace SpaceToDepth Empty
    EnsureShape ExpandDims IdentityN Reshape StopGradient`,
});
const CASTS_OR_PICKS = names({
  np: "astype sort max min nanmax nanmin",
  lax: "convertElementType topK cummax cummin",
  tf: "Relu ReluGrad",
});
const IS_ELEMENTWISE = names({
  np: `abs add angle arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil clip copysign cos cosh deg2rad divide
    divmod exp exp2 floor floorDivide fmax fmin fmod heaviside hypot log log10 log2 logaddexp maximum minimum multiply
    nanToNum negative power rad2deg reciprocal remainder rint round sign sin sinc sqrt square subtract tan trunc`,
});
const IS_RELATIVE_NEAR_ZERO = names({ np: "expm1 log1p sinh tanh" });
const COMPUTED_PADDING = ["mean", "median", "linear_ramp"];

/** Whether a case only copies elements, so that it does no arithmetic on them. */
export const movesData = ({ fn, options }) =>
  MOVES_DATA.has(fn) && !COMPUTED_PADDING.includes(options.mode) && options.reflectType !== "odd";

/** The tolerance of gradients, and of every result that has none of its own. */
export const toleranceOfDtype = (dtype) => BY_DTYPE[dtype] ?? EXACT;

/** The tolerance of a case's result of that dtype. */
export function toleranceOfResult(reference, dtype) {
  const { fn } = reference;
  if (movesData(reference) || CASTS_OR_PICKS.has(fn)) return EXACT;
  if (dtype === "float32" && IS_RELATIVE_NEAR_ZERO.has(fn)) return { ...ELEMENTWISE, atol: 0 };
  return dtype === "float32" && IS_ELEMENTWISE.has(fn) ? ELEMENTWISE : toleranceOfDtype(dtype);
}
