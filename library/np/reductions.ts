import { productOf } from "../../compiler/ir/dim.ts";
import { DTYPES, type DType, isInexact } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape, pick, sizeOf } from "../../compiler/ir/types.ts";
import { checkAxis, checkDType, checkFlag, checkOptions, isPlainObject } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import { checkKind, numeric, op, toBool, toFloat, toScalar } from "../core/pointwise.ts";
import { type Axis, combine, identityOf, type Reduction, reduce, reducedAxes } from "../core/reduce.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { checkedBroadcast, keepAxes, reshape } from "../core/views.ts";
import { extremeOrIdentity } from "./extremes.ts";

export interface ReduceOptions {
  /** The default is every axis. */
  readonly axis?: Axis;
  /** Leaves each reduced axis in the result, with one entry. */
  readonly keepdims?: boolean;
  /** A bool tensor that says which elements count. */
  readonly where?: TensorLike;
}

export interface ExtremeOptions extends ReduceOptions {
  /** One more value to take in. */
  readonly initial?: TensorLike;
}

export interface MeanOptions extends ReduceOptions {
  /** The dtype to compute in. */
  readonly dtype?: DType;
}

export interface SumOptions extends ExtremeOptions, MeanOptions {}

export interface VarianceOptions extends MeanOptions {
  /** The divisor is the count less this. The default is 0. */
  readonly ddof?: number;
}

export interface ArgExtremeOptions {
  /** The default is to search the flattened tensor. */
  readonly axis?: number | null;
  /** Leaves the searched axis in the result, with one entry. */
  readonly keepdims?: boolean;
}

/** What follows the tensor in a call of a reduction: options, or an axis and then the other options. */
export type ReduceArguments<Options extends { readonly axis?: Axis }> =
  [options?: Options] | [axis: Options["axis"], options?: Omit<Options, "axis">];

type AnyOptions = SumOptions & VarianceOptions;

function readOptions(caller: string, [first, second]: readonly unknown[], known: (keyof AnyOptions)[]): AnyOptions {
  if (isPlainObject(first) && isPlainObject(second))
    fail("invalid-option", `${caller} takes one object of options, but got two.`);
  if (isPlainObject(first)) return checkOptions<AnyOptions>(caller, first, ["axis", "keepdims", ...known]);
  return { ...checkOptions(caller, second as AnyOptions, ["keepdims", ...known]), axis: first as Axis };
}

/** The parts of a call that every reduction treats alike. */
function plan(caller: string, x: Tensor, { axis, keepdims = false, where }: ReduceOptions) {
  const { shape } = x.type;
  const axes = reducedAxes(caller, axis, x);
  const keep = checkFlag(caller, "keepdims", keepdims);
  const mask =
    where === undefined ? undefined : checkedBroadcast(caller, "the option where", toBool(caller, where), shape);
  return {
    axes,
    /** `values`, with the identity of `reduction` in place of those that do not count. */
    masked: (reduction: Reduction, values: Tensor): Tensor =>
      mask ? op("select", mask, values, identityOf(reduction, values.dtype)) : values,
    count: (dtype: DType): Tensor =>
      mask ? reduce("sum", cast(mask, dtype), axes) : toTensor(caller, productOf(pick(shape, axes)), dtype),
    finish: (result: Tensor): Tensor => (keep ? keepAxes(result, shape, axes) : result),
  };
}

const withInitial = (caller: string, reduction: Reduction, result: Tensor, initial?: TensorLike): Tensor =>
  initial === undefined ? result : combine(reduction, result, toScalar(caller, "initial value", initial, result.dtype));

function accumulate(reduction: "sum" | "prod", x: TensorLike, rest: readonly unknown[]): Tensor {
  const caller = `np.${reduction}`;
  const options = readOptions(caller, rest, ["dtype", "initial", "where"]);
  const a = toTensor(caller, x);
  const widened =
    isInexact(a.dtype) || a.dtype === "int64" ? a.dtype : DTYPES[a.dtype].kind === "unsigned" ? "uint32" : "int32";
  const { axes, masked, finish } = plan(caller, a, options);
  const terms = masked(reduction, cast(a, checkDType(caller, options.dtype ?? widened)));
  return finish(withInitial(caller, reduction, reduce(reduction, terms, axes), options.initial));
}

/** The sum. Bools and narrow integers are added in 32 bits. */
export const sum = (x: TensorLike, ...options: ReduceArguments<SumOptions>): Tensor => accumulate("sum", x, options);

/** The product. Bools and narrow integers are multiplied in 32 bits. */
export const prod = (x: TensorLike, ...options: ReduceArguments<SumOptions>): Tensor => accumulate("prod", x, options);

function checkNotEmpty(caller: string, x: Tensor, axes: readonly number[], advice = ""): void {
  if (!pick(x.type.shape, axes).includes(0)) return;
  const shape = formatShape(x.type.shape);
  fail("shape-mismatch", `${caller} has no answer over an empty axis, but got the shape ${shape}.${advice}`);
}

