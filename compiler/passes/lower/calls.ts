import { inline } from "../../ops/walk.ts";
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
