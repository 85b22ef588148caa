import { productOf } from "../../ir/dim.ts";
import { isRealLinalg, type LinalgName } from "../../ops/primitives/composite/linalg.ts";
import { inline } from "../../ops/walk.ts";
import type { TargetInfo } from "../../target.ts";
import type { Candidate, Pattern } from "../pattern.ts";

/** Differentiation is over by now, so a custom rule has nothing left to say. */
export const inlineCustom: Pattern = {
  name: "InlineCustom",
  kinds: ["checkpoint", "custom_derivative", "custom_linear"],
  rewrite: (b, { kind, attributes, regions: [body], inputs, results }) => {
    if (kind === "custom_linear") return results.map(({ type }) => b.zeros(type));
    return attributes.recomputes ? undefined : inline(b, body, inputs);
  },
};

/** Comes after the last merging of duplicates, which would put the kept values back in place of the recomputed ones. */
export const inlineRecomputation: Pattern = {
  name: "InlineRecomputation",
  kinds: ["checkpoint"],
  rewrite: (b, { regions: [body], inputs }) => inline(b, body, inputs),
};

/** Fusion works on primitives. */
export const inlineComposite: Pattern = {
  name: "InlineComposite",
  kinds: ["composite"],
  rewrite: (b, { regions: [body], inputs }) => inline(b, body, inputs),
};

// For a matrix of up to this many elements the body is as fast as the kernel: it takes a batch in vector lanes, or is part of a routine.
const TINY: Record<LinalgName, number> = {
  "linalg.cholesky": 64,
  "linalg.lu": 16,
  "linalg.triangular_solve": 16,
  "linalg.householder": 64,
  "linalg.householder_product": 64,
  "linalg.eigh": 4,
  "linalg.svd": 9,
};

function isTiny({ attributes, inputs }: Candidate): boolean {
  const elements = productOf(inputs[0].type.shape.slice(-2));
  return typeof elements === "number" && elements <= TINY[attributes.name as LinalgName];
}

/** `inlineComposite`, except for the composites of linear algebra that `target` has kernels for. */
export const inlineCompositeFor = (target: TargetInfo): Pattern => ({
  ...inlineComposite,
  rewrite: (b, op) =>
    target.execution === "loops" && isRealLinalg(op) && !isTiny(op) ? undefined : inlineComposite.rewrite(b, op),
});
