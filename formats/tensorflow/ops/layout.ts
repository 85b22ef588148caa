import { fail } from "../../../compiler/ir/location.ts";
import { checkChoice, checkList, checkPositives } from "../../../library/core/arguments.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import type { WindowPadding } from "../../../library/lax/window-padding.ts";
import { np } from "../../../library/namespaces.ts";
import type { TfNode } from "./node.ts";

// The attributes that ops on images share. Every such op computes channels-last, which costs only views.

const FORMATS = ["NHWC", "NCHW", "NDHWC", "NCDHW"];

const hasChannelsFirst = (node: TfNode): boolean =>
  checkChoice(node.op, "data_format", node.string("data_format", "NHWC"), FORMATS).startsWith("NC");

/** A tensor in the node's `data_format`, with its channels last. */
export const toChannelsLast = (node: TfNode, x: Tensor): Tensor => (hasChannelsFirst(node) ? np.moveaxis(x, 1, -1) : x);

/** Undoes `toChannelsLast`. */
export const toDataFormat = (node: TfNode, x: Tensor): Tensor => (hasChannelsFirst(node) ? np.moveaxis(x, -1, 1) : x);

/** Picks the entries of the spatial axes from a list with one entry per axis. */
export const spatial = <T>(node: TfNode, list: readonly T[]): T[] =>
  hasChannelsFirst(node) ? list.slice(2) : list.slice(1, -1);

/** The spatial part of `strides`, `dilations` or `ksize`, for an input with `rank` axes. */
export function steps(
  node: TfNode,
  name: string,
  rank: number,
  given = node.ints(name, Array(rank).fill(1)),
): number[] {
  const all = checkPositives(node.op, name, given, rank);
  if (all[0] !== 1 || all.at(hasChannelsFirst(node) ? 1 : -1) !== 1) {
    fail(
      "unsupported",
      `The ${name} of ${node.op} must be 1 for the batch and the channels, but got [${all.join(", ")}].`,
    );
  }
  return spatial(node, all);
}

export function paddingOf(node: TfNode, rank: number): WindowPadding {
  const kind = checkChoice(node.op, "padding", node.string("padding"), ["SAME", "VALID", "EXPLICIT"]);
  if (kind !== "EXPLICIT") return kind;
  const widths = node.ints("explicit_paddings");
  checkList(node.op, "explicit_paddings", widths, 2 * rank);
  const pairs = Array.from({ length: rank }, (_, axis) => widths.slice(2 * axis, 2 * axis + 2));
  return spatial(node, pairs);
}
