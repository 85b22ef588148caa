import type { Dim } from "../../compiler/ir/dim.ts";
import { fail, withCode } from "../../compiler/ir/location.ts";
import { namedScope } from "../../compiler/tracing/scopes.ts";
import { currentTrace } from "../../library/core/dispatch.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { isNatural, noteNatural } from "./size-algebra.ts";

/** What errors and dumps call a node of an imported graph. */
export interface NodeLabel {
  readonly name: string;
  readonly op: string;
}

/** A size that a model computes could be negative at a call, which must then be refused. */
function requireNatural(size: Dim): void {
  if (!isNatural(size)) currentTrace()?.require({ left: size, relation: ">=", right: 0 });
  noteNatural(size);
}

const blamed = new WeakSet<Error>();

/** Runs the ops of one node under its name. An error says which node it came from: the innermost, in a nested graph. */
export function atNode<T extends readonly (Tensor | undefined)[]>({ name, op }: NodeLabel, f: () => T): T {
  try {
    const outputs = namedScope(name || op, f);
    for (const output of outputs) output?.type.shape.forEach(requireNatural);
    return outputs;
  } catch (thrown) {
    const error = withCode(thrown);
    if (!(error instanceof Error) || blamed.has(error)) throw error;
    // An op that trips over its operands has been given a node that no exporter writes.
    const cause = error instanceof TracefuseError ? error : undefined;
    const reason = cause?.reason ?? `Its inputs or attributes are malformed (${error.message}).`;
    const named = new TracefuseError(
      cause?.code ?? "invalid-model",
      `In the node "${name}" (${op}): ${reason}`,
      cause?.position,
    );
    if (!cause) named.cause = error;
    blamed.add(named);
    throw named;
  }
}

/** `roots` and the nodes that they need, each after those that it needs. `source` names the graph in errors. */
export function inOrder<N extends NodeLabel>(source: string, roots: readonly N[], needs: (node: N) => N[]): N[] {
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

/** Refuses a model that has any `unsupported` nodes, and lists all their ops. */
export function refuseMissingOps(source: string, unsupported: readonly NodeLabel[]): void {
  if (unsupported.length === 0) return;
  const examples = new Map([...unsupported].reverse().map(({ op, name }) => [op, name]));
  const list = [...examples.keys()].sort().map((op) => `${op} (node "${examples.get(op)}")`);
  const count = list.length === 1 ? "an op that is" : `${list.length} ops that are`;
  const advice = "Export the model without them, or ask only for outputs that come before them.";
  fail("unsupported", `${source} needs ${count} not supported: ${list.join(", ")}. ${advice}`);
}
