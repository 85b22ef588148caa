import { addDims, type Dim, mulDims } from "../ir/dim.ts";
import type { Expr } from "../loops/expr.ts";
import { extentOf } from "../loops/loops.ts";
import { type AttentionKernel, expressionsOf, type Kernel, membersOf } from "./kernel.ts";

// Counts the arithmetic of a kernel, for cost models and for reports of FLOP/s.

const ARITHMETIC = new Set<Expr["op"]>([
  "add",
  "sub",
  "mul",
  "div",
  "min",
  "max",
  "pmin",
  "pmax",
  "sqrt",
  "call",
  "reduce",
]);

/** Returns the number of multiply-adds in both products of an attention, including those of masked keys. */
export function attentionTerms({ axes }: Pick<AttentionKernel, "axes">): Dim {
  const { batch, keyHead, member, query, key, depth, column } = axes;
  return mulDims(extentOf([batch, keyHead, member, query, key]), addDims(depth.extent, column.extent));
}

/**
 * Returns the floating-point operations in one run of `kernel`: two for each term of a product, and one for any other
 * arithmetic, even `exp`. In an attention only the products count. Returns `undefined` for a routine or a
 * factorisation, whose work depends on the data.
 */
export function flopsOf(kernel: Kernel): Dim | undefined {
  const { outer, inner, stores } = kernel;
  if (kernel.kind === "routine" || kernel.kind === "linalg") return undefined;
  if (kernel.kind === "bundle")
    return membersOf(kernel).reduce<Dim>((sum, part) => addDims(sum, flopsOf(part) ?? 0), 0);
  if (kernel.kind === "attention") return mulDims(attentionTerms(kernel), 2);
  const points = extentOf([...outer, ...inner]);
  const counts = expressionsOf(kernel)
    .filter(({ op, type }) => type === "f32" && ARITHMETIC.has(op))
    .map(({ op, variables }) => (op === "reduce" ? points : extentOf([...variables])));
  if (kernel.kind === "product" && kernel.result.type === "f32") counts.push(points, points);
  for (const { combine, value } of stores) if (combine && value.type === "f32") counts.push(points);
  return counts.reduce(addDims, 0);
}
