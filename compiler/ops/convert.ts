import { copyOf } from "../../runtime/arrays.ts";
import { attribute } from "../ir/attributes.ts";
import { DTYPES, type DType, isFloat, isInteger } from "../ir/dtype.ts";
import type { ExprBuilder } from "../loops/builder.ts";
import { type Expr, scalarTypeOf } from "../loops/expr.ts";
import { batchPointwise } from "./batching.ts";
import { pointwise } from "./elementwise.ts";
import { primitive } from "./primitive.ts";

function lowerConversion(k: ExprBuilder, x: Expr, dtype: DType): Expr {
  const { bits, lowest, highest } = DTYPES[dtype];
  const converted = k.convert(x, scalarTypeOf(dtype));
  if (!isInteger(dtype) || bits === 32) return converted;
  return x.type === "f32" ? k.max(k.min(converted, highest), lowest) : k.wrap(converted, dtype);
}

/** As in XLA: floats truncate and saturate, NaN becomes 0, and integers wrap. */
export const convert = primitive({
  name: "convert",
  arity: 1,
  elementwise: true,
  attributes: { dtype: attribute.dtype },
  infer: ([{ shape }], { dtype }) => ({ dtype, shape }),
  evaluate: ([x], { dtype }) => {
    const { lowest, highest } = DTYPES[dtype];
    if (dtype === "bool") return Uint8Array.from(x.data, (value) => +(value !== 0));
    if (!isFloat(x.dtype) || isFloat(dtype)) return copyOf(dtype, x.data);
    return copyOf(
      dtype,
      Float64Array.from(x.data, (value) => Math.min(Math.max(value, lowest), highest)),
    );
  },
  jvp: (b, { tangents: [tangent], attributes: { dtype } }) =>
    tangent && isFloat(dtype) ? b.convert(tangent, dtype) : undefined,
  transpose: (b, { types: [{ dtype }], cotangent }) => [b.convert(cotangent, dtype)],
  batch: batchPointwise("convert"),
  lower: (op) => pointwise(op, (k, [x]) => lowerConversion(k, x, op.attributes.dtype)),
});
