import { fail } from "../../../compiler/ir/location.ts";
import { CONVOLUTIONS } from "./convolutions.ts";
import { ELEMENTWISE } from "./elementwise.ts";
import { GATHERING } from "./gathering.ts";
import { IDENTITIES } from "./identities.ts";
import { LISTS } from "./lists.ts";
import { MATRICES } from "./matrices.ts";
import type { TfOp, TfOps } from "./node.ts";
import { NORMALIZATION } from "./normalization.ts";
import { PRODUCTS } from "./products.ts";
import { REDUCTIONS } from "./reductions.ts";
import { RESIZING } from "./resizing.ts";
import { SHAPES } from "./shapes.ts";
import { SLICING } from "./slicing.ts";

const SOURCES: TfOps = {
  Const: (_, node) => node.tensor("value"),
  // A placeholder that is fed never runs.
  Placeholder: () => fail("invalid-model", "This placeholder is not among the inputs of the model."),
};

const FAMILIES: readonly TfOps[] = [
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
  SOURCES,
];

/** Every op that computes, by type. Calls, control flow and variables are in `../control.ts`. */
export const OPS: ReadonlyMap<string, TfOp> = new Map(FAMILIES.flatMap((family) => Object.entries(family)));
