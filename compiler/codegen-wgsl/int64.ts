import type { TypedOp } from "../loops/expr.ts";

// WGSL has no 64-bit integers. An i64 is a `vec2u`: the low word in `x`, and the high word, with the sign, in `y`.

const BINARY = "(a: vec2u, b: vec2u) -> vec2u";
const UNARY = "(a: vec2u) -> vec2u";
const TEST = "(a: vec2u, b: vec2u) -> bool";

/** The signature and the statements of each function, by its name. */
const FUNCTIONS = {
  add_i64: [BINARY, "let low = a.x + b.x;", "return vec2(low, a.y + b.y + u32(low < a.x));"],
  sub_i64: [BINARY, "return vec2(a.x - b.x, a.y - b.y - u32(a.x < b.x));"],
  neg_i64: [UNARY, "return sub_i64(vec2u(), a);"],
  signed_i64: ["(a: vec2u, sign: u32) -> vec2u", "return select(a, neg_i64(a), sign >= 0x80000000u);"],
  abs_i64: [UNARY, "return signed_i64(a, a.y);"],
  mul_i64: [
    BINARY,
    "let p = vec2(a.x & 0xffffu, a.x >> 16u);",
    "let q = vec2(b.x & 0xffffu, b.x >> 16u);",
    "let first = p.y * q.x + ((p.x * q.x) >> 16u);",
    "let second = p.x * q.y + (first & 0xffffu);",
    "return vec2(a.x * b.x, p.y * q.y + (first >> 16u) + (second >> 16u) + a.x * b.y + a.y * b.x);",
  ],
  // The quotient and the remainder, without signs. The dividend moves into the rest a bit at a time, and the quotient
  // in behind it.
  divide_i64: [
    "(a: vec2u, b: vec2u) -> vec4u",
    "if ((a.y | b.y) == 0u) { return vec4(a.x / b.x, 0u, a.x % b.x, 0u); }",
    "var both = vec4(a, 0u, 0u);",
    "for (var bit = 0; bit < 64; bit++) {",
    "  both = (both << vec4(1u)) | vec4(0u, both.xyz >> vec3(31u));",
    "  if (both.w > b.y || (both.w == b.y && both.z >= b.x)) { both = vec4(both.x | 1u, both.y, sub_i64(both.zw, b)); }",
    "}",
    "return both;",
  ],
  div_i64: [BINARY, "return signed_i64(divide_i64(abs_i64(a), abs_i64(b)).xy, a.y ^ b.y);"],
  rem_i64: [BINARY, "return signed_i64(divide_i64(abs_i64(a), abs_i64(b)).zw, a.y);"],
  eq_i64: [TEST, "return all(a == b);"],
  ne_i64: [TEST, "return any(a != b);"],
  lt_i64: [TEST, "return select(bitcast<i32>(a.y) < bitcast<i32>(b.y), a.x < b.x, a.y == b.y);"],
  gt_i64: [TEST, "return lt_i64(b, a);"],
  le_i64: [TEST, "return !lt_i64(b, a);"],
  ge_i64: [TEST, "return !lt_i64(a, b);"],
  min_i64: [BINARY, "return select(a, b, lt_i64(b, a));"],
  max_i64: [BINARY, "return select(a, b, lt_i64(a, b));"],
  // The bits that cross between the words take two shifts, because one by 32 would shift by nothing.
  shl_i64: [
    BINARY,
    "let n = b.x & 31u;",
    "return select(vec2(a.x << n, (a.y << n) | ((a.x >> 1u) >> (31u - n))), vec2(0u, a.x << n), (b.x & 32u) != 0u);",
  ],
  shr_i64: [
    BINARY,
    "let n = b.x & 31u;",
    "let high = i32_to_i64(bitcast<i32>(a.y) >> n);",
    "return select(vec2((a.x >> n) | ((a.y << 1u) << (31u - n)), high.x), high, (b.x & 32u) != 0u);",
  ],
  i32_to_i64: ["(a: i32) -> vec2u", "return bitcast<vec2u>(vec2(a, a >> 31u));"],
  u32_to_i64: ["(a: u32) -> vec2u", "return vec2(a, 0u);"],
  i64_to_i32: ["(a: vec2u) -> i32", "return bitcast<i32>(a.x);"],
  i64_to_u32: ["(a: vec2u) -> u32", "return a.x;"],
  // The bits below the top 32 leave a mark in the last place, so that the one rounding goes the right way.
  i64_to_f32: [
    "(a: vec2u) -> f32",
    "let size = abs_i64(a);",
    "let zeros = countLeadingZeros(size.y);",
    "let top = shl_i64(size, vec2(zeros, 0u));",
    "return f32(top.y | u32(top.x != 0u)) * bitcast<f32>(((159u - zeros) << 23u) | (a.y & 0x80000000u));",
  ],
  f32_to_i64: [
    "(a: f32) -> vec2u",
    "let bits = bitcast<u32>(a);",
    "let field = (bits >> 23u) & 0xffu;",
    "if (field < 127u || (bits & 0x7fffffffu) > 0x7f800000u) { return vec2u(); }",
    "if (field >= 190u) { return select(vec2(0xffffffffu, 0x7fffffffu), vec2(0u, 0x80000000u), bits >= 0x80000000u); }",
    "return signed_i64(shr_i64(vec2(0u, ((bits & 0x7fffffu) | 0x800000u) << 7u), vec2(189u - field, 0u)), bits);",
  ],
};

export type Int64Helper = keyof typeof FUNCTIONS;

export const INT64_HELPERS = Object.fromEntries(
  Object.entries(FUNCTIONS).map(([name, [signature, ...statements]]) => [
    name,
    {
      needs: Object.keys(FUNCTIONS).filter((other) => statements.some((line) => line.includes(`${other}(`))),
      code: `fn ${name}${signature} {\n${statements.map((line) => `  ${line}\n`).join("")}}`,
    },
  ]),
) as Record<Int64Helper, { needs: string[]; code: string }>;

/** The function for a `typedOp` that has an i64, unless the op works on each word alone. */
export function int64Helper({ op, from, to }: TypedOp): Int64Helper | undefined {
  const name = op === "convert" ? `${from}_to_${to}` : `${op.replace(/^p/, "")}_i64`;
  return name in FUNCTIONS ? (name as Int64Helper) : undefined;
}

export const int64Literal = (value: bigint): string =>
  `vec2(${[value, value >> 32n].map((word) => `${BigInt.asUintN(32, word)}u`).join(", ")})`;
