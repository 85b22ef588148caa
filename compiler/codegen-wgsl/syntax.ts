import { formatElement } from "../../runtime/format.ts";
import type { DType } from "../ir/dtype.ts";
import { type ScalarType, scalarTypeOf, type TypedOp } from "../loops/expr.ts";
import { INT64_HELPERS, int64Helper, int64Literal } from "./int64.ts";
import { ROUNDING_HELPERS } from "./rounding.ts";

// How WGSL spells the ops of the scalar IR, where its own operators would give another result.

export const typeName = (type: ScalarType, vector = false): string =>
  vector ? `vec4<${type}>` : type === "i64" ? "vec2u" : type;

/** Storage has no bool, so it takes 32 bits there. */
export const storedType = (type: ScalarType): ScalarType => (type === "bool" ? "u32" : type);

/** The word that atomics take an element of `dtype` as. An int64 is two of them. */
export const atomicType = (dtype: DType): ScalarType => (scalarTypeOf(dtype) === "i32" ? "i32" : "u32");

/** The functions that generated code may call, and those that they call in turn. */
export const HELPERS = {
  ...INT64_HELPERS,
  ...ROUNDING_HELPERS,
  // A NaN or an infinity may not be a constant expression, but a call is not one.
  from_bits: { needs: [], code: "fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }" },
  from_float16: {
    needs: [],
    code: "fn from_float16(bits: i32) -> f32 { return unpack2x16float(bitcast<u32>(bits)).x; }",
  },
  is_nan: { needs: [], code: "fn is_nan(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }" },
  // The built-in min and max drop a NaN, and NVIDIA's driver turns `select(a, b, a < b)` into them. So a NaN is selected by its bits.
  pmin_f32: {
    needs: ["is_nan"],
    code: "fn pmin_f32(a: f32, b: f32) -> f32 { return select(select(a, b, b < a), a, is_nan(a)); }",
  },
  pmax_f32: {
    needs: ["is_nan"],
    code: "fn pmax_f32(a: f32, b: f32) -> f32 { return select(select(a, b, a < b), a, is_nan(a)); }",
  },
  min_f32: {
    needs: ["is_nan", "pmin_f32"],
    code: "fn min_f32(a: f32, b: f32) -> f32 { return select(pmin_f32(a, b), b, is_nan(b)); }",
  },
  max_f32: {
    needs: ["is_nan", "pmax_f32"],
    code: "fn max_f32(a: f32, b: f32) -> f32 { return select(pmax_f32(a, b), b, is_nan(b)); }",
  },
  // The built-in conversions stop at the largest float that fits, and leave NaN open.
  to_i32: {
    needs: ["is_nan"],
    code: "fn to_i32(x: f32) -> i32 { return select(select(i32(x), 2147483647i, x >= 2147483648f), 0i, is_nan(x)); }",
  },
  to_u32: {
    needs: ["is_nan"],
    code: "fn to_u32(x: f32) -> u32 { return select(select(u32(x), 4294967295u, x >= 4294967296f), 0u, is_nan(x)); }",
  },
} satisfies Record<string, { needs: string[]; code: string }>;

export type Helper = keyof typeof HELPERS;

/** A constant; `undefined` if it has no literal, and must come from `from_bits`. */
export function literal(value: number, type: ScalarType): string | undefined {
  if (type === "bool") return value ? "true" : "false";
  if (type === "i64") return int64Literal(value === 2 ** 63 ? 2n ** 63n - 1n : BigInt(value));
  if (type === "u32") return `${value}u`;
  if (type === "i32" && value === -(2 ** 31)) return "i32(-2147483648)";
  if (type === "i32") return value < 0 ? `(${value}i)` : `${value}i`;
  const size = Math.abs(value);
  // Rounded to the shortest decimal, the largest float would be out of range. A compiler may flush a subnormal, or -0.
  if (!(size < 2 ** 127) || Object.is(value, -0) || (size > 0 && size < 2 ** -126)) return undefined;
  return value < 0 ? `(${formatElement(value, "float32")}f)` : `${formatElement(value, "float32")}f`;
}

export const floatBits = (value: number): string =>
  `0x${new Uint32Array(Float32Array.of(value).buffer)[0].toString(16)}u`;

const OPERATORS = {
  add: "+",
  sub: "-",
  mul: "*",
  div: "/",
  rem: "%",
  and: "&",
  or: "|",
  xor: "^",
  eq: "==",
  lt: "<",
  le: "<=",
  gt: ">",
  ge: ">=",
} as const;

/** The scalar function that stands for `typedOp`, if WGSL has nothing of its own for it. */
export function helperFor(typedOp: TypedOp): Helper | undefined {
  const { op, from, to } = typedOp;
  if (from === "i64" || to === "i64") return int64Helper(typedOp);
  if (from !== "f32") return undefined;
  if (op === "min" || op === "max" || op === "pmin" || op === "pmax" || op === "div" || op === "sqrt")
    return `${op}_f32`;
  return op === "convert" ? (`to_${to}` as Helper) : undefined;
}

/** `typedOp` on operands that are all scalars, or all vectors. */
export function spell({ op, from, to }: TypedOp, [a, b, c]: readonly string[], vector: boolean): string {
  switch (op) {
    case "select":
      return `select(${c}, ${b}, ${a})`;
    case "convert":
      return `${typeName(to, vector)}(${a})`;
    case "bitcast":
      return `bitcast<${typeName(to, vector)}>(${a})`;
    case "neg":
      return from === "u32" ? `0u - ${a}` : `-${a}`;
    case "not":
      return `${from === "bool" ? "!" : "~"}${a}`;
    case "nearest":
      return `round(${a})`;
    case "abs":
    case "sqrt":
    case "floor":
    case "ceil":
    case "trunc":
      return `${op}(${a})`;
    // Floats take a helper instead.
    case "min":
    case "pmin":
      return `min(${a}, ${b})`;
    case "max":
    case "pmax":
      return `max(${a}, ${b})`;
    case "shl":
    case "shr": {
      const count = /^\d+[iu]$/.test(b) ? `${b.slice(0, -1)}u` : `${typeName("u32", vector)}(${b})`;
      return `${a} ${op === "shl" ? "<<" : ">>"} ${count}`;
    }
    // Some drivers make `!=` false when an operand is NaN.
    case "ne":
      return `!(${a} == ${b})`;
    default:
      return `${a} ${op === "xor" && from === "bool" ? "!=" : OPERATORS[op]} ${b}`;
  }
}

/** A line comment. Whatever WGSL might take for the end of the line is escaped. */
export const comment = (text: string): string =>
  `// ${text.replace(/[\p{Cc}\u2028\u2029]/gu, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`)}`;

/** Drops the parentheses that enclose a whole subscript, or that stand directly within others. */
export function withoutRedundantParentheses(line: string): string {
  const characters = [...line];
  const open: number[] = [];
  for (const [end, character] of [...line].entries()) {
    if (character === "(") open.push(end);
    if (character !== ")") continue;
    const start = open.pop() as number;
    if (["[]", "()"].includes(characters[start - 1] + characters[end + 1])) characters[start] = characters[end] = "";
  }
  return characters.join("");
}
