import { checkBoundSize, unmetCondition } from "../../runtime/data-sizes.ts";
import { type Condition, formatCondition, holdsAt } from "../ir/conditions.ts";
import { describeBinding, scheduleConditions, sizesBoundBy } from "../ir/data-sizes.ts";
import type { Graph, Operation } from "../ir/graph.ts";

/**
 * The values of the data sizes while a graph or region is interpreted. It checks each condition on them as soon as all
 * of that condition's sizes are bound.
 */
export class DataSizeValues {
  readonly values: Map<string, number>;
  readonly #graph: Graph;
  readonly #due: ReadonlyMap<Operation, readonly Condition[]>;

  constructor(graph: Graph, outer: ReadonlyMap<string, number> = new Map()) {
    this.values = new Map(outer);
    this.#graph = graph;
    const { onEntry, after } = scheduleConditions(graph, outer.keys());
    this.#due = after;
    this.#check(onEntry);
  }

  /** Runs the `bind_size` op `op`, whose operands are `operands`. */
  bind(op: Operation, operands: readonly number[]): void {
    for (const [i, name] of sizesBoundBy(op).entries()) {
      const site = { what: describeBinding(op), position: op.location?.position };
      checkBoundSize(site, operands[i], this.values.get(name));
      this.values.set(name, operands[i]);
    }
    this.#check(this.#due.get(op) ?? [], op);
  }

  /**
   * Copies the sizes that `op` brings into scope from `inner`, the values at the end of the region that `op` has just
   * run.
   */
  adopt(op: Operation, inner: DataSizeValues): void {
    for (const name of sizesBoundBy(op)) this.values.set(name, inner.values.get(name) as number);
    this.#check(this.#due.get(op) ?? [], op);
  }

  #check(conditions: readonly Condition[], op?: Operation): void {
    const unmet = conditions.find((condition) => !holdsAt(condition, this.values));
    if (!unmet) return;
    const what = op?.kind === "bind_size" ? describeBinding(op) : "a size";
    const site = { what, position: op?.location?.position };
    throw unmetCondition(this.#graph.name, site, formatCondition(unmet), this.values);
  }
}
