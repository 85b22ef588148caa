import type { Size } from "../../runtime/manifest.ts";
import { evaluateSize, type Sizes } from "../../runtime/sizes.ts";
import { addDims, type Dim, distanceBetween, maxDim, provablyAtMost, subDims, substituteDim, toSize } from "./dim.ts";
import { memoized } from "./maps.ts";

/** A fact about named sizes that the graph relies on, and that is checked when it is called. */
export interface Condition {
  readonly left: Dim;
  readonly relation: "==" | ">=";
  readonly right: Dim;
}

export const formatCondition = ({ left, relation, right }: Condition): string => `${left} ${relation} ${right}`;

export const negate = ({ left, relation, right }: Condition): Condition =>
  relation === "=="
    ? { left: distanceBetween(left, right), relation: ">=", right: 1 }
    : { left: subDims(right, 1), relation: ">=", right: left };

export const substituteCondition = (condition: Condition, sizes: ReadonlyMap<string, Dim>): Condition => ({
  left: substituteDim(condition.left, (name) => sizes.get(name)),
  relation: condition.relation,
  right: substituteDim(condition.right, (name) => sizes.get(name)),
});

/** Returns true or false if `condition` provably has that value at all sizes, and otherwise `undefined`. */
export function staticTruthOf({ left, relation, right }: Condition): boolean | undefined {
  if (left === right || (relation === ">=" && provablyAtMost(right, left))) return true;
  return typeof subDims(left, right) === "number" ? false : undefined;
}

/** `left - right` as a manifest `Size`, which is quicker to evaluate than a `Dim`. */
export const differenceOf = memoized(({ left, right }: Condition): Size => toSize(subDims(left, right)));

export function holdsAt(condition: Condition, sizes: Sizes): boolean {
  const difference = evaluateSize(differenceOf(condition), sizes);
  return condition.relation === "==" ? difference === 0 : difference >= 0;
}

/** How far `condition` is from holding: 0 where it holds, and positive elsewhere. */
const violationOf = ({ left, relation, right }: Condition): Dim =>
  relation === "==" ? distanceBetween(left, right) : maxDim(subDims(right, left), 0);

/** One condition that holds where all of `conditions` do. */
export const allOf = (conditions: readonly Condition[]): Condition => ({
  left: 0,
  relation: ">=",
  right: conditions.map(violationOf).reduce(addDims, 0),
});

/**
 * Collects what type inference must assume about named sizes. Adding `f32[n]` to `f32[m]` calls `equal(n, m)`, which
 * records `n == m`. Each method returns false only if its condition can never hold, so that the caller can report a
 * shape error at once.
 */
export class Conditions {
  readonly #known = new Map<string, Condition>();

  get all(): Condition[] {
    return [...this.#known.values()];
  }

  /** Records `condition`, unless it is always true or recorded already. */
  assume(condition: Condition): boolean {
    const { left, relation, right } = condition;
    const truth = staticTruthOf(condition);
    if (truth !== undefined) return truth;
    const key = `${subDims(left, right)} ${relation}`;
    const hasMirrorImage = relation === "==" && this.#known.has(`${subDims(right, left)} ==`);
    if (!hasMirrorImage && !this.#known.has(key)) this.#known.set(key, condition);
    return true;
  }

  equal(left: Dim, right: Dim): boolean {
    return this.assume({ left, relation: "==", right });
  }

  atLeast(left: Dim, right: Dim): boolean {
    return this.assume({ left, relation: ">=", right });
  }

  sameShape(a: readonly Dim[], b: readonly Dim[]): boolean {
    return a.length === b.length && a.every((dim, axis) => this.equal(dim, b[axis]));
  }
}
