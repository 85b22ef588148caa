import type { OperationOptions } from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";

/** Where ops go. One context runs them at once, and another records them into a graph. */
export interface Context<T> {
  apply(kind: OpKind, inputs: readonly T[], options: OperationOptions): T[];
}
