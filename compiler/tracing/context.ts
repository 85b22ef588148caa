import type { OperationOptions } from "../ir/graph.ts";
import type { OpKind } from "../ir/kinds.ts";

/** Receives every op that the library applies. The eager context runs it at once, and a trace records it in a graph. */
export interface Context<T> {
  apply(kind: OpKind, inputs: readonly T[], options: OperationOptions): T[];
}
