import type { Dim } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { checkChoice, checkOptions, checkSize } from "../../core/arguments.ts";
import { promoteTypes, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { castForStore } from "../../primitives/pointwise.ts";
import * as views from "../../primitives/views.ts";
import { knownIntegers } from "./known-integers.ts";
import { padByCopying, padByOddReflection, padByRamp, padByStatistic } from "./padding-modes.ts";

/** One width for every side, one `[before, after]` for every axis, or such a pair for each. */
export type PadWidth = Dim | readonly Dim[] | readonly (readonly Dim[])[] | Tensor;

/** Each mode, and the option that it reads. */
const MODES = {
  constant: "constantValues",
  empty: undefined,
  edge: undefined,
  wrap: undefined,
  reflect: "reflectType",
  symmetric: "reflectType",
  linear_ramp: "endValues",
  maximum: "statLength",
  minimum: "statLength",
  mean: "statLength",
  median: "statLength",
} as const;

const MODE_OPTIONS = ["constantValues", "reflectType", "endValues", "statLength"] as const;

export interface PadOptions {
  /**
   * How to pad. The default is "constant". "symmetric" is "reflect" with the edge repeated, and "empty" pads with
   * zeros.
   */
  readonly mode?: keyof typeof MODES;
  /** The values for "constant", in any of the forms that `padWidth` takes. The default is 0. */
  readonly constantValues?: TensorLike;
  /**
   * With "odd", the modes "reflect" and "symmetric" also mirror the values about the edge value. The default is "even".
   */
  readonly reflectType?: "even" | "odd";
  /** The outer values for "linear_ramp", in any of the forms that `padWidth` takes. The default is 0. */
  readonly endValues?: TensorLike;
  /** How many entries at each end a statistic uses, in any of the forms that `padWidth` takes. The default is all. */
  readonly statLength?: PadWidth | null;
}

/** Returns the widths before and after each axis. */
function readWidths(what: string, given: unknown, rank: number): Dim[][] {
  const known = knownIntegers("np.pad", what, given);
  const list = Array.isArray(known) ? known : [known];
  const rows: unknown[] = list.some(Array.isArray) ? list : [list];
  const isPair = (row: unknown): row is unknown[] => Array.isArray(row) && (row.length === 1 || row.length === 2);
  if ((rows.length !== 1 && rows.length !== rank) || !rows.every(isPair)) {
    fail("invalid-argument", `np.pad needs one ${what}, one [before, after] pair, or a pair for each of ${rank} axes.`);
  }
  return Array.from({ length: rank }, (_, axis) => {
    const row = rows[axis] ?? rows[0];
    return [row[0], row.at(-1)].map((width) => checkSize("np.pad", what, width));
  });
}

function padByConstant(a: Tensor, widths: Dim[][], constantValues: TensorLike): Tensor {
  const low = widths.map(([before]) => before);
  const high = widths.map(([, after]) => after);
  const interior = widths.map(() => 0);
  const fill = castForStore("np.pad", constantValues, a.dtype);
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

type AxisPadder = (x: Tensor, axis: number, widths: Dim[]) => Tensor;

function axisPadder(
  mode: Exclude<keyof typeof MODES, "constant" | "empty">,
  rank: number,
  options: PadOptions,
): AxisPadder {
  const { reflectType = "even", endValues = 0, statLength = null } = options;
  switch (mode) {
    case "edge":
    case "wrap":
      return (x, axis, widths) => padByCopying(mode, x, axis, widths);
    case "reflect":
    case "symmetric": {
      const odd = checkChoice("np.pad", "reflectType", reflectType, ["even", "odd"]) === "odd";
      return (x, axis, widths) => (odd ? padByOddReflection : padByCopying)(mode, x, axis, widths);
    }
    case "linear_ramp":
      return (x, axis, widths) => {
        const ends = toTensor("np.pad", endValues, promoteTypes(x.dtype, "float32"));
        return padByRamp(x, axis, widths, views.checkedBroadcast("np.pad", "endValues", ends, [rank, 2]).get(axis));
      };
    default: {
      const lengths = statLength === null ? undefined : readWidths("statLength", statLength, rank);
      if (lengths?.flat().includes(0)) fail("invalid-option", "The statLength of np.pad cannot be 0.");
      return (x, axis, widths) => padByStatistic(mode, x, axis, widths, lengths?.[axis]);
    }
  }
}

/** Pads `x` with a constant, copies of its own entries, a ramp or a statistic. */
export function pad(x: TensorLike, padWidth: PadWidth, options?: PadOptions): Tensor {
  const settings = checkOptions("np.pad", options, ["mode", ...MODE_OPTIONS]);
  const mode = checkChoice("np.pad", "mode", settings.mode ?? "constant", Object.keys(MODES) as (keyof typeof MODES)[]);
  const stray = MODE_OPTIONS.find((name) => settings[name] !== undefined && name !== MODES[mode]);
  if (stray) fail("invalid-option", `The mode "${mode}" of np.pad has no use for the option ${stray}.`);
  const a = toTensor("np.pad", x);
  const widths = readWidths("width", padWidth, a.ndim);
  if (mode === "constant" || mode === "empty") return padByConstant(a, widths, settings.constantValues ?? 0);
  const padAxis = axisPadder(mode, a.ndim, settings);
  return widths.reduce((padded, pair, axis) => {
    if (pair.every((width) => width === 0)) return padded;
    if (a.shape[axis] === 0)
      fail("shape-mismatch", `The mode "${mode}" of np.pad cannot extend axis ${axis}, which is empty.`);
    return padAxis(padded, axis, pair);
  }, a);
}
