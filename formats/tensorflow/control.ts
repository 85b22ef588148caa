import { fail } from "../../compiler/ir/location.ts";
import { interleave, omit, pick, range } from "../../compiler/ir/types.ts";
import { currentTrace } from "../../library/core/dispatch.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { debug, lax, np } from "../../library/namespaces.ts";
import { assertSkipped, misfitOf, runBranch } from "../imported/branches.ts";
import { numbersOf } from "../imported/known.ts";
import { identity } from "./ops/identities.ts";
import { withShapedLists } from "./ops/lists.ts";
import type { TfOp } from "./ops/node.ts";
import { tripCount } from "./trip-count.ts";

/** As TensorFlow has it: a scalar is true unless it is zero, and anything else unless it is empty. */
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
  const [goesOn] = node.functions("cond");
  const [body] = node.functions("body");
  if (!currentTrace()) {
    // Trip by trip, the state may change its shape.
    let state = inputs;
    while (numbersOf(truthOf(goesOn(state)[0]))[0]) state = body(state);
    return state;
  }
  // Weights and sizes pass through a loop as state. Kept out of it, they stay constants.
  const fixed = range(0, inputs.length).filter((i) => body.unchanged[i]);
  const whole = (state: readonly Tensor[]): Tensor[] => interleave(fixed, pick(inputs, fixed), state);
  const first = omit(withShapedLists(inputs, body), fixed);
  const test = (state: Tensor[]): Tensor => truthOf(goesOn(whole(state))[0]);
  const step = (state: Tensor[]): Tensor[] => omit(body(whole(state)), fixed);
  const misfit = misfitOf(() => step(first));
  if (misfit) {
    assertSkipped(node, "body", np.logicalNot(test(first)), misfit);
    return whole(first);
  }
  const trips = tripCount(first, test, step);
  if (trips === undefined) return whole(lax.whileLoop(test, step, first));
  return whole(lax.foriLoop(0, trips, (_, state: Tensor[]) => step(state), first));
};

const variable: TfOp = () =>
  fail("invalid-model", "This variable has no value in the file. Freeze the graph, or load its SavedModel.");

export const VARIABLE_OPS = ["VarHandleOp", "VariableV2", "Variable"];

/** How many inputs these ops use. The others are only text for a message. */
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
