import type { Value } from "../../ir/graph.ts";
import { any, filledWith, named, op, pattern } from "../pattern.ts";

const places = op("sub", op("cumsum", op("convert", any("mask"))), filledWith(1));

/**
 * The library finds the true elements of a mask by a prefix sum and a scatter, which suits a GPU. A CPU does better
 * with one loop:
 *
 *   scatter(zeros, iota, select(mask, cumsum(mask) - 1, -1))     ->     true_positions(mask)
 */
export const findCompaction = pattern(
  "FindCompaction",
  op("scatter", filledWith(0), named("positions", op("iota")), op("select", any("mask"), places, filledWith(-1))),
  ({ mask, positions }, b, { attributes, results: [{ type }] }): Value | undefined => {
    const areVectors = [mask.type, positions.type, type].every(({ shape }) => shape.length === 1);
    const fits = areVectors && mask.type.shape[0] === positions.type.shape[0] && attributes.combine === "add";
    return fits ? b.op("true_positions", [mask], { size: type.shape[0] }) : undefined;
  },
);
