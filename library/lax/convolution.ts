import { floorDivDims, mulDims } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { invertPermutation, pick, range } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/checks.ts";
import { dilatedSize } from "../../compiler/ops/windows.ts";
import { checkList, checkOptions, checkPositives, describe, type NoOptions } from "../core/arguments.ts";
import { promote } from "../core/operands.ts";
import { filled } from "../core/pointwise.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { mayEqual, pad, transpose } from "../core/views.ts";
import { sumOfProducts } from "./contract.ts";
import { resolvePadding, type WindowPadding } from "./window-padding.ts";

export interface ConvOptions {
  /** Spreads the input's entries this far apart, as a transposed convolution does. */
  readonly lhsDilation?: readonly number[];
  /** Spreads the kernel's taps this far apart. */
  readonly rhsDilation?: readonly number[];
  /** The layouts of input, kernel and result, such as `["NHWC", "HWIO", "NHWC"]`. The default is channels first. */
  readonly dimensionNumbers?: readonly string[];
  /** How many groups the channels fall into, each with kernels of its own. The default is 1. */
  readonly featureGroupCount?: number;
}

/** For input, kernel and result: the order of their axes that gives the layout of the `conv` primitive. */
function layoutOrders(caller: string, dimensionNumbers: unknown, rank: number): number[][] {
  if (dimensionNumbers === undefined) {
    const space = range(2, rank);
    return [
      [0, ...space, 1],
      [...space, 1, 0],
      [0, ...space, 1],
    ];
  }
  const layouts = checkList(caller, "dimensionNumbers", dimensionNumbers, 3);
  const space = String(layouts[1]).replace(/[IO]/g, "");
  return [`N${space}C`, `${space}IO`, `N${space}C`].map((wanted, i) => {
    const layout = layouts[i];
    const order = typeof layout === "string" && layout.length === rank ? [...wanted].map((c) => layout.indexOf(c)) : [];
    if (order.length === rank && new Set(order).size === rank && !order.includes(-1)) return order;
    const example = '["NHWC", "HWIO", "NHWC"]';
    const got = `[${layouts.map(describe).join(", ")}]`;
    return fail(
      "invalid-option",
      `The dimensionNumbers of ${caller} must name ${rank} axes each, as ${example} names 4, but got ${got}.`,
    );
  });
}

function convolve(
  caller: string,
  operands: readonly TensorLike[],
  windowStrides: readonly number[],
  padding: WindowPadding,
  { lhsDilation, rhsDilation, dimensionNumbers, featureGroupCount = 1 }: ConvOptions,
): Tensor {
  const [x, w] = promote(caller, operands);
  const shapes = [x.type.shape, w.type.shape];
  if (x.ndim < 2 || w.ndim !== x.ndim) shapeMismatch(caller, "an input and a kernel of one rank, 2 or more", shapes);
  const ones = Array(x.ndim - 2).fill(1);
  const strides = checkPositives(caller, "window strides", windowStrides, ones.length);
  const spacing = checkPositives(caller, "lhsDilation", lhsDilation ?? ones, ones.length);
  const dilation = checkPositives(caller, "rhsDilation", rhsDilation ?? ones, ones.length);
  const [groups] = checkPositives(caller, "featureGroupCount", [featureGroupCount]);
  if (typeof padding === "string" && spacing.some((gap) => gap !== 1)) {
    fail("invalid-argument", `With lhsDilation, ${caller} needs its padding as [before, after] pairs.`);
  }

  const [inputOrder, kernelOrder, resultOrder] = layoutOrders(caller, dimensionNumbers, x.ndim);
  const [input, kernel] = [pick(shapes[0], inputOrder), pick(shapes[1], kernelOrder)];
  const [channels, [perGroup, features], taps] = [input[x.ndim - 1], kernel.slice(-2), kernel.slice(0, -2)];
  if (!mayEqual(channels, mulDims(perGroup, groups))) {
    const expected = `${perGroup}${groups > 1 ? ` in each of ${groups} groups` : ""}`;
    shapeMismatch(caller, `the input's ${channels} channels to be the kernel's ${expected}`, shapes);
  }
  if (!mayEqual(features, mulDims(floorDivDims(features, groups), groups))) {
    shapeMismatch(caller, `the kernel's ${features} features to divide into ${groups} groups`, shapes);
  }
  if (taps.includes(0)) shapeMismatch(caller, "a kernel whose window is not empty", shapes);

  const window = taps.map((size, i) => dilatedSize(size, dilation[i]));
  const widths = resolvePadding(caller, padding, input.slice(1, -1), window, strides);
  const padded = pad(caller, transpose(x, inputOrder), filled([], 0, x.dtype), {
    low: [0, ...widths.map(([before]) => before), 0],
    high: [0, ...widths.map(([, after]) => after), 0],
    interior: [0, ...spacing.map((gap) => gap - 1), 0],
  });
  const result = sumOfProducts("conv", padded, transpose(w, kernelOrder), { strides, dilation, groups });
  return transpose(result, invertPermutation(resultOrder));
}

/** Slides the kernel `rhs`, not flipped, over the input `lhs`, in any number of spatial axes. */
export function convGeneralDilated(
  lhs: TensorLike,
  rhs: TensorLike,
  windowStrides: readonly number[],
  padding: WindowPadding,
  options?: ConvOptions,
): Tensor {
  const caller = "lax.convGeneralDilated";
  const settings = checkOptions(caller, options, [
    "lhsDilation",
    "rhsDilation",
    "dimensionNumbers",
    "featureGroupCount",
  ]);
  return convolve(caller, [lhs, rhs], windowStrides, padding, settings);
}

/** Slides a `[features, channels, ...window]` kernel over a `[batch, channels, ...space]` input. */
export function conv(
  lhs: TensorLike,
  rhs: TensorLike,
  windowStrides: readonly number[],
  padding: WindowPadding,
  options?: NoOptions,
): Tensor {
  checkOptions("lax.conv", options, []);
  return convolve("lax.conv", [lhs, rhs], windowStrides, padding, {});
}
