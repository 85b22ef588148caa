import { ARRAY_TYPES } from "../../runtime/arrays.ts";
import { attribute } from "../ir/attributes.ts";
import { DTYPES, type DType } from "../ir/dtype.ts";
import { fail } from "../ir/location.ts";
import type { ExprBuilder } from "../loops/builder.ts";
import { type Expr, scalarTypeOf } from "../loops/expr.ts";
import { batchPointwise } from "./batching.ts";
import { commonDType, INTEGERS, NUMBERS } from "./checks.ts";
import { binary, pointwise } from "./elementwise.ts";
import { primitive } from "./primitive.ts";

// As in XLA, a count is unsigned, and one of the dtype's width or more shifts every bit out.

const widthOf = (dtype: DType): number => DTYPES[dtype].bits;
const isTooWide = (count: number, dtype: DType): boolean => count < 0 || count >= widthOf(dtype);

/** `shifted()` where `count` is below the width of `dtype`, and `otherwise` elsewhere. */
function withinWidth(k: ExprBuilder, count: Expr, dtype: DType, shifted: () => Expr, otherwise: Expr): Expr {
  if (count.op === "constant") return isTooWide(count.value, dtype) ? otherwise : shifted();
  return k.select(k.compare("lt", k.bitcast(count, "u32"), widthOf(dtype)), shifted(), otherwise);
}

/** The bits of `x` as another dtype of its width. */
function reread(k: ExprBuilder, x: Expr, dtype: DType): Expr {
  return k.wrap(k.bitcast(x, scalarTypeOf(dtype)), dtype);
}

/** Shifts right with the bits read as `kind`, which decides what comes in at the top. */
function shiftRightAs(k: ExprBuilder, kind: "int" | "uint", x: Expr, count: Expr, dtype: DType): Expr {
  const read = `${kind}${widthOf(dtype)}` as DType;
  const bits = read === dtype ? x : reread(k, x, read);
  const by = count.op === "constant" ? count.value : k.bitcast(count, bits.type);
  const emptied = kind === "int" ? k.shr(bits, 31) : k.constant("u32", 0);
  const result = withinWidth(k, count, dtype, () => k.shr(bits, by), emptied);
  return read === dtype ? result : reread(k, result, dtype);
}

export const shiftLeft = binary("shift_left", {
  accepts: INTEGERS,
  evaluate: (x, count, dtype) => (isTooWide(count, dtype) ? 0 : x << count),
  jvp: null,
  lower: (k, x, count, dtype) =>
    withinWidth(k, count, dtype, () => k.wrap(k.shl(x, count), dtype), k.constant(x.type, 0)),
});

export const shiftRightLogical = binary("shift_right_logical", {
  accepts: INTEGERS,
  evaluate: (x, count, dtype) => {
    const unused = 32 - widthOf(dtype);
    return isTooWide(count, dtype) ? 0 : (x << unused) >>> (unused + count);
  },
  jvp: null,
  lower: (k, x, count, dtype) => shiftRightAs(k, "uint", x, count, dtype),
});

export const shiftRightArithmetic = binary("shift_right_arithmetic", {
  accepts: INTEGERS,
  evaluate: (x, count, dtype) => {
    const unused = 32 - widthOf(dtype);
    return (x << unused) >> (isTooWide(count, dtype) ? 31 : unused + count);
  },
  jvp: null,
  lower: (k, x, count, dtype) => shiftRightAs(k, "int", x, count, dtype),
});

/** The same bits as another dtype of the same width. */
export const bitcast = primitive<{ dtype: DType }>({
  name: "bitcast",
  arity: 1,
  attributes: { dtype: attribute.dtype },
  infer: (inputs, { dtype }) => {
    const own = commonDType("bitcast", inputs, NUMBERS);
    if (dtype === "bool" || widthOf(dtype) !== widthOf(own)) {
      fail("dtype-mismatch", `bitcast needs numeric dtypes of one width, but got ${own} and ${dtype}.`);
    }
    return { dtype, shape: inputs[0].shape };
  },
  evaluate: ([x], { dtype }) => new ARRAY_TYPES[dtype](x.data.slice().buffer as ArrayBuffer),
  jvp: null,
  transpose: null,
  batch: batchPointwise("bitcast"),
  lower: (op) => pointwise(op, (k, [x]) => reread(k, x, op.attributes.dtype)),
});
