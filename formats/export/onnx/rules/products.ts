import { type Dim, floorDivDims, productOf } from "../../../../compiler/ir/dim.ts";
import { range, type Shape } from "../../../../compiler/ir/types.ts";
import type { ConvAttributes } from "../../../../compiler/ops/primitives/contractions.ts";
import { mayBeZero } from "../builder.ts";
import type { Wire } from "../wires.ts";
import { type Rule, type Rules, same, withNarrowing } from "./rule.ts";
import { windowsOf } from "./views.ts";

/** ONNX Runtime's Conv takes only float32, so other dtypes use im2col: one matmul of windows for each group. */
const convByIm2col: Rule<ConvAttributes> = (
  b,
  [x, kernel],
  { shape, types, attributes: { strides, dilation, groups } },
) => {
  const places = shape.slice(0, -1);
  const window = types[1].shape.slice(0, -2);
  const [depth, features] = types[1].shape.slice(-2);
  const geometry = { strides: [1, ...strides, 1], dilation: [1, ...dilation, 1] };
  const all = windowsOf(b, x, [...places, types[0].shape.at(-1) as Dim, 1, ...window, 1], geometry);
  const rows = productOf(places);
  const taps = productOf(window);
  const inner = productOf([depth, taps]);
  const left = b.transpose(b.reshape(all, [rows, groups, inner]), [1, 0, 2]);
  const groupFeatures = floorDivDims(features, groups);
  const byGroup = b.transpose(b.reshape(kernel, [taps, depth, groups, groupFeatures]), [2, 1, 0, 3]);
  const right = b.reshape(byGroup, [groups, inner, groupFeatures]);
  return b.reshape(b.transpose(b.op("MatMul", [left, right]), [1, 0, 2]), shape);
};

const conv: Rule<ConvAttributes> = (b, [x, kernel], step) => {
  const { strides, dilation, groups } = step.attributes;
  const rank = strides.length;
  if (x.dtype !== "float32" || rank === 0) return convByIm2col(b, [x, kernel], step);
  const images = b.transpose(x, [0, rank + 1, ...range(1, rank + 1)]);
  const filters = b.transpose(kernel, [rank + 1, rank, ...range(0, rank)]);
  const result = b.op("Conv", [images, filters], { strides, dilations: dilation, group: groups });
  return b.transpose(result, [0, ...range(2, rank + 2), 1]);
};

/** ONNX Runtime leaves the result unwritten if a contracted size is 0. `summed` picks those sizes of the second operand. */
const zeroIfEmpty =
  <A>(rule: Rule<A>, summed: (shape: Shape) => Shape): Rule<A> =>
  (b, inputs, step) => {
    const product = rule(b, inputs, step) as Wire;
    const possiblyEmpty = summed(step.types[1].shape).filter((size) => mayBeZero(size) && !step.shape.includes(size));
    return possiblyEmpty.length === 0 ? product : b.where(b.eq(b.size(productOf(possiblyEmpty)), 0), 0, product);
  };

export const PRODUCTS: Rules = withNarrowing({
  matmul: zeroIfEmpty(same("MatMul"), (shape) => shape.slice(-2, -1)),
  conv: zeroIfEmpty(conv, (shape) => shape.slice(0, -1)),
});
