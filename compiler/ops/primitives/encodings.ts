import type { DType } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import { type HalfDType, halfValue } from "../../ir/half.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import type { Expr } from "../../loops/expr.ts";
import { halfValue as lowerHalfValue } from "../../loops/half.ts";
import type { Emitter } from "../emitter.ts";

/** How values are stored, apart from the dtype that they compute in. A stored element holds one or more `fields`. */
export interface Encoding {
  readonly storedAs: readonly DType[];
  readonly fields: number;
  /** The reference value of one field of a stored element. */
  evaluate(stored: number, field: number): number;
  /** The same in a kernel. `field` is an i32. */
  lower(k: ExprBuilder, stored: Expr, field: Expr): Expr;
  /** The same in ordinary ops, for export. `stored` has a last axis of `fields` entries that are all alike. */
  expand(b: Emitter, stored: Value): Value;
}

const integer: Encoding = {
  storedAs: ["int8", "uint8", "int16", "uint16"],
  fields: 1,
  evaluate: (stored) => stored,
  lower: (_, stored) => stored,
  expand: (_, stored) => stored,
};

const half = (dtype: HalfDType): Encoding => ({
  storedAs: ["uint16"],
  fields: 1,
  evaluate: (stored) => halfValue(dtype, stored),
  lower: (k, stored) => lowerHalfValue(k, k.bitcast(stored, "i32"), dtype),
  expand: (b, stored) => b.op("bitcast", [stored], { dtype }),
});

/** Unsigned integers of a few `bits`, several to a byte, with the first in the lowest bits. */
function packed(bits: number): Encoding {
  const mask = 2 ** bits - 1;
  return {
    storedAs: ["uint8"],
    fields: 8 / bits,
    evaluate: (stored, field) => (stored >> (field * bits)) & mask,
    lower: (k, stored, field) => k.and(k.shr(k.bitcast(stored, "i32"), k.mul(field, bits)), mask),
    expand(b, stored) {
      const { shape } = stored.type;
      const shifts = b.convert(b.mul(b.iota(shape.slice(-1), 0), bits), "uint8");
      return b.op("and", [b.op("shift_right_logical", [stored, shifts]), mask]);
    },
  };
}

export const ENCODINGS = {
  integer,
  float16: half("float16"),
  bfloat16: half("bfloat16"),
  uint4: packed(4),
  uint2: packed(2),
} satisfies Record<string, Encoding>;

export type EncodingName = keyof typeof ENCODINGS;
