import { fail } from "../../../ir/location.ts";
import type { Comparison } from "../../../loops/expr.ts";
import { byParts, primitive } from "../../primitive.ts";
import { batchPointwise } from "../../rules/batching.ts";
import { binary, pointwise, unary, unbroadcastAll } from "../../rules/elementwise.ts";
import { ANY, BITS, broadcastShapes, commonDType } from "../../rules/operands.ts";
import { allocate, broadcastData } from "../../rules/strided.ts";

const comparison = (name: Comparison, holds: (x: number, y: number) => boolean) =>
  binary(name, {
    accepts: ANY,
    gives: "bool",
    evaluate: (x, y) => +holds(x, y),
    jvp: null,
    lower: (k, x, y) =>
      x.type === "bool" ? k.compare(name, k.convert(x, "i32"), k.convert(y, "i32")) : k.compare(name, x, y),
  });

export const eq = comparison("eq", (x, y) => x === y);
export const ne = comparison("ne", (x, y) => x !== y);
export const lt = comparison("lt", (x, y) => x < y);
export const le = comparison("le", (x, y) => x <= y);
export const gt = comparison("gt", (x, y) => x > y);
export const ge = comparison("ge", (x, y) => x >= y);

export const isNan = unary("is_nan", {
  gives: "bool",
  evaluate: (x) => +Number.isNaN(x),
  jvp: null,
  lower: (k, x) => k.isNaN(x),
});

export const finite = unary("is_finite", {
  gives: "bool",
  evaluate: (x) => +Number.isFinite(x),
  jvp: null,
  lower: (k, x) => k.isFinite(x),
});

const bitwise = (name: "and" | "or" | "xor", evaluate: (x: number, y: number) => number) =>
  binary(name, { accepts: BITS, evaluate, jvp: null, lower: (k, x, y) => k.binary(name, x, y) });

export const and = bitwise("and", (x, y) => x & y);
export const or = bitwise("or", (x, y) => x | y);
export const xor = bitwise("xor", (x, y) => x ^ y);

export const not = unary("not", {
  accepts: BITS,
  evaluate: (x, dtype) => (dtype === "bool" ? x ^ 1 : ~x),
  jvp: null,
  lower: (k, x, dtype) => k.wrap(k.unary("not", x), dtype),
});

export const select = primitive({
  name: "select",
  nonFinite: "absorbs",
  complex: byParts,
  arity: 3,
  elementwise: true,
  attributes: {},
  infer: (inputs, _, sizes) => {
    const [{ dtype }, ...choices] = inputs;
    if (dtype !== "bool") fail("dtype-mismatch", `select needs a bool condition, but got ${dtype}.`);
    const shapes = inputs.map((input) => input.shape);
    return { dtype: commonDType("select", choices), shape: broadcastShapes("select", shapes, sizes) };
  },
  evaluate: (inputs, _, output) => {
    const [condition, x, y] = inputs.map((input) => broadcastData(input, output.shape));
    return allocate(output).map((_, i) => (condition[i] ? x[i] : y[i]));
  },
  jvp: (b, { inputs: [condition], tangents: [, x, y], output }) =>
    b.broadcast(b.select(condition, x ?? 0, y ?? 0), output.type.shape),
  transpose: (b, { inputs: [condition, x, y], types, cotangent }) => {
    const chosen = [
      undefined,
      condition && !x ? b.select(condition, cotangent, 0) : undefined,
      condition && !y ? b.select(condition, 0, cotangent) : undefined,
    ];
    return unbroadcastAll(b, chosen, types);
  },
  batch: batchPointwise("select"),
  lower: (op) => pointwise(op, (k, [condition, x, y]) => k.select(condition, x, y)),
});
