import { fail } from "../../../compiler/ir/location.ts";
import type { TfOp, TfOps } from "./node.ts";

const SOURCES: TfOps = {
  Identity: ({ inputs }) => inputs[0],
  Const: (node) => node.tensor("value"),
  // One that is fed never runs.
  Placeholder: () => fail("invalid-model", "This placeholder is not among the inputs of the model."),
};

const FAMILIES: readonly TfOps[] = [SOURCES];

/** Every op that computes, by type. Calls, control flow and variables are in `../control.ts`. */
export const OPS: ReadonlyMap<string, TfOp> = new Map(FAMILIES.flatMap((family) => Object.entries(family)));
