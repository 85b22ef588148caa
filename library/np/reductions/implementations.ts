import { DTYPES, type DType, workingDType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape, pick } from "../../../compiler/ir/types.ts";
import { checkDType, checkFlag } from "../../core/arguments.ts";
import { apply } from "../../core/dispatch.ts";
import { cast, resultType, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { partsOf } from "../../primitives/complex-arithmetic.ts";
import { boolToInt32, checkKind, checkReal, op, toScalar } from "../../primitives/pointwise.ts";
import { combine, extremeOrIdentity, inWorkingDType, type ReductionKind, reduce } from "../../primitives/reduce.ts";
import { alongAxis, checkBroadcastable, restoreAxes } from "../../primitives/views.ts";
import type { ArgExtremeOptions, ExtremeOptions, MeanOptions, SumOptions, VarianceOptions } from "./basic.ts";
import { planReduction } from "./plan.ts";

// The implementations of the reductions, shared by the plain functions and those that skip NaN.

const withInitial = (caller: string, reduction: ReductionKind, result: Tensor, initial?: TensorLike): Tensor =>
  initial === undefined ? result : combine(reduction, result, toScalar(caller, "initial value", initial, result.dtype));

/** Returns the dtype in which to sum `dtype`: bools and narrow integers are widened to 32 bits. */
export function sumDType(dtype: DType): DType {
  const { kind, bits } = DTYPES[dtype];
  if (bits >= 32 || kind === "float") return dtype;
  return kind === "unsigned" ? "uint32" : "int32";
}

export function sumOrProd(caller: string, reduction: "sum" | "prod", x: TensorLike, options: SumOptions): Tensor {
  const a = toTensor(caller, x);
  const widens = checkFlag(caller, "promoteIntegers", options.promoteIntegers ?? true);
  const dtype = checkDType(caller, options.dtype ?? (widens ? sumDType(a.dtype) : a.dtype));
  const { axes, masked, finish } = planReduction(caller, a, options);
  const total = inWorkingDType(cast(a, dtype), (terms) =>
    withInitial(caller, reduction, reduce(reduction, masked(reduction, terms), axes), options.initial),
  );
  return finish(total);
}

function checkNotEmpty(caller: string, x: Tensor, axes: readonly number[], advice = ""): void {
  if (!pick(x.type.shape, axes).includes(0)) return;
  const shape = formatShape(x.type.shape);
  fail("shape-mismatch", `${caller} has no answer over an empty axis, but got the shape ${shape}.${advice}`);
}

export function minOrMax(caller: string, reduction: "min" | "max", x: TensorLike, options: ExtremeOptions): Tensor {
  const a = checkReal(caller, toTensor(caller, x));
  const { axes, masked, finish } = planReduction(caller, a, options);
  if (options.initial === undefined) {
    if (options.where !== undefined) fail("invalid-option", `${caller} needs the option initial along with where.`);
    checkNotEmpty(caller, a, axes, " Give it the option initial.");
    return finish(reduce(reduction, a, axes));
  }
  const found = extremeOrIdentity(reduction, masked(reduction, a), axes);
  return finish(withInitial(caller, reduction, found, options.initial));
}

export function computeMean(caller: string, x: TensorLike, options: MeanOptions, skipNaN = false): Tensor {
  const dtype = options.dtype === undefined ? resultType(caller, [x], "float") : checkDType(caller, options.dtype);
  const given = toTensor(caller, x, options.dtype === undefined ? dtype : undefined);
  const a = boolToInt32(cast(given, workingDType(dtype)));
  const { axes, masked, count, finish } = planReduction(caller, given, options, skipNaN);
  return finish(cast(op("div", reduce("sum", masked("sum", a), axes), count(a.dtype)), dtype));
}

/** Returns the variance, or with `root` the standard deviation. For complex values it is real. */
export function computeVariance(
  caller: string,
  x: TensorLike,
  options: VarianceOptions,
  { skipNaN = false, root = false } = {},
): Tensor {
  if (options.correction !== undefined && (options.ddof ?? 0) !== 0)
    fail("invalid-option", `${caller} takes the option ddof or the option correction, but got both.`);
  const ddof = options.correction ?? options.ddof ?? 0;
  const own = resultType(caller, [x], "float");
  const dtype = options.dtype === undefined ? own : checkDType(caller, options.dtype);
  const workDType = own === "complex64" ? own : workingDType(dtype);
  const a = checkKind(caller, toTensor(caller, x, workDType), ["float", "complex"]);
  const { axes, masked, count, finish } = planReduction(caller, a, options, skipNaN);
  const centre =
    options.mean === undefined
      ? restoreAxes(op("div", reduce("sum", masked("sum", a), axes), count(a.dtype)), a.type.shape, axes)
      : checkBroadcastable(caller, "the option mean", toTensor(caller, options.mean, a.dtype), a.type.shape);
  const distances = masked("sum", a.sub(centre));
  const parts = a.dtype === "complex64" ? partsOf(distances) : [distances];
  const squaredDistances = parts.map((part) => part.square()).reduce((p, q) => p.add(q));
  const squares = reduce("sum", squaredDistances, axes);
  let divisor = count(squares.dtype);
  if (ddof !== 0) {
    divisor = op("sub", divisor, toScalar(caller, "ddof", ddof, squares.dtype));
    divisor = op("select", op("gt", divisor, 0), divisor, Number.NaN);
  }
  const variance = finish(op("div", squares, divisor));
  return cast(root ? variance.sqrt() : variance, options.dtype ?? (own === "complex64" ? "float32" : own));
}

export function argExtreme(
  caller: string,
  kind: "argmin" | "argmax",
  x: TensorLike,
  options: ArgExtremeOptions,
): Tensor {
  const a = checkReal(caller, toTensor(caller, x));
  const [searched, axis] = alongAxis(caller, a, options.axis ?? null);
  const { axes, finish } = planReduction(caller, a, options);
  checkNotEmpty(caller, a, axes);
  return finish(apply(kind, [searched], { axis }));
}
