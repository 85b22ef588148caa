import { addDims, type Dim, subDims } from "../../../../compiler/ir/dim.ts";
import { range, type Shape } from "../../../../compiler/ir/types.ts";
import { dilatedSize } from "../../../../compiler/ops/primitives/windows.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { resolvePadding } from "../../../../library/lax/window-padding.ts";
import { transpose } from "../../../../library/primitives/views.ts";
import type { OnnxNode } from "../node.ts";
import { checkShapes, choiceOf } from "../operands.ts";

// Helpers for ops on `[batch, channels, ...space]`. Each op transposes to channels-last and back, and the transposes
// between neighbouring ops cancel.

export const toChannelsLast = (x: Tensor): Tensor => transpose(x, [0, ...range(2, x.ndim), 1]);
export const toChannelsFirst = (x: Tensor): Tensor => transpose(x, [0, x.ndim - 1, ...range(1, x.ndim - 1)]);

/** The sizes of `x` after its batch and channels. */
export function spatialShape(node: OnnxNode, x: Tensor): Shape {
  checkShapes(node, x.ndim >= 3, "an input of [batch, channels, ...space]", x);
  return x.type.shape.slice(2);
}

/** An attribute of `count` integers that are at least `minimum`, which is also their default. */
export function listOf(node: OnnxNode, name: string, count: number, minimum: number): readonly number[] {
  const given = node.ints(name, []);
  if (given.length === 0) return Array(count).fill(minimum);
  if (given.length === count && given.every((value) => value >= minimum)) return given;
  return node.refuse(`Its ${name} must be ${count} numbers of ${minimum} or more, but are [${given.join(", ")}].`);
}

export const autoPadOf = (node: OnnxNode) =>
  node.string("auto_pad", "") === ""
    ? "NOTSET"
    : choiceOf(node, "auto_pad", ["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]);

/** The attribute `pads` as a `[before, after]` pair for each axis. */
export function padsOf(node: OnnxNode, rank: number): number[][] {
  const pads = listOf(node, "pads", 2 * rank, 0);
  return range(0, rank).map((axis) => [pads[axis], pads[rank + axis]]);
}

/** How a window slides, by spatial axis. */
export interface SpatialWindow {
  readonly window: Shape;
  readonly strides: readonly number[];
  readonly dilations: readonly number[];
  /** The length that the window covers. */
  readonly spans: Shape;
  readonly padding: readonly (readonly Dim[])[];
}

/** How the attributes of `node` slide `window` over `space`. */
export function windowGeometry(node: OnnxNode, space: Shape, window: Shape): SpatialWindow {
  const strides = listOf(node, "strides", space.length, 1);
  const dilations = listOf(node, "dilations", space.length, 1);
  const spans = window.map((size, axis) => dilatedSize(size, dilations[axis]));
  const mode = autoPadOf(node);
  const named = mode === "SAME_UPPER" ? "SAME" : mode;
  const asked = named === "NOTSET" ? padsOf(node, space.length) : named;
  return { window, strides, dilations, spans, padding: resolvePadding(node.op, asked, space, spans, strides) };
}

/** Refuses an input so much shorter than the window that ONNX's formula gives the result a negative size. */
export function checkRoom(
  node: OnnxNode,
  x: Tensor,
  { spans, strides }: SpatialWindow,
  padding: SpatialWindow["padding"],
): void {
  const hasRoom = spatialShape(node, x).every((size, axis) => {
    const spare = subDims(padding[axis].reduce(addDims, size), spans[axis]);
    return typeof spare !== "number" || spare >= -strides[axis];
  });
  checkShapes(node, hasRoom, `an input with room for its window of [${spans.join(", ")}]`, x);
}

/** `[first[0], second[0], first[1], second[1], …]`. */
export const alternate = <T>(first: readonly T[], second: readonly T[]): T[] =>
  first.flatMap((entry, i) => [entry, second[i]]);
