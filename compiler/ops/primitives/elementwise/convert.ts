import { attribute } from "../../../ir/attributes.ts";
import { DTYPES, type DType, isFloat, isInteger } from "../../../ir/dtype.ts";
import { elementsOf } from "../../../ir/elements.ts";
import { fail } from "../../../ir/location.ts";
import type { ExprBuilder } from "../../../loops/builder.ts";
import { type Expr, isFloatType, scalarTypeOf } from "../../../loops/expr.ts";
import { primitive } from "../../primitive.ts";
import { batchPointwise } from "../../rules/batching.ts";
import { pointwise } from "../../rules/elementwise.ts";

function lowerConversion(k: ExprBuilder, x: Expr, dtype: DType): Expr {
  const { bits, lowest, highest } = DTYPES[dtype];
  const type = scalarTypeOf(dtype);
  const saturates = isInteger(dtype) && bits < 32 && isFloatType(x.type);
  if (!saturates) return k.wrap(k.convert(x, type), dtype);
  // Convert through i32, because x64 has no instruction that converts floats to unsigned integers.
  return k.convert(k.max(k.min(k.convert(x, "i32"), highest), lowest), type);
}

/** As in XLA: floats truncate and saturate, NaN becomes 0, and integers wrap. */
export const convert = primitive({
  name: "convert",
  arity: 1,
  elementwise: true,
  attributes: { dtype: attribute.dtype },
  infer: ([{ shape }], { dtype }) => {
    if (dtype === "complex64") fail("dtype-mismatch", "convert cannot give complex64. Use the op complex.");
    return { dtype, shape };
  },
  evaluate: ([x], { dtype }) => {
    const { lowest, highest } = DTYPES[dtype];
    if (!isFloat(x.dtype) || !isInteger(dtype)) return elementsOf(dtype, x.data);
    const saturated = Float64Array.from(x.data, (value) => Math.min(Math.max(value, lowest), highest));
    return elementsOf(dtype, saturated);
  },
  jvp: (b, { tangents: [tangent], attributes: { dtype } }) =>
    tangent && isFloat(dtype) ? b.convert(tangent, dtype) : undefined,
  transpose: (b, { types: [{ dtype }], cotangent }) => [b.convert(cotangent, dtype)],
  batch: batchPointwise("convert"),
  lower: (op) => pointwise(op, (k, [x]) => lowerConversion(k, x, op.attributes.dtype)),
});
