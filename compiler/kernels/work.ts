import { addDims, type Dim, mulDims } from "../ir/dim.ts";
import type { Expr } from "../loops/expr.ts";
import { extentOf } from "../loops/loops.ts";
import { type AttentionKernel, expressionsOf, type Kernel, membersOf } from "./kernel.ts";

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

/** The terms of both products of an attention, those of hidden keys included. */
export function attentionTerms({ axes }: Pick<AttentionKernel, "axes">): Dim {
  const { batch, keyHead, member, query, key, depth, column } = axes;
  return mulDims(extentOf([batch, keyHead, member, query, key]), addDims(depth.extent, column.extent));
}

/**
 * The floating-point operations in one run of `kernel`: two for each term of a product, and one for any other arithmetic,
 * `exp` and its like included. Of an attention only the products count. The work of a routine or a factorisation depends on its data, and is `undefined`.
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
