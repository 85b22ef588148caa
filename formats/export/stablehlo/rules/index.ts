import type { ByKind, OpKind } from "../../../../compiler/ir/kinds.ts";
import { LOWERED_OPS } from "../../lowered-ops.ts";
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

const because = (reason: string, kinds: readonly OpKind[]) => kinds.map((kind) => [kind, reason]);

/** Why each of the other primitives is not. */
export const REFUSALS: ByKind<string> = Object.fromEntries([
  ...because(
    "a module cannot fail, so it would give a result where the check throws. To export it without its checks, pass --remove-checks",
    ["check_numerics", "assert"],
  ),
  ...because(
    "a pass made it for tracefuse's own kernels. Export the function, or its traced or optimized IR",
    LOWERED_OPS,
  ),
]);
