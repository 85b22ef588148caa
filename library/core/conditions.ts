import type { Value } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { hasEffect } from "../../compiler/ir/operations.ts";
import { sizeOf, type TensorType } from "../../compiler/ir/types.ts";
import { Storage } from "../../runtime/storage.ts";
import { currentAuthor } from "./caller.ts";
import { Tensor } from "./tensor.ts";
import { flatten } from "./trees.ts";

// JavaScript takes every object for true, so `if (x.greater(0))` cannot be made to throw where it stands. What gives it
// away is a single bool that the user's code was given, and never passed on.

export const BRANCH_ADVICE = "JavaScript takes every tensor for true: use lax.cond, lax.whileLoop or np.where.";

export const isCondition = (type: TensorType): boolean => type.dtype === "bool" && sizeOf(type) === 1;

/** The values of one trace that have to be used before it ends. */
export class ConditionWatch {
  readonly #unused = new Set<Value>();
  /** The bools and parameters that an op has read. */
  readonly #read = new Set<Value>();
  /** Those that have been passed to the library, which need not have read them. */
  readonly #passed = new Set<Value>();

  /** Passing a bool to a function that gives it back, as `np.all` does with a scalar, is no use of it. */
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

/** Notes that the user's code has been given `result`. If that is a traced condition, something has to use it. */
export function expectUse(result: unknown): void {
  if (!(result instanceof Tensor) || result.source instanceof Storage || !isCondition(result.type)) return;
  const { trace, value } = result.source;
  // An assertion gives its condition back, and has done its work whether or not anything reads that.
  if (currentAuthor() === "user" && value.producer && !hasEffect(value.producer)) trace.conditions.expect(value);
}

const isNumberList = (node: unknown): boolean => Array.isArray(node) && typeof node[0] === "number";

/** Says that the traced tensors in `values`, which may be trees, have been used, even if no op comes to read them. */
export function markUsed(values: readonly unknown[]): void {
  for (const value of values) {
    if (value instanceof Tensor) {
      if (!(value.source instanceof Storage)) value.source.trace.conditions.pass(value.source.value);
    } else if (typeof value === "object") {
      const leaves: unknown[] = [];
      flatten(value, leaves, isNumberList);
      markUsed(leaves.filter((leaf) => leaf instanceof Tensor));
    }
  }
}
