import type { Size } from "../../runtime/manifest.ts";
import type { Sizes } from "../../runtime/sizes.ts";
import { type Condition, differenceOf, holdsAt } from "../ir/conditions.ts";
import { subDims, symbolsOf } from "../ir/dim.ts";
import { range } from "../ir/types.ts";

// 0 comes last, because empty tensors meet most conditions by accident and make a poor example to trace with.
const SMALL_SIZES = [...range(2, 66), 1, 96, 128, 224, 256, 384, 512, 1024, 4096, 0];
const MAX_STEPS = 10_000;

function constantsIn(size: Size): number[] {
  if (typeof size === "object") return (size.slice(1) as Size[]).flatMap(constantsIn);
  return typeof size === "number" ? [size] : [];
}

/**
 * Searches by backtracking for values of `names` that meet `conditions` and pass `accept`. It tries only small values
 * and values near the constants in the conditions, so it can miss a solution.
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
  // The last condition is the hardest to meet, so its names are assigned first.
  const order = [...new Set([...tests.toReversed().flatMap((test) => test.names), ...names])];
  const constrained = new Set(tests.flatMap((test) => test.names));
  const constants = conditions
    .map(differenceOf)
    .flatMap(constantsIn)
    .map((value) => Math.ceil(Math.abs(value)));
  const near = constants.flatMap((value) => [value, value + 1, Math.max(value - 1, 0)]);
  const candidates = [...new Set([...SMALL_SIZES, ...near])];
  // A condition is checked as soon as the last of its names has a value.
  const checksAt = order.map((name, position) =>
    tests.filter((test) => test.names.includes(name) && test.names.every((own) => order.indexOf(own) <= position)),
  );

  const sizes = new Map<string, number>();
  let steps = 0;
  function assignFrom(position: number, values: readonly number[]): boolean {
    if (position === order.length) return accept(sizes);
    for (const value of constrained.has(order[position]) ? values : values.slice(0, 1)) {
      if (++steps > MAX_STEPS) return false;
      sizes.set(order[position], value);
      const isConsistent = checksAt[position].every(({ condition }) => holdsAt(condition, sizes));
      if (isConsistent && assignFrom(position + 1, values)) return true;
    }
    return false;
  }
  // Try short lists of values first: with many names, a long list would use up the steps before the search is complete.
  for (const values of [[2, 1, 0], [2, 3, 4, 5, 6, 8, 1, 0], candidates]) {
    steps = 0;
    if (assignFrom(0, values)) return sizes;
  }
  return undefined;
}
