import { memoized } from "../../ir/maps.ts";
import { range } from "../../ir/types.ts";
import { isShortAxis } from "../../kernels/fusion/short-axes.ts";
import { expressionsOf, indicesOf, type Kernel } from "../../kernels/kernel.ts";
import type { Expr } from "../../loops/expr.ts";
import { atomIndex, constantIndex } from "../../loops/index-math.ts";
import { byStride, mergeLoops } from "../../loops/loops.ts";
import type { Store } from "../../loops/routine.ts";
import { substitute } from "../../loops/substitute.ts";

// Limits the code size of an unrolled kernel.
const MAX_EXPRESSIONS = 400;

/**
 * `kernel` with its innermost outer loop fully unrolled, if that loop is short. A kernel over `[pixels, 3]` then has
 * three stores for each pixel, which share their loads and arithmetic. Without this, vectorizing the pixels would
 * take three passes through memory.
 */
export const withShortLoopUnrolled = memoized((kernel: Kernel): Kernel | undefined => {
  const { builder: k, outer, inner, stores } = kernel;
  if (kernel.kind !== "map" && kernel.kind !== "reduction") return undefined;
  const variable = byStride(outer, stores[0].index).at(-1);
  if (!variable || !isShortAxis(variable.extent) || outer.length + inner.length === 1) return undefined;
  // The loads of a gather may be redirected to the panels of a product, which copies of them would miss.
  if (kernel.ops.some(({ kind }) => kind === "gather") || stores.some((own) => own.condition || own.combine))
    return undefined;
  const expressions = expressionsOf(kernel);
  const last = mergeLoops(byStride(outer, stores[0].index), indicesOf(expressions, stores)).at(-1);
  if (last?.extent !== variable.extent || expressions.length * variable.extent > MAX_EXPRESSIONS) return undefined;

  const storesAt = (entry: number): Store[] => {
    const positions = new Map([...outer, ...inner].map((own) => [own, atomIndex(own)]));
    positions.set(variable, constantIndex(entry));
    const reductions = new Map<Expr, Expr>();
    const copy = (root: Expr): Expr => substitute(k, root, positions, (expr) => reductions.get(expr));
    for (const expr of expressions)
      if (expr.op === "reduce") reductions.set(expr, k.reduce(expr.reducer, copy(expr.operands[0])));
    return stores.map((store) => ({
      ...store,
      index: k.position(copy(k.index(store.index))),
      value: copy(store.value),
    }));
  };
  return {
    ...kernel,
    outer: outer.filter((own) => own !== variable),
    stores: range(0, variable.extent).flatMap(storesAt),
  };
});
