import { isStatic } from "../../ir/types.ts";
import { kindsWhere } from "../../ops/index.ts";
import { any, op, pattern } from "../pattern.ts";

/** A literal of a static shape is data that can be folded and stored. One of a symbolic shape stays as it is. */
export const convertArithConstToConst = pattern("ConvertArithConstToConst", op("arith.constant"), (_, b, root) =>
  isStatic(root.results[0].type.shape) ? b.op("const", [], root.attributes) : undefined,
);

/** Applied only when the user asks for it, since checks and prints are effects. */
export const removeCheckNumerics = pattern(
  "RemoveCheckNumerics",
  [
    ...kindsWhere(({ effect }) => effect).map((kind) => op(kind, any("x"))),
    op("print_gradient", any("enabled"), any("x")),
  ],
  ({ x }) => x,
);

/** Differentiation is over by now, so the barrier has nothing left to stop. */
export const removeStopGradient = pattern("RemoveStopGradient", op("stop_gradient", any("x")), ({ x }) => x);
