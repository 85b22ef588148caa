import type { OperationOptions } from "../ir/graph.ts";

/** Where ops go. One context runs them at once, and another records them into a graph. */
export interface Context<T> {
  apply(kind: string, inputs: readonly T[], options: OperationOptions): T[];
}
