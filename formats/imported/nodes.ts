import type { Dim } from "../../compiler/ir/dim.ts";
import { fail, translateEngineError } from "../../compiler/ir/location.ts";
import { namedScope } from "../../compiler/tracing/scopes.ts";
import { currentTrace } from "../../library/core/dispatch.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { isNonNegative, markNonNegative } from "./size-algebra.ts";

/** What errors and dumps call a node of an imported graph. */
export interface NodeLabel {
  readonly name: string;
  readonly op: string;
}

/** A size that a model computes could be negative at run time, so add a condition that it is not. */
function requireNonNegative(size: Dim): void {
  if (!isNonNegative(size)) currentTrace()?.require({ left: size, relation: ">=", right: 0 });
  markNonNegative(size);
}

const alreadyNamed = new WeakSet<Error>();

/** Runs or traces the ops of one node in a scope with its name. */
export function atNode<T extends readonly (Tensor | undefined)[]>(node: NodeLabel, f: () => T): T {
  return withNodeInErrors(node, () => {
    const outputs = namedScope(node.name || node.op, f);
    for (const output of outputs) output?.type.shape.forEach(requireNonNegative);
    return outputs;
  });
}

/** Calls `f`, and adds the node's name to any error. In nested graphs, only the innermost node is named. */
export function withNodeInErrors<T>({ name, op }: NodeLabel, f: () => T): T {
  try {
    return f();
  } catch (thrown) {
    const error = translateEngineError(thrown);
    if (!(error instanceof Error) || alreadyNamed.has(error)) throw error;
    // Any other kind of error, such as a TypeError, means that the node is malformed in a way that its op does not check.
    const cause = error instanceof TracefuseError ? error : undefined;
    const reason = cause?.reason ?? `Its inputs or attributes are malformed (${error.message}).`;
    const named = new TracefuseError(
      cause?.code ?? "invalid-model",
      `In the node "${name}" (${op}): ${reason}`,
      cause?.position,
    );
    if (!cause) named.cause = error;
    alreadyNamed.add(named);
    throw named;
  }
}

/** `roots` and all the nodes that they depend on, each after its dependencies. `source` names the graph in errors. */
export function topologicalOrder<N extends NodeLabel>(
  source: string,
  roots: readonly N[],
  needs: (node: N) => N[],
): N[] {
  const done = new Set<N>();
  const open = new Set<N>();
  const pending = roots.map((node) => ({ node, leaving: false })).reverse();
  for (let step = pending.pop(); step; step = pending.pop()) {
    const { node, leaving } = step;
    if (leaving) {
      open.delete(node);
      done.add(node);
    } else if (open.has(node)) {
      fail("invalid-model", `${source} has a cycle: the node "${node.name}" (${node.op}) needs its own result.`);
    } else if (!done.has(node)) {
      open.add(node);
      pending.push({ node, leaving: true });
      for (const needed of needs(node).reverse()) pending.push({ node: needed, leaving: false });
    }
  }
  return [...done];
}

/** Throws one error that lists the ops of all the `unsupported` nodes, if there are any. */
export function refuseMissingOps(source: string, unsupported: readonly NodeLabel[]): void {
  if (unsupported.length === 0) return;
  const examples = new Map([...unsupported].reverse().map(({ op, name }) => [op, name]));
  const list = [...examples.keys()].sort().map((op) => `${op} (node "${examples.get(op)}")`);
  const count = list.length === 1 ? "an op that is" : `${list.length} ops that are`;
  const advice = "Export the model without them, or ask only for outputs that come before them.";
  fail("unsupported", `${source} needs ${count} not supported: ${list.join(", ")}. ${advice}`);
}
