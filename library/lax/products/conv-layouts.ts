import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import { checkAxes, checkList, describe } from "../../core/arguments.ts";

/**
 * The layouts of input, kernel and result, such as `["NHWC", "HWIO", "NHWC"]`. They can also be lists of axes:
 * `[batch, channels, ...space]` for the input and the result, and `[features, channels, ...window]` for the kernel.
 */
export type ConvDimensionNumbers = readonly string[] | readonly (readonly number[])[];

export const channelsFirst = (rank: number): number[][] => Array(3).fill(range(0, rank));

export function channelsLast(rank: number): number[][] {
  const images = [0, rank - 1, ...range(1, rank - 1)];
  return [images, [rank - 1, rank - 2, ...range(0, rank - 2)], images];
}

/** Returns, for input, kernel and result, the permutation that gives the layout of the `conv` primitive. */
export function layoutOrders(caller: string, dimensionNumbers: unknown, rank: number): number[][] {
  const layouts = checkList(caller, "dimensionNumbers", dimensionNumbers, 3);
  if (layouts.every(Array.isArray)) {
    return layouts.map((layout, i) => {
      const [outer, channels, ...space] = checkAxes(caller, checkList(caller, "dimensionNumbers", layout, rank), rank);
      return i === 1 ? [...space, channels, outer] : [outer, ...space, channels];
    });
  }
  const space = String(layouts[1]).replace(/[IO]/g, "");
  return [`N${space}C`, `${space}IO`, `N${space}C`].map((letters, i) => {
    const layout = layouts[i];
    const order =
      typeof layout === "string" && layout.length === rank ? [...letters].map((c) => layout.indexOf(c)) : [];
    if (order.length === rank && new Set(order).size === rank && !order.includes(-1)) return order;
    const example = '["NHWC", "HWIO", "NHWC"]';
    const got = `[${layouts.map(describe).join(", ")}]`;
    return fail(
      "invalid-option",
      `The dimensionNumbers of ${caller} must name ${rank} axes each, as ${example} names 4, but got ${got}.`,
    );
  });
}
