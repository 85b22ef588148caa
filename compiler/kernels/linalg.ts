import type { Operation } from "../ir/graph.ts";
import { ExprBuilder } from "../loops/builder.ts";
import type { Buffer } from "../loops/expr.ts";
import type { LinalgName } from "../ops/primitives/composite/linalg.ts";
import type { LinalgKernel } from "./kernel.ts";

/** The kernel of a composite of linear algebra, which `InlineComposite` has left whole. */
export const linalgKernel = (
  op: Operation,
  operands: readonly Buffer[],
  results: readonly Buffer[],
  wanted: readonly boolean[],
): LinalgKernel => ({
  kind: "linalg",
  name: op.attributes.name as LinalgName,
  ops: [op],
  builder: new ExprBuilder(),
  outer: [],
  inner: [],
  stores: [],
  operands,
  results,
  isResultUsed: wanted,
});
