import { maxDim, minDim, subDims } from "../../compiler/ir/dim.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import { broadcast, reshape, reverse, slice } from "../core/views.ts";
import { gather, rejectEmptyAxis } from "./gather.ts";
import type { Index } from "./parse.ts";
import { type AxisPick, select } from "./selection.ts";
import type { Run } from "./slices.ts";

/** The part of an axis that is left for the integer arrays to read from. */
function runOf(pick: AxisPick): Run {
  if (pick.kind === "slice") return pick;
  const whole = { first: 0, count: pick.size, stride: 1, reversed: false };
  if (pick.kind === "array") return whole;
  if (pick.size === 0) rejectEmptyAxis("get");
  return { ...whole, first: maxDim(minDim(pick.position, subDims(pick.size, 1)), 0), count: 1 };
}

/** Slices and integers are one `slice`; only integer arrays and masks need a `gather`. */
export function get(tensor: Tensor, index: readonly Index[]): Tensor {
  const x = toTensor("get", tensor);
  const { picks, arrayShape, place } = select("get", x.type.shape, index);
  const runs = picks.filter(({ added }) => !added).map(runOf);
  const sliced = slice(
    reverse(
      x,
      runs.flatMap(({ reversed }, axis) => (reversed ? axis : [])),
    ),
    runs.map(({ first }) => first),
    runs.map(({ count }) => count),
    runs.map(({ stride }) => stride),
  );
  const kept = picks.filter(({ kind }) => kind !== "integer");
  const source = reshape(
    sliced,
    kept.map((pick) => runOf(pick).count),
  );
  const axes = kept.flatMap(({ kind }, axis) => (kind === "array" ? axis : []));
  const positions = kept.flatMap((pick) => (pick.kind === "array" ? broadcast(pick.positions, arrayShape) : []));
  return axes.length === 0 ? source : gather("get", source, axes, positions, place);
}
