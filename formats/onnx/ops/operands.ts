import { fail } from "../../../compiler/ir/location.ts";
import { formatShape, range } from "../../../compiler/ir/types.ts";
import { checkAxes, checkAxis } from "../../../library/core/arguments.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { reshape } from "../../../library/primitives/views.ts";
import { numbersOf } from "../../imported/known.ts";
import { requireInputs } from "../../imported/required-inputs.ts";
import type { OnnxNode, OnnxOp } from "./node.ts";

export const unary =
  (f: (x: Tensor) => Tensor): OnnxOp =>
  ([x]) =>
    f(x);

/** Checks that `operands` have one dtype, since ONNX never promotes, and returns them. */
export function checkSameDType(node: OnnxNode, operands: readonly Tensor[]): readonly Tensor[] {
  requireInputs(operands, range(0, operands.length));
  const odd = operands.find(({ dtype }) => dtype !== operands[0].dtype);
  if (odd) {
    fail("dtype-mismatch", `${node.op} needs operands of one dtype, but got ${operands[0].dtype} and ${odd.dtype}.`);
  }
  return operands;
}

/** Exporters often write a scalar as a vector of one element. */
export const scalar = (x: Tensor): Tensor => reshape(x, []);

/** The attribute `axis`, made non-negative. */
export const axisOf = (node: OnnxNode, rank: number, fallback?: number): number =>
  checkAxis(node.op, node.int("axis", fallback), rank);

/** The axes of a node, made non-negative. Older opsets have them in an attribute, and newer ones in `input`. */
export function axesIn(node: OnnxNode, input: Tensor | undefined, rank: number): number[] | undefined {
  const axes = listedAxes(node, input);
  return axes && [...checkAxes(node.op, axes, rank)];
}

/** Like `axesIn`, but leaves negative axes as they are. */
export function listedAxes(node: OnnxNode, input: Tensor | undefined): readonly number[] | undefined {
  if (input) return numbersOf(input, "the axes");
  return node.has("axes") ? node.ints("axes") : undefined;
}

/** A string attribute that must be one of `choices`. The first is the default. */
export function choiceOf<const T extends string>(node: OnnxNode, name: string, choices: readonly T[]): T {
  const value = node.string(name, choices[0]) as T;
  if (choices.includes(value)) return value;
  return node.refuse(`Its ${name} is "${value}", and not one of ${choices.join(", ")}.`);
}

/** Throws a shape error unless `holds`. `needs` says what the op requires of `tensors`. */
export function checkShapes(node: OnnxNode, holds: boolean, needs: string, ...tensors: Tensor[]): void {
  if (holds) return;
  fail(
    "shape-mismatch",
    `${node.op} needs ${needs}, but got ${tensors.map((x) => formatShape(x.shape)).join(" and ")}.`,
  );
}

/** Checks that every list in `lists` has `each` entries per axis. */
export function checkCounts(
  axes: readonly number[],
  lists: Record<string, { readonly length: number }>,
  each = 1,
): void {
  for (const [name, { length }] of Object.entries(lists)) {
    if (length !== each * axes.length) fail("shape-mismatch", `It has ${length} ${name} for ${axes.length} axes.`);
  }
}

/** The attributes that define the window of a convolution or a pool. */
export const WINDOW_ATTRIBUTES = ["auto_pad", "dilations", "kernel_shape", "pads", "strides"];
