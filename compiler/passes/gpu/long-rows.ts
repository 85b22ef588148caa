import { INFINITY_FLAG, NAN_FLAG } from "../../../runtime/checks.ts";
import { atTypicalSizes, ceilDivDims, mulDims, productOf, subDims } from "../../ir/dim.ts";
import type { Value } from "../../ir/graph.ts";
import { axesOf, omit, pick } from "../../ir/types.ts";
import { kindsWhere } from "../../ops/index.ts";
import { identityOf } from "../../ops/rules/reducers.ts";
import { any, op, type Pattern, pattern } from "../pattern.ts";

// SplitLongRows: one workgroup reduces each row, since workgroups cannot wait for each other. That would leave most of
// a GPU idle on a long row, so such a row is reduced in two steps:
//
//   reduce_sum %x : f32[1048576]   ->   reduce_sum (reduce_sum (reshape %x : f32[512, 2048]) {axes = [1]})

// A row that is longer than this is reduced in chunks of `CHUNK` elements.
const LONG_ROW = 2 ** 16;
const CHUNK = 2048;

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
    const chunks = ceilDivDims(length, CHUNK);
    const rows = b.reshape(b.transpose(x, [...omit(axesOf(shape), axes), ...axes]), [...kept, length]);
    const none = rows.type.shape.map(() => 0);
    const spare = subDims(mulDims(chunks, CHUNK), length);
    const padding = { low: none, high: [...none.slice(1), spare], interior: none };
    const padded = spare === 0 ? rows : b.op("pad", [rows, identityOf(reducer, dtype)], padding);
    const parts = b.op(kind, [b.reshape(padded, [...kept, chunks, CHUNK])], { axes: [kept.length + 1] });
    return b.op(kind, [parts], { ...attributes, axes: [kept.length] });
  },
);

/**
 * A check runs on one workgroup. So a large tensor is first reduced to two values: a NaN if it has one, and an infinity
 * likewise.
 */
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
