import { fail } from "../../compiler/ir/location.ts";
import { describe } from "../core/arguments.ts";
import { cast } from "../core/operands.ts";
import { FlatTree } from "./leaves.ts";
import { computesInFloat32, type GradientTransformation, inFloat32, rejectState, stateless } from "./transformation.ts";

/** Leaves the updates as they are. */
export const identity = (): GradientTransformation => stateless("optim.identity", ({ tensors }) => tensors);

/** Applies `transformations` one after another. Its state is an array of their states. */
export function chain(...transformations: GradientTransformation[]): GradientTransformation {
  for (const [i, part] of transformations.entries()) {
    if (typeof part?.init === "function" && typeof part.update === "function") continue;
    const expected = "have init and update, as optim.adam(0.001) has";
    fail("invalid-argument", `Argument ${i + 1} of optim.chain must ${expected}, but is ${describe(part)}.`);
  }
  const { length } = transformations;
  const chained: GradientTransformation = {
    init: (params) => transformations.map((part) => part.init(params)),
    update(updates, state, params) {
      if (!Array.isArray(state) || state.length !== length)
        return rejectState("the optimizer", `an array of ${length}`, state);
      let current = updates;
      const states = transformations.map((part, i) => {
        const [transformed, next] = part.update(current, state[i], params);
        current = transformed;
        return next;
      });
      return [current, states];
    },
  };
  if (!transformations.every(computesInFloat32)) return chained;
  // Do not round between the parts: a momentum may exceed the range of float16 until the learning rate scales it down.
  return inFloat32("optim.chain", chained.init, (updates, state, params) => {
    const [results, next] = chained.update(updates.rebuild(updates.tensors), state, params);
    return [updates.match("the updates", results), next];
  });
}

/** Returns `params + updates`, leaf by leaf, in the dtypes of `params`. */
export function applyUpdates<T>(params: T, updates: T): T {
  const leaves = new FlatTree("optim.applyUpdates", params);
  const steps = leaves.match("the updates", updates);
  return leaves.rebuild(leaves.tensors.map((x, i) => cast(x.add(steps[i]), x.dtype)));
}
