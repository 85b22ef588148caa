import { isRealLinalg } from "../../ops/primitives/composite/linalg.ts";
import { inline } from "../../ops/walk.ts";
import type { TargetInfo } from "../../target.ts";
import type { Pattern } from "../pattern.ts";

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

/** The same, but for the composites of linear algebra that `target` has kernels for. */
export const inlineCompositeFor = (target: TargetInfo): Pattern => ({
  ...inlineComposite,
  rewrite: (b, op) => (target.execution === "loops" && isRealLinalg(op) ? undefined : inlineComposite.rewrite(b, op)),
});
