import { type Dim, floorDivDims, formulaDim, mulDims, toSize } from "../../../../compiler/ir/dim.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import { axesOf } from "../../../../compiler/ir/types.ts";
import { checkAxes } from "../../../../library/core/arguments.ts";
import { currentTrace } from "../../../../library/core/dispatch.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { type AxisResize, resizeToSize } from "../../../../library/image/positions.ts";
import { numbersOf, sizesOf, tryKnown } from "../../../imported/known.ts";
import type { OnnxNode } from "../node.ts";
import { checkShapes, choiceOf } from "../operands.ts";

/** The first convergent of the continued fraction of `scale` that is the same float32. */
function fractionOf(scale: number): number[] {
  let last = [1, 0];
  let next = [Math.floor(scale), 1];
  for (let rest = scale; Math.fround(next[0] / next[1]) !== Math.fround(scale); ) {
    rest = 1 / (rest % 1);
    [last, next] = [next, next.map((part, i) => Math.floor(rest) * part + last[i])];
  }
  return next;
}

const needsFixedSize = (node: OnnxNode, cause: string, size: Dim): never =>
  fail(
    "traced-value",
    `${node.op} ${cause} needs a number for the size ${size}. Fix that size, with --dim or in the specs.`,
  );

function byScale(node: OnnxNode, axis: number, from: Dim, scale: number): AxisResize {
  if (!(scale > 2 ** -31 && scale < 2 ** 31)) {
    node.refuse(`Its scales must be positive and finite, but one is ${scale}.`);
  }
  const [over, under] = fractionOf(scale);
  if (typeof from === "number") return { axis, from, to: Math.floor(Math.fround(from * scale)), over, under };
  // ONNX rounds the product to float32. That can make it a whole number although the scale is slightly below the fraction.
  const isFraction = scale >= (over / under) * (1 - 2 ** -25);
  const to = isFraction
    ? floorDivDims(mulDims(from, over), under)
    : formulaDim(["fround", ["mul", toSize(from), scale]]);
  return { axis, from, to, over, under };
}

/** Applies keep_aspect_ratio_policy, which gives every axis the smallest or the largest of the scales. */
function keepingAspect(node: OnnxNode, stretches: AxisResize[]): AxisResize[] {
  const policy = choiceOf(node, "keep_aspect_ratio_policy", ["stretch", "not_larger", "not_smaller"]);
  if (policy === "stretch") return stretches;
  const fixed = (size: Dim): number =>
    typeof size === "number" ? size : needsFixedSize(node, `with the policy ${policy}`, size);
  const sorted = stretches.map(({ from, to }) => [fixed(to), fixed(from)]).sort(([a, b], [c, d]) => a * d - c * b);
  const [over, under] = sorted[policy === "not_larger" ? 0 : sorted.length - 1];
  return stretches.map(({ axis, from }) => ({ axis, from, to: Math.round((fixed(from) * over) / under), over, under }));
}

/** The width of an antialiasing filter depends on the scale, which must then be a number. */
export function checkFixedScale(node: OnnxNode, { over, under }: AxisResize): void {
  if (typeof over !== "number" || typeof under !== "number") {
    needsFixedSize(node, "with antialias", typeof under === "number" ? over : under);
  }
}

/** Whether `size` can be 0. For a symbolic size, this adds the condition that it is. */
const isEmpty = (size: Dim): boolean => currentTrace()?.require({ left: size, relation: "==", right: 0 }) ?? size === 0;

interface ResizeInputs {
  readonly scales?: Tensor | readonly number[];
  readonly sizes?: Tensor;
  readonly region?: Tensor;
}

/** What `node` does to each of the axes of `x` that it names. */
export function stretchesOf(node: OnnxNode, x: Tensor, { scales, sizes, region }: ResizeInputs): AxisResize[] {
  const axes = checkAxes(node.op, node.ints("axes", axesOf(x.shape)), x.ndim);
  const factors = Array.isArray(scales) ? scales : scales ? numbersOf(scales as Tensor, "scales") : [];
  const targets = sizes ? sizesOf(sizes, "sizes") : [];
  if (factors.length + targets.length !== axes.length || factors.length * targets.length > 0) {
    node.refuse(
      `It needs either ${axes.length} scales or ${axes.length} sizes, but has ${factors.length} and ${targets.length}.`,
    );
  }
  if (targets.some((size) => typeof size === "number" && size < 0)) {
    fail("invalid-argument", `Its sizes are [${targets.join(", ")}], but none can be negative.`);
  }
  const bySizes = () => axes.map((axis, i) => resizeToSize(axis, x.shape[axis], targets[i]));
  const stretches =
    factors.length > 0
      ? axes.map((axis, i) => byScale(node, axis, x.shape[axis], factors[i]))
      : keepingAspect(node, bySizes());
  const hasSource = stretches.every(({ from, to }) => from !== 0 || isEmpty(to));
  checkShapes(node, hasSource, "an input with elements", x);
  if (!region) return stretches;
  checkShapes(node, region.size === 2 * axes.length, `a roi of ${2 * axes.length} numbers`, region);
  return stretches.map((stretch, i) => {
    const ends = [region.get(i), region.get(axes.length + i)];
    return { ...stretch, region: ends, coversAxis: ends.every((share, end) => tryKnown(share)?.[0] === end) };
  });
}