function extreme(reduction: "min" | "max", x: TensorLike, rest: readonly unknown[]): Tensor {
  const caller = `np.${reduction}`;
  const options = readOptions(caller, rest, ["initial", "where"]);
  const a = toTensor(caller, x);
  const { axes, masked, finish } = plan(caller, a, options);
  if (options.initial === undefined) {
    if (options.where !== undefined) fail("invalid-option", `${caller} needs the option initial along with where.`);
    checkNotEmpty(caller, a, axes, " Give it the option initial.");
    return finish(reduce(reduction, a, axes));
  }
  const found = extremeOrIdentity(reduction, masked(reduction, a), axes);
  return finish(withInitial(caller, reduction, found, options.initial));
}

/** The greatest element, or NaN if there is one. */
export const max = (x: TensorLike, ...options: ReduceArguments<ExtremeOptions>): Tensor => extreme("max", x, options);

/** The least element, or NaN if there is one. */
export const min = (x: TensorLike, ...options: ReduceArguments<ExtremeOptions>): Tensor => extreme("min", x, options);

function quantify(caller: string, reduction: Reduction, x: TensorLike, rest: readonly unknown[]): Tensor {
  const a = toBool(caller, x);
  const { axes, masked, finish } = plan(caller, a, readOptions(caller, rest, ["where"]));
  return finish(reduce(reduction, masked(reduction, a), axes));
}

/** Whether every element is true, or not zero. */
export const all = (x: TensorLike, ...options: ReduceArguments<ReduceOptions>): Tensor =>
  quantify("np.all", "min", x, options);

/** Whether some element is true, or not zero. */
export const any = (x: TensorLike, ...options: ReduceArguments<ReduceOptions>): Tensor =>
  quantify("np.any", "max", x, options);

/** The arithmetic mean, as a float unless `dtype` says otherwise. */
export function mean(x: TensorLike, ...options: ReduceArguments<MeanOptions>): Tensor {
  const settings = readOptions("np.mean", options, ["dtype", "where"]);
  const dtype = settings.dtype === undefined ? undefined : checkDType("np.mean", settings.dtype);
  const a = dtype ? numeric(cast(toTensor("np.mean", x), dtype)) : toFloat("np.mean", x);
  const { axes, masked, count, finish } = plan("np.mean", a, settings);
  return finish(cast(op("div", reduce("sum", masked("sum", a), axes), count(a.dtype)), dtype ?? a.dtype));
}

function spread(caller: string, x: TensorLike, rest: readonly unknown[]): Tensor {
  const options = readOptions(caller, rest, ["dtype", "ddof", "where"]);
  const { dtype, ddof = 0 } = options;
  const a = dtype === undefined ? toFloat(caller, x) : cast(toTensor(caller, x), checkDType(caller, dtype));
  const { axes, masked, count, finish } = plan(caller, checkKind(caller, a, ["float"]), options);
  const n = count(a.dtype);
  const centre = keepAxes(op("div", reduce("sum", masked("sum", a), axes), n), a.type.shape, axes);
  const squares = reduce("sum", masked("sum", a.sub(centre)).square(), axes);
  if (ddof === 0) return finish(op("div", squares, n));
  const freedom = op("sub", n, toScalar(caller, "ddof", ddof, a.dtype));
  return finish(op("div", squares, op("select", op("gt", freedom, 0), freedom, Number.NaN)));
}

/** The variance: the mean of the squared distances from the mean. */
const variance = (x: TensorLike, ...options: ReduceArguments<VarianceOptions>): Tensor => spread("np.var", x, options);

export { variance as var };

/** The standard deviation. */
export const std = (x: TensorLike, ...options: ReduceArguments<VarianceOptions>): Tensor =>
  op("sqrt", spread("np.std", x, options));

function argExtreme(kind: "argmin" | "argmax", x: TensorLike, rest: readonly unknown[]): Tensor {
  const caller = `np.${kind}`;
  const options = readOptions(caller, rest, []);
  const a = toTensor(caller, x);
  const flat = options.axis === undefined || options.axis === null;
  const axis = flat ? 0 : checkAxis(caller, options.axis, a.ndim);
  const { axes, finish } = plan(caller, a, options);
  checkNotEmpty(caller, a, axes);
  return finish(apply(kind, [flat ? reshape(a, [sizeOf(a.type)]) : a], { axis }));
}

/** The position of the first greatest element, or of the first NaN, as int32. */
export const argmax = (x: TensorLike, ...options: ReduceArguments<ArgExtremeOptions>): Tensor =>
  argExtreme("argmax", x, options);

/** The position of the first least element, or of the first NaN, as int32. */
export const argmin = (x: TensorLike, ...options: ReduceArguments<ArgExtremeOptions>): Tensor =>
  argExtreme("argmin", x, options);
