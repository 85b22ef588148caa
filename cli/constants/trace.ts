import { substituteDim, toSize } from "../../compiler/ir/dim.ts";
import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import { formatType, type TensorType } from "../../compiler/ir/types.ts";
import type { Variants } from "../../compiler/tracing/variants.ts";
import type { AnyFunction } from "../../library/transforms/functions.ts";
import { Spec, traceVariants } from "../../library/transforms/tracing.ts";
import type { DeclaredType } from "../model/declaration.ts";
import { constantsIn, isFixed, resolveSizes, withConstants, withoutConstants } from "./constant.ts";

/** The type of an input of a graph, as an annotation would give it. A size such as n + 1 matches any size. */
export function declarationOf(type: TensorType): DeclaredType {
  if (type.dtype === NUMBER_DTYPE) return { kind: "number", text: "number", position: undefined };
  const shape = type.shape.map((dim) => {
    const size = toSize(dim);
    return typeof size === "object" ? String(dim) : size;
  });
  return { kind: "tensor", dtype: type.dtype, shape, text: formatType(type), position: undefined };
}

/**
 * Traces `f` on `args`, which are keyed by the names of its parameters. Each `Constant` among them reaches `f` as a concrete
 * value, and is no input of the graph. `sizes` are those of `dims` and those that the constants determine.
 */
export function traceWithConstants(
  f: AnyFunction,
  name: string,
  args: ReadonlyMap<string, unknown>,
  dims: ReadonlyMap<string, number>,
): { variants: Variants; sizes: ReadonlyMap<string, number> } {
  const constants = constantsIn([...args.values()]);
  const sizes = resolveSizes(constants, dims);
  const withKnownSizes = (leaf: unknown): unknown => {
    if (!(leaf instanceof Spec)) return leaf;
    const shape = leaf.shape.map((dim) => substituteDim(dim, (symbol) => sizes.get(symbol)));
    return new Spec(leaf.dtype, shape);
  };
  const kept = [...args].filter(([, tree]) => !isFixed(tree));
  const open = kept.slice(0, kept.findLastIndex(([, tree]) => tree !== undefined) + 1);
  const parameterNames = open.map(([parameter]) => parameter);
  const bound = (...given: unknown[]): unknown =>
    f(...[...args].map(([parameter, tree]) => withConstants(tree, given[parameterNames.indexOf(parameter)])));
  const specs = open.map(([, tree]) => withoutConstants(tree, withKnownSizes));
  return { variants: traceVariants(constants.length > 0 ? bound : f, specs, { name, parameterNames }), sizes };
}
