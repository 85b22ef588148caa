import { type Dim, isDim, toSize } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import { combineFloats, type FloatSize, floatOf, inFloat32, isNonZero, truncated } from "./float-sizes.ts";
import { combineSizes } from "./size-algebra.ts";

// Folds one element of an elementwise op whose operands depend on named sizes.

/** What folding knows of one element: `undefined` if nothing, and a `bigint` if it is too large to be a size. */
export type FoldedElement = Dim | FloatSize | bigint | undefined;

const isWideFloat = (dtype: DType): boolean => dtype === "float32" || dtype === "float64";
const isWideInteger = (dtype: DType): boolean => dtype === "int32" || dtype === "int64";

function asFloat(x: FoldedElement): FloatSize | undefined {
  if (typeof x === "number") return Number.isFinite(x) ? floatOf(x) : undefined;
  if (isDim(x)) return floatOf(x);
  return typeof x === "object" ? x : undefined;
}

/** Converts an element that depends on sizes to the dtype `to`. */
export function foldConversion(x: FoldedElement, to: DType): FoldedElement {
  const value = asFloat(x);
  if (!value) return undefined;
  if (isWideFloat(to)) return to === "float32" && !isDim(x) ? inFloat32(value) : x;
  if (to === "bool") return isNonZero(value);
  return isWideInteger(to) ? truncated(value) : undefined;
}

/** `condition ? a : b`, written as `condition * a + (1 - condition) * b`. */
function selectFloat(condition: Dim, a: FloatSize, b: FloatSize): FloatSize {
  const weight = toSize(condition);
  return {
    formula: ["add", ["mul", weight, a.formula], ["mul", ["add", 1, ["mul", weight, -1]], b.formula]],
    length: a.length + b.length + 1,
  };
}

function familyOf(dtype: DType): "bools" | "integers" | "floats" | undefined {
  if (dtype === "bool") return "bools";
  if (isWideInteger(dtype)) return "integers";
  return isWideFloat(dtype) ? "floats" : undefined;
}

/** Applies the elementwise primitive `kind` to `operands` of `dtype`, of which some are symbolic or unknown. */
export function foldScalarOp(kind: OpKind, dtype: DType, operands: readonly FoldedElement[]): FoldedElement {
  const [a, b] = operands;
  if (kind === "select" && typeof a === "number") return operands[a ? 1 : 2];
  if (kind === "and" && operands.includes(0)) return 0;
  if ((kind === "min" || kind === "max") && [a, b].some((x) => typeof x === "bigint")) {
    // Exporters write the greatest int64 for "no bound", as in min(size, 2^63 - 1).
    const [huge, size] = (typeof a === "bigint" ? [a, b] : [b, a]) as [bigint, FoldedElement];
    return size !== undefined && huge > 0n === (kind === "max") ? huge : size;
  }
  const family = familyOf(dtype);
  if (!family) return undefined;
  const whole = operands.every(isDim) ? combineSizes(kind, family, operands as Dim[]) : undefined;
  if (whole !== undefined || family !== "floats") return whole;
  const floats = operands.flatMap((operand) => asFloat(operand) ?? []);
  if (floats.length < operands.length) return undefined;
  if (kind === "select") return selectFloat(a as Dim, floats[1], floats[2]);
  return combineFloats(kind, dtype === "float32", floats);
}
