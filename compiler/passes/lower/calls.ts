import { productOf } from "../../ir/dim.ts";
import { isRealLinalg, type LinalgName } from "../../ops/primitives/composite/linalg.ts";
import { inline } from "../../ops/walk.ts";
import type { TargetInfo } from "../../target.ts";
import type { CandidateOp, Pattern } from "../pattern.ts";

// Inlines the ops that wrap a region: composites, custom derivatives and checkpoints. Fusion works only on primitives.

/** Differentiation is over by now, so only the body matters. A recomputation is left for `inlineRecomputation`. */
export const inlineCustom: Pattern = {
  name: "InlineCustom",
  kinds: ["checkpoint", "custom_derivative", "custom_linear"],
  rewrite: (b, { kind, attributes, regions: [body], inputs, results }) => {
    if (kind === "custom_linear") return results.map(({ type }) => b.zeros(type));
    return attributes.recomputes ? undefined : inline(b, body, inputs);
  },
};

/** This runs after the last `MergeDuplicates`, which would replace the recomputed values by those of the forward pass. */
export const inlineRecomputation: Pattern = {
  name: "InlineRecomputation",
  kinds: ["checkpoint"],
  rewrite: (b, { regions: [body], inputs }) => inline(b, body, inputs),
};

export const inlineComposite: Pattern = {
  name: "InlineComposite",
  kinds: ["composite"],
  rewrite: (b, { regions: [body], inputs }) => inline(b, body, inputs),
};

// Up to this many elements in a matrix, the inlined body is as fast as the linalg kernel: it is vectorised across the
// batch, or becomes part of a routine.
const TINY_MATRIX_ELEMENTS: Record<LinalgName, number> = {
  "linalg.cholesky": 64,
  "linalg.lu": 16,
  "linalg.triangular_solve": 16,
  "linalg.householder": 64,
  "linalg.householder_product": 64,
  "linalg.eigh": 4,
  "linalg.svd": 9,
};

function isTiny({ attributes, inputs }: CandidateOp): boolean {
  const elements = productOf(inputs[0].type.shape.slice(-2));
  return typeof elements === "number" && elements <= TINY_MATRIX_ELEMENTS[attributes.name as LinalgName];
}

/** `inlineComposite`, except for the composites of linear algebra that `target` has kernels for. */
export const inlineCompositeFor = (target: TargetInfo): Pattern => ({
  ...inlineComposite,
  rewrite: (b, op) =>
    target.execution === "loops" && isRealLinalg(op) && !isTiny(op) ? undefined : inlineComposite.rewrite(b, op),
});
