import type { Graph, Value } from "../../compiler/ir/graph.ts";
import { isCondition, warnOfUnusedConditions } from "../../compiler/tracing/warnings.ts";
import { Storage } from "../../runtime/storage.ts";
import { Tensor } from "./tensor.ts";

/** The scalar bools of one trace. One that no op reads gets a warning, unless it cannot have been taken for `true`. */
export class ConditionWatch {
  readonly #made: Value[] = [];
  readonly #used = new Set<Value>();

  note(results: readonly Value[]): void {
    if (results.length === 1 && isCondition(results[0])) this.#made.push(results[0]);
  }

  use(value: Value): void {
    this.#used.add(value);
  }

  /** Calls a function of the library. What it takes, and what it makes along the way, has been used; its result has not. */
  during(f: (...args: unknown[]) => unknown, args: readonly unknown[]): unknown {
    const first = this.#made.length;
    const result = f(...args);
    const given = result instanceof Tensor && !(result.source instanceof Storage) ? result.source.value : undefined;
    for (const value of this.#made.splice(first)) if (value !== given) this.use(value);
    markUsed(args.filter((arg) => arg !== result));
    return result;
  }

  warn(graph: Graph): void {
    warnOfUnusedConditions(graph, this.#used);
  }
}

/** Says that the scalar bools among `leaves` have been used, even if no op comes to read them. */
export function markUsed(leaves: readonly unknown[]): void {
  for (const leaf of leaves) {
    if (!(leaf instanceof Tensor) || leaf.source instanceof Storage) continue;
    const { trace, value } = leaf.source;
    if (isCondition(value)) trace.conditions.use(value);
  }
}
