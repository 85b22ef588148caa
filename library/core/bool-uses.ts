import type { Value } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { hasEffect } from "../../compiler/ir/operations.ts";
import { sizeOf, type TensorType } from "../../compiler/ir/types.ts";
import { Storage } from "../../runtime/storage.ts";
import { currentAuthor } from "./caller.ts";
import { Tensor } from "./tensor.ts";
import { flatten } from "./trees.ts";

// Detects JavaScript branches on traced values. Every object is truthy, so `if (x.greater(0))` always takes the first
// branch, and a tensor cannot intercept that. The only symptom is a one-element bool that the user's code received and
// never used. A trace that ends with such a value throws.

export const BRANCH_ADVICE = "JavaScript takes every tensor for true: use lax.cond, lax.whileLoop or np.where.";

export const isSingleBool = (type: TensorType): boolean => type.dtype === "bool" && sizeOf(type) === 1;

/** Tracks which bools and parameters of one trace have been used. */
export class BoolUseTracker {
  readonly #unused = new Set<Value>();
  /** The bools and parameters that an op has read. */
  readonly #read = new Set<Value>();
  /** The bools and parameters that were passed to a library function, which may not have read them. */
  readonly #passed = new Set<Value>();

  /**
   * Requires `value` to be used before the trace ends. Only an earlier read counts here: a function may return the bool
   * that it was passed, as `np.all` does with a scalar, and that is not a use.
   */
  expect(value: Value): void {
    if (!this.#read.has(value)) this.#unused.add(value);
  }

  read(value: Value): void {
    this.#note(value, this.#read);
  }

  pass(value: Value): void {
    this.#note(value, this.#passed);
  }

  isUsed(value: Value): boolean {
    return this.#read.has(value) || this.#passed.has(value);
  }

  /** Throws if a condition is still unused. */
  check(): void {
    for (const { producer } of this.#unused) {
      const remedy = "If it is not needed, leave it out or call its dispose().";
      fail(
        "traced-value",
        `This traced bool is never used, so it seems to be the condition of an if, a loop, ?:, && or ||. ${BRANCH_ADVICE} ${remedy}`,
        producer?.location,
      );
    }
  }

  #note(value: Value, uses: Set<Value>): void {
    if (value.producer && value.type.dtype !== "bool") return;
    uses.add(value);
    this.#unused.delete(value);
  }
}

/** Called with each `result` that the library returns. A traced condition that goes to user code must be used later. */
export function expectUse(result: unknown): void {
  if (!(result instanceof Tensor) || result.source instanceof Storage || !isSingleBool(result.type)) return;
  const { trace, value } = result.source;
  // An assertion returns its condition, and has its effect whether or not anything reads the result.
  if (currentAuthor() === "user" && value.producer && !hasEffect(value.producer)) trace.boolUses.expect(value);
}

const isNumberList = (node: unknown): boolean => Array.isArray(node) && typeof node[0] === "number";

/** Marks the traced tensors in `values`, which may be trees, as used, even if no op reads them. */
export function markUsed(values: readonly unknown[]): void {
  for (const value of values) {
    if (value instanceof Tensor) {
      if (!(value.source instanceof Storage)) value.source.trace.boolUses.pass(value.source.value);
    } else if (typeof value === "object") {
      const leaves: unknown[] = [];
      flatten(value, leaves, isNumberList);
      markUsed(leaves.filter((leaf) => leaf instanceof Tensor));
    }
  }
}
