import type { DType } from "../../../../compiler/ir/dtype.ts";
import type { TypedArray } from "../../../../runtime/arrays.ts";
import { scalarOf } from "../builder.ts";
import { i64, i64s } from "../syntax.ts";
import { type Numbers, type Rules, rule } from "./rule.ts";

const constant = rule<{ dtype: DType; data: TypedArray }>((b, _, { attributes: { dtype, data }, output }) =>
  data.length === 1 ? b.full(output, data[0]) : b.data(dtype, output.shape, data),
);

/** Constants, and the ops that only move elements. */
export const LAYOUT: Rules = {
  "arith.constant": constant,
  const: constant,
  iota: rule<{ axis: number }>((b, _, { attributes, output }) => b.iota(output.shape, attributes.axis)),
  dim: rule<{ size: number }>((b, _, { attributes }) => b.full(scalarOf("int32"), attributes.size)),
  reshape: (b, [x], { output }) => b.reshape(x, output.shape),
  broadcast: (b, [x], { output }) => b.broadcast(x, output.shape),
  transpose: rule<{ order: Numbers }>((b, [x], { attributes }) => b.transpose(x, attributes.order)),
  reverse: rule<{ axes: Numbers }>((b, [x], { attributes }) =>
    b.op("reverse", [x], x, { dimensions: i64s(attributes.axes) }),
  ),
  slice: rule<{ start: Numbers; step: Numbers }>((b, inputs, { attributes: { start, step }, output }) =>
    b.op("slice", inputs, output, {
      start_indices: i64s(start),
      limit_indices: i64s(output.shape.map((size, axis) => start[axis] + (size - 1) * step[axis] + 1)),
      strides: i64s(step),
    }),
  ),
  pad: rule<Record<"low" | "high" | "interior", Numbers>>((b, inputs, { attributes, output }) =>
    b.op("pad", inputs, output, {
      edge_padding_low: i64s(attributes.low),
      edge_padding_high: i64s(attributes.high),
      interior_padding: i64s(attributes.interior),
    }),
  ),
  concatenate: rule<{ axis: number }>((b, inputs, { attributes, output }) =>
    b.op("concatenate", inputs, output, { dimension: i64(attributes.axis) }),
  ),
  dynamic_slice: (b, inputs, { output }) => b.op("dynamic_slice", inputs, output, { slice_sizes: i64s(output.shape) }),
  dynamic_update_slice: (b, inputs, { output }) => b.op("dynamic_update_slice", inputs, output),
};
