import { addDims, productOf } from "../../../../compiler/ir/dim.ts";
import { DTYPES, type DType } from "../../../../compiler/ir/dtype.ts";
import { axesOf, omit, pick, type Shape } from "../../../../compiler/ir/types.ts";
import { mayBeZero, type OnnxBuilder } from "../builder.ts";
import { carrierOf, isFloating, type Wire } from "../wires.ts";
import { extreme } from "./arithmetic.ts";
import { type Axes, numeric, type Rule, type Rules, withNarrowing } from "./rule.ts";
import { padded } from "./views.ts";

type Combine = "Add" | "Mul" | "Min" | "Max" | "BitwiseAnd" | "BitwiseOr";

function identityOf(b: OnnxBuilder, combine: Combine, dtype: DType): Wire {
  const { lowest, highest } = DTYPES[dtype];
  const value = { Add: 0, Mul: 1, Min: highest, Max: lowest, BitwiseAnd: -1, BitwiseOr: 0 }[combine];
  return b.scalar(value, carrierOf(dtype));
}

/** An inclusive prefix scan along `axis`. Sums use CumSum, and other ops a Hillis-Steele loop that doubles its reach. */
function prefixScan(b: OnnxBuilder, combine: Combine, x: Wire, shape: Shape, axis: number, dtype: DType): Wire {
  if (combine === "Add") return b.op("CumSum", [x, b.size(axis)]);
  const length = b.sizes([shape[axis]]);
  const identity = identityOf(b, combine, dtype);
  const axes = b.sizes([axis]);
  const parameters = [
    { dtype: "int64", shape: [] },
    { dtype: "bool", shape: [] },
    { dtype: "int64", shape: [1] },
    { dtype: carrierOf(dtype), shape },
  ] as const;
  const isShort = (reach: Wire): Wire => b.reshape(b.lt(reach, length), []);
  const body = b.subgraph(parameters, [[], [1], shape], ([, , reach, totals]) => {
    const widths = b.op("Concat", [reach, b.sizes([0])], { axis: 0 });
    const earlier = b.narrow(b.op("Pad", [totals, widths, identity, axes]), axis, 0, shape[axis]);
    const next =
      combine === "Min" || combine === "Max" ? extreme(b, combine, earlier, totals) : b.op(combine, [earlier, totals]);
    const doubled = b.add(reach, reach);
    return [isShort(doubled), doubled, next];
  });
  const one = b.sizes([1]);
  return b.node("Loop", [undefined, isShort(one), one, x], [b.wire("int64"), b.wire(x.dtype)], { body })[1];
}

/** Reduces by taking the last element of a prefix scan, for cases in which ONNX Runtime has no exact, wrapping op. */
function reduceByScan(b: OnnxBuilder, combine: Combine, x: Wire, shape: Shape, axes: Axes, dtype: DType): Wire {
  const kept = omit(shape, axes);
  const length = productOf(pick(shape, axes));
  const lines = b.reshape(b.transpose(x, [...axes, ...omit(axesOf(shape), axes)]), [length, ...kept]);
  const started = padded(b, lines, 0, 1, 0, identityOf(b, combine, dtype));
  return b.op("Gather", [prefixScan(b, combine, started, [addDims(length, 1), ...kept], 0, dtype), b.size(length)]);
}

const reduce = (b: OnnxBuilder, opType: string, x: Wire, axes: Axes, keepdims = 0): Wire =>
  b.op(opType, [x, b.sizes(axes)], { keepdims });

function extremeOf(b: OnnxBuilder, combine: "Min" | "Max", x: Wire, axes: Axes): Wire {
  const found = reduce(b, `Reduce${combine}`, numeric(b, x), axes);
  if (!isFloating(x)) return b.cast(found, x.dtype);
  return b.where(extremeOf(b, "Max", b.op("IsNaN", [x]), axes), Number.NaN, found);
}

const reduction =
  (given: Combine, ofBools = given): Rule<{ axes: Axes; allow_empty?: boolean }> =>
  (b, [x], { dtype, types: [{ shape }], attributes: { axes, allow_empty } }) => {
    if (axes.length === 0) return x;
    const combine = dtype === "bool" ? ofBools : given;
    if (isFloating(x) && (combine === "Add" || combine === "Mul")) {
      return reduce(b, combine === "Add" ? "ReduceSum" : "ReduceProd", x, axes);
    }
    if ((combine !== "Min" && combine !== "Max") || x.dtype === "int64") {
      return reduceByScan(b, combine, x, shape, axes, dtype);
    }
    const empty = allow_empty || combine !== given ? axes.filter((axis) => mayBeZero(shape[axis])) : [];
    const filled = empty.reduce((rest, axis) => padded(b, rest, axis, 0, 1, identityOf(b, combine, dtype)), x);
    return extremeOf(b, combine, filled, axes);
  };

/** argmin or argmax. The first NaN wins, if there is one. */
const position =
  (opType: string): Rule<{ axis: number }> =>
  (b, [x], { attributes: { axis } }) => {
    const first = (own: string, values: Wire): Wire =>
      b.cast(b.node(own, [numeric(b, values)], [b.wire("int64")], { axis, keepdims: 0 })[0], "int32");
    if (!isFloating(x)) return first(opType, x);
    const nans = b.op("IsNaN", [x]);
    return b.where(extremeOf(b, "Max", nans, [axis]), first("ArgMax", nans), first(opType, x));
  };

const cumulative =
  (combine: Combine): Rule<{ axis: number }> =>
  (b, [x], { dtype, shape, attributes: { axis } }) =>
    prefixScan(b, combine, x, shape, axis, dtype);

export const REDUCTIONS: Rules = {
  ...withNarrowing({
    reduce_sum: reduction("Add"),
    reduce_prod: reduction("Mul"),
    reduce_and: reduction("BitwiseAnd", "Min"),
    cumsum: cumulative("Add"),
    cumprod: cumulative("Mul"),
  }),
  reduce_or: reduction("BitwiseOr", "Max"),
  reduce_min: reduction("Min"),
  reduce_max: reduction("Max"),
  argmin: position("ArgMin"),
  argmax: position("ArgMax"),
  cummin: cumulative("Min"),
  cummax: cumulative("Max"),
};
