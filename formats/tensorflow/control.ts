import { fail } from "../../compiler/ir/location.ts";
import { interleave, omit, pick, range } from "../../compiler/ir/types.ts";
import { currentTrace } from "../../library/core/dispatch.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { debug, lax, np } from "../../library/namespaces.ts";
import { assertSkipped, runBranch, whySubgraphCannotRun } from "../imported/branches.ts";
import { numbersOf } from "../imported/known.ts";
import { identity } from "./ops/identities.ts";
import { withShapedLists } from "./ops/lists.ts";
import type { TfOp } from "./ops/node.ts";
import { tripCount } from "./trip-count.ts";

/** TensorFlow's rule: a scalar is true unless it is zero, and any other tensor is true unless it is empty. */
const truthOf = (x: Tensor): Tensor => (x.ndim === 0 ? x.astype("bool") : np.greater(x.size, 0));

const call: TfOp = (inputs, node) => node.functions("f")[0](inputs);

const branch: TfOp = ([condition, ...operands], node) => {
  const branches = ["else_branch", "then_branch"].map((name) => ({
    name,
    run: () => node.functions(name)[0](operands),
  }));
  return runBranch(node, truthOf(condition).astype("int32"), branches, (results) => [...results]);
};

const choice: TfOp = ([index, ...operands], node) => {
  const branches = node.functions("branches").map((f, i) => ({ name: `branch ${i}`, run: () => f(operands) }));
  const last = branches.length - 1;
  // An index out of range, on either side, takes the last branch.
  const chosen = np.where(index.less(0), last, np.minimum(index, last));
  return runBranch(node, chosen, branches, (results) => [...results]);
};

const loop: TfOp = (inputs, node) => {
  const [condition] = node.functions("cond");
  const [body] = node.functions("body");
  if (!currentTrace()) {
    // In an eager run, the state may change its shape between iterations.
    let state = inputs;
    while (numbersOf(truthOf(condition(state)[0]))[0]) state = body(state);
    return state;
  }
  // Exporters pass weights and sizes through a loop as state. Taking them out of the state keeps them constants.
  const invariants = range(0, inputs.length).filter((i) => body.unchanged[i]);
  const withInvariants = (state: readonly Tensor[]): Tensor[] =>
    interleave(invariants, pick(inputs, invariants), state);
  const first = omit(withShapedLists(inputs, body), invariants);
  const test = (state: Tensor[]): Tensor => truthOf(condition(withInvariants(state))[0]);
  const step = (state: Tensor[]): Tensor[] => omit(body(withInvariants(state)), invariants);
  const mismatch = whySubgraphCannotRun(() => step(first));
  if (mismatch) {
    assertSkipped(node, "body", np.logicalNot(test(first)), mismatch);
    return withInvariants(first);
  }
  const trips = tripCount(first, test, step);
  if (trips === undefined) return withInvariants(lax.whileLoop(test, step, first));
  return withInvariants(lax.foriLoop(0, trips, (_, state: Tensor[]) => step(state), first));
};

const variable: TfOp = () =>
  fail("invalid-model", "This variable has no value in the file. Freeze the graph, or load its SavedModel.");

export const VARIABLE_OPS = ["VarHandleOp", "VariableV2", "Variable"];

/** How many inputs of these ops are evaluated. The rest only make up the text of a message. */
export const USED_INPUTS: ReadonlyMap<string, number> = new Map(Object.entries({ Assert: 1, PrintV2: 0, Print: 1 }));

/** The ops that call functions, branch, loop, or stand for variables. */
export const CONTROL_OPS: ReadonlyMap<string, TfOp> = new Map(
  Object.entries<TfOp>({
    PartitionedCall: call,
    StatefulPartitionedCall: call,
    If: branch,
    StatelessIf: branch,
    Case: choice,
    StatelessCase: choice,
    While: loop,
    StatelessWhile: loop,
    ...Object.fromEntries(VARIABLE_OPS.map((op) => [op, variable])),
    ReadVariableOp: identity,
    PlaceholderWithDefault: identity,
    Print: identity,
    NoOp: () => [],
    PrintV2: () => [],
    Assert: ([condition], { name }) => {
      debug.assert(condition, `The assertion "${name}" of the graph does not hold.`);
      return [];
    },
  }),
);
