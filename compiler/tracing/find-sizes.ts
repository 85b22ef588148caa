import type { Size } from "../../runtime/manifest.ts";
import type { Sizes } from "../../runtime/sizes.ts";
import { type Condition, differenceOf, holdsAt } from "../ir/conditions.ts";
import { subDims, symbolsOf } from "../ir/dim.ts";
import { range } from "../ir/types.ts";

// 0 comes last: an example with empty tensors meets most conditions by accident, and shows little.
const SMALL_SIZES = [...range(2, 66), 1, 96, 128, 224, 256, 384, 512, 1024, 4096, 0];
const MOST_STEPS = 10_000;

const constantsIn = (size: Size): number[] =>
  typeof size === "object" ? (size.slice(1) as Size[]).flatMap(constantsIn) : typeof size === "number" ? [size] : [];

/**
 * Searches for values of `names` that meet `conditions` and that `accept` takes. It tries small values and those near the
 * constants in the conditions, so it can miss a solution.
 */
export function findSizes(
  names: readonly string[],
  conditions: readonly Condition[],
  accept: (sizes: Sizes) => boolean = () => true,
): Sizes | undefined {
  const tests = conditions.map((condition) => ({
    condition,
    names: symbolsOf(subDims(condition.left, condition.right)),
  }));
  // The last condition is the hardest to meet, so its names are settled first.
  const order = [...new Set([...tests.toReversed().flatMap((test) => test.names), ...names])];
  const constrained = new Set(tests.flatMap((test) => test.names));
  const constants = conditions
    .map(differenceOf)
    .flatMap(constantsIn)
    .map((value) => Math.ceil(Math.abs(value)));
  const near = constants.flatMap((value) => [value, value + 1, Math.max(value - 1, 0)]);
  const candidates = [...new Set([...SMALL_SIZES, ...near])];
  const due = order.map((name, position) =>
    tests.filter((test) => test.names.includes(name) && test.names.every((own) => order.indexOf(own) <= position)),
  );

  const sizes = new Map<string, number>();
  let steps = 0;
  function settle(position: number, values: readonly number[]): boolean {
    if (position === order.length) return accept(sizes);
    for (const value of constrained.has(order[position]) ? values : values.slice(0, 1)) {
      if (++steps > MOST_STEPS) return false;
      sizes.set(order[position], value);
      if (due[position].every(({ condition }) => holdsAt(condition, sizes)) && settle(position + 1, values))
        return true;
    }
    return false;
  }
  // With many names, only a short list of values can be searched to its end.
  for (const values of [[2, 1, 0], [2, 3, 4, 5, 6, 8, 1, 0], candidates]) {
    steps = 0;
    if (settle(0, values)) return sizes;
  }
  return undefined;
}
