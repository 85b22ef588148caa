import { INFINITY_FLAG, NAN_FLAG } from "../../../runtime/checks.ts";
import { atTypicalSizes, ceilDivDims, mulDims, productOf, subDims } from "../../ir/dim.ts";
import type { Value } from "../../ir/graph.ts";
import { axesOf, omit, pick } from "../../ir/types.ts";
import { kindsWhere } from "../../ops/index.ts";
import { identityOf } from "../../ops/rules/reducers.ts";
import { any, op, type Pattern, pattern } from "../pattern.ts";

// A workgroup cannot wait for another, so what spans a long row is taken in stages.

// One workgroup takes a row of up to this length. A longer one is reduced in runs of `RUN`, and then again.
const LONG_ROW = 2 ** 16;
const RUN = 2048;

const isLong = (x: Value, axes: readonly number[]): boolean =>
  atTypicalSizes(productOf(pick(x.type.shape, axes))) > LONG_ROW;

const splitLongReduction = pattern(
  "SplitLongReduction",
  kindsWhere(({ reducer }) => reducer !== undefined).map((kind) => op(kind, any("x"))),
  ({ x }, b, { kind, traits: { reducer }, attributes }) => {
    const axes = attributes.axes as number[];
    if (!reducer || !isLong(x, axes)) return undefined;
    const { shape, dtype } = x.type;
    const kept = omit(shape, axes);
    const length = productOf(pick(shape, axes));
    const runs = ceilDivDims(length, RUN);
    const rows = b.reshape(b.transpose(x, [...omit(axesOf(shape), axes), ...axes]), [...kept, length]);
    const none = rows.type.shape.map(() => 0);
    const spare = subDims(mulDims(runs, RUN), length);
    const padding = { low: none, high: [...none.slice(1), spare], interior: none };
    const padded = spare === 0 ? rows : b.op("pad", [rows, identityOf(reducer, dtype)], padding);
    const parts = b.op(kind, [b.reshape(padded, [...kept, runs, RUN])], { axes: [kept.length + 1] });
    return b.op(kind, [parts], { ...attributes, axes: [kept.length] });
  },
);

/** A check is one workgroup. For a large tensor it looks at two values that stand for what a reduction has found. */
const summariseLongCheck = pattern("SummariseLongCheck", op("check_numerics", any("x")), ({ x }, b, { attributes }) => {
  const axes = axesOf(x.type.shape);
  if (!isLong(x, axes)) return undefined;
  const fault = b.select(b.op("is_nan", [x]), NAN_FLAG, b.scalar(INFINITY_FLAG, "int32"));
  const flags = b.op("reduce_or", [b.select(b.op("is_finite", [x]), 0, fault)], { axes });
  const kinds = b.op("const", [], { dtype: "int32", shape: [2], data: Int32Array.of(NAN_FLAG, INFINITY_FLAG) });
  const samples = b.op("const", [], { dtype: "float32", shape: [2], data: Float32Array.of(Number.NaN, Infinity) });
  b.op("check_numerics", [b.select(b.eq(b.op("and", [flags, kinds]), 0), 0, samples)], attributes);
  return x;
});

const summariseLongAssertion = pattern("SummariseLongAssertion", op("assert", any("x")), ({ x }, b, root) => {
  const axes = axesOf(x.type.shape);
  if (!isLong(x, axes)) return undefined;
  b.op("assert", root.inputs.with(0, b.op("reduce_and", [x], { axes })), root.attributes);
  return x;
});

export const LONG_ROW_PATTERNS: readonly Pattern[] = [splitLongReduction, summariseLongCheck, summariseLongAssertion];
