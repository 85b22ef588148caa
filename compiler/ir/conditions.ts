import { type Dim, provablyAtMost, subDims } from "./dim.ts";

/** A fact about named sizes that the graph relies on, and that is checked when it is called. */
export interface Condition {
  readonly left: Dim;
  readonly relation: "==" | ">=";
  readonly right: Dim;
}

export const formatCondition = ({ left, relation, right }: Condition): string => `${left} ${relation} ${right}`;

/** Collects what type inference must assume about named sizes. */
export class Conditions {
  readonly #known = new Map<string, Condition>();

  get all(): Condition[] {
    return [...this.#known.values()];
  }

  /** Assumes `condition`. False when it can never hold. */
  assume(condition: Condition): boolean {
    const { left, relation, right } = condition;
    if (left === right) return true;
    const difference = subDims(left, right);
    if (relation === ">=" && provablyAtMost(right, left)) return true;
    if (typeof difference === "number") return false;
    const mirrored = relation === "==" && this.#known.has(`${subDims(right, left)} ==`);
    if (!mirrored && !this.#known.has(`${difference} ${relation}`)) {
      this.#known.set(`${difference} ${relation}`, condition);
    }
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
