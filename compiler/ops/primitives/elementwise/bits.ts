import { ARRAY_TYPES } from "../../../../runtime/arrays.ts";
import { halfBits, halfValue } from "../../../../runtime/half.ts";
import { attribute } from "../../../ir/attributes.ts";
import { DTYPES, type DType, isHalf } from "../../../ir/dtype.ts";
import { fail } from "../../../ir/location.ts";
import type { ExprBuilder } from "../../../loops/builder.ts";
import { type Expr, scalarTypeOf } from "../../../loops/expr.ts";
import * as half from "../../../loops/half.ts";
import { primitive } from "../../primitive.ts";
import { batchPointwise } from "../../rules/batching.ts";
import { binary, pointwise } from "../../rules/elementwise.ts";
import { commonDType, INTEGERS, NUMBERS } from "../../rules/operands.ts";

// Shifts and bitcasts. As in XLA, a shift count is unsigned, and a count of the dtype's width or more shifts every bit
// out.

const widthOf = (dtype: DType): number => DTYPES[dtype].bits;
const isTooWide = (count: number, dtype: DType): boolean => count < 0 || count >= widthOf(dtype);

/** `shifted()` where `count` is below the width of `dtype`, and `otherwise` elsewhere. */
function withinWidth(k: ExprBuilder, count: Expr, dtype: DType, shifted: () => Expr, otherwise: Expr): Expr {
  if (count.op === "constant") return isTooWide(count.value, dtype) ? otherwise : shifted();
  return k.select(k.compare("eq", k.and(count, -widthOf(dtype)), 0), shifted(), otherwise);
}

/** The bits of `x` as another dtype of its width. */
function reinterpret(k: ExprBuilder, x: Expr, dtype: DType): Expr {
  return k.wrap(k.bitcast(x, scalarTypeOf(dtype)), dtype);
}

/** Shifts right, arithmetically if `kind` is `"int"` and logically if it is `"uint"`, whatever the sign of `dtype`. */
function shiftRightAs(k: ExprBuilder, kind: "int" | "uint", x: Expr, count: Expr, dtype: DType): Expr {
  if (dtype === "int64") {
    const signs = k.shl(k.shr(k.constant("i64", -(2 ** 63)), count), 1);
    const shifted = (): Expr => (kind === "int" ? k.shr(x, count) : k.and(k.shr(x, count), k.unary("not", signs)));
    return withinWidth(k, count, dtype, shifted, kind === "int" ? k.shr(x, 63) : k.constant("i64", 0));
  }
  const read = `${kind}${widthOf(dtype)}` as DType;
  const bits = read === dtype ? x : reinterpret(k, x, read);
  const by = count.op === "constant" ? count.value : k.bitcast(count, bits.type);
  const allShiftedOut = kind === "int" ? k.shr(bits, 31) : k.constant("u32", 0);
  const result = withinWidth(k, count, dtype, () => k.shr(bits, by), allShiftedOut);
  return read === dtype ? result : reinterpret(k, result, dtype);
}

export const shiftLeft = binary("shift_left", {
  accepts: INTEGERS,
  evaluate: (x, count, dtype) => (isTooWide(count, dtype) ? 0 : x << count),
  evaluateInt64: (x, count) => (isTooWide(Number(count), "int64") ? 0n : x << count),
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
  evaluateInt64: (x, count) => (isTooWide(Number(count), "int64") ? 0n : BigInt.asUintN(64, x) >> count),
  jvp: null,
  lower: (k, x, count, dtype) => shiftRightAs(k, "uint", x, count, dtype),
});

export const shiftRightArithmetic = binary("shift_right_arithmetic", {
  accepts: INTEGERS,
  evaluate: (x, count, dtype) => {
    const unused = 32 - widthOf(dtype);
    return (x << unused) >> (isTooWide(count, dtype) ? 31 : unused + count);
  },
  evaluateInt64: (x, count) => x >> (isTooWide(Number(count), "int64") ? 63n : count),
  jvp: null,
  lower: (k, x, count, dtype) => shiftRightAs(k, "int", x, count, dtype),
});

/** The same bits as another dtype of the same width. */
export const bitcast = primitive<{ dtype: DType }>({
  name: "bitcast",
  arity: 1,
  elementwise: true,
  attributes: { dtype: attribute.dtype },
  infer: (inputs, { dtype }) => {
    const source = commonDType("bitcast", inputs, NUMBERS);
    if (dtype === "bool" || dtype === "complex64" || widthOf(dtype) !== widthOf(source)) {
      fail("dtype-mismatch", `bitcast needs numeric dtypes of one width, but got ${source} and ${dtype}.`);
    }
    return { dtype, shape: inputs[0].shape };
  },
  evaluate: ([{ dtype: source, data }], { dtype }) => {
    const { buffer } = isHalf(source) ? Uint16Array.from(data, (value) => halfBits(source, value)) : data.slice();
    if (!isHalf(dtype)) return new ARRAY_TYPES[dtype](buffer as ArrayBuffer);
    return Float32Array.from(new Uint16Array(buffer), (bits) => halfValue(dtype, bits));
  },
  jvp: null,
  transpose: null,
  batch: batchPointwise("bitcast"),
  lower: (op) =>
    pointwise(op, (k, [x]) => {
      const source = op.inputs[0].dtype;
      const dtype = op.attributes.dtype;
      const bits = isHalf(source) ? half.halfBits(k, x, source) : x;
      return isHalf(dtype) ? half.halfValue(k, k.bitcast(bits, "i32"), dtype) : reinterpret(k, bits, dtype);
    }),
});
