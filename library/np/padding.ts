import type { Dim } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import { checkChoice, checkOptions, checkSize } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import { toStored } from "../core/pointwise.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import * as views from "../core/views.ts";

/** One width for every side, one `[before, after]` for every axis, or such a pair for each. */
export type PadWidth = Dim | readonly Dim[] | readonly (readonly Dim[])[];

export interface PadOptions {
  readonly mode?: "constant";
  /** What to pad with, in any of the forms of the widths. The default is 0. */
  readonly constantValues?: TensorLike;
}

/** The widths before and after each axis. */
function readWidths(padWidth: unknown, rank: number): Dim[][] {
  const list = Array.isArray(padWidth) ? padWidth : [padWidth];
  const rows: unknown[] = list.some(Array.isArray) ? list : [list];
  const isPair = (row: unknown): row is unknown[] => Array.isArray(row) && (row.length === 1 || row.length === 2);
  if ((rows.length !== 1 && rows.length !== rank) || !rows.every(isPair)) {
    fail("invalid-argument", `np.pad needs one width, one [before, after] pair, or a pair for each of ${rank} axes.`);
  }
  return Array.from({ length: rank }, (_, axis) => {
    const row = rows[axis] ?? rows[0];
    return [row[0], row.at(-1)].map((width) => checkSize("np.pad", "widths", width));
  });
}

/** `x` with a constant put around it. */
export function pad(x: TensorLike, padWidth: PadWidth, options?: PadOptions): Tensor {
  const { mode = "constant", constantValues = 0 } = checkOptions("np.pad", options, ["mode", "constantValues"]);
  checkChoice("np.pad", "mode", mode, ["constant"]);
  const a = toTensor("np.pad", x);
  const widths = readWidths(padWidth, a.ndim);
  const [low, high] = [widths.map(([before]) => before), widths.map(([, after]) => after)];
  const interior = widths.map(() => 0);
  const fill = toStored("np.pad", constantValues, a.dtype);
  if (fill.ndim === 0) return views.pad("np.pad", a, fill, { low, high, interior });
  const fills = views.checkedBroadcast("np.pad", "constantValues", fill, [a.ndim, 2]);
  const none: Dim[] = interior;
  return widths.reduce((padded, [before, after], axis) => {
    const front = views.pad("np.pad", padded, fills.get(axis, 0), {
      low: none.with(axis, before),
      high: none,
      interior,
    });
    return views.pad("np.pad", front, fills.get(axis, 1), { low: none, high: none.with(axis, after), interior });
  }, a);
}
