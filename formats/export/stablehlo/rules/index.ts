import { isCheck } from "../../../../compiler/ir/operations.ts";
import type { OpTraits } from "../../../../compiler/ir/traits.ts";
import { CONTROL } from "./control.ts";
import { ELEMENTWISE } from "./elementwise.ts";
import { FOURIER } from "./fourier.ts";
import { INDEXING } from "./indexing.ts";
import { LAYOUT } from "./layout.ts";
import { PRODUCTS } from "./products.ts";
import { REDUCTIONS } from "./reductions.ts";
import type { Rules } from "./rule.ts";
import { threefry } from "./threefry.ts";

/** How each primitive is written. */
export const RULES: Rules = {
  ...LAYOUT,
  ...ELEMENTWISE,
  ...INDEXING,
  ...REDUCTIONS,
  ...PRODUCTS,
  ...FOURIER,
  ...CONTROL,
  threefry,
  print: (_, [enabled]) => enabled,
};

/** Why an op with these traits has no rule. */
export function refusalOf(traits: OpTraits): string | undefined {
  if (traits.lowered) {
    return "a pass made it for tracefuse's own kernels. Export the function, or its traced or optimized IR";
  }
  if (!isCheck({ traits })) return undefined;
  return "a module cannot fail, so it would give a result where the check throws. To export it without its checks, pass --remove-checks";
}
