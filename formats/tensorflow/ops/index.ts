import { fail } from "../../../compiler/ir/location.ts";
import { CONVOLUTIONS } from "./convolutions.ts";
import { ELEMENTWISE } from "./elementwise.ts";
import { GATHERING } from "./gathering.ts";
import { IDENTITIES } from "./identities.ts";
import { LISTS } from "./lists.ts";
import { MATRICES } from "./matrices.ts";
import type { Rules, TfOp, TfOps } from "./node.ts";
import { NORMALIZATION } from "./normalization.ts";
import { PRODUCTS } from "./products.ts";
import { REDUCTIONS } from "./reductions.ts";
import { RESIZING } from "./resizing.ts";
import { SHAPES } from "./shapes.ts";
import { SLICING } from "./slicing.ts";

const SOURCES: TfOps = {
  Identity: ({ inputs }) => inputs[0],
  Const: (node) => node.tensor("value"),
  // One that is fed never runs.
  Placeholder: () => fail("invalid-model", "This placeholder is not among the inputs of the model."),
};

const onNodes = (rules: Rules): TfOps =>
  Object.fromEntries(Object.entries(rules).map(([type, rule]) => [type, (node) => rule(node.inputs, node)]));

const FAMILIES: readonly TfOps[] = [
  SOURCES,
  ...[
    CONVOLUTIONS,
    ELEMENTWISE,
    GATHERING,
    IDENTITIES,
    LISTS,
    MATRICES,
    NORMALIZATION,
    PRODUCTS,
    REDUCTIONS,
    RESIZING,
    SHAPES,
    SLICING,
  ].map(onNodes),
];

/** Every op that computes, by type. Calls, control flow and variables are in `../control.ts`. */
export const OPS: ReadonlyMap<string, TfOp> = new Map(FAMILIES.flatMap((family) => Object.entries(family)));
