import { DTYPES } from "../../ir/dtype.ts";
import type { Kernel, Program } from "../../kernels/kernel.ts";
import { DTYPE_OF, type Expr, reachable } from "../../loops/expr.ts";

/** The least and the greatest value that an expression can have. */
type Range = readonly [low: number, high: number];

function rangeOfData(data: ArrayLike<number>): Range {
  let [low, high] = [0, 0];
  for (let i = 0; i < data.length; i++) {
    low = Math.min(low, data[i]);
    high = Math.max(high, data[i]);
  }
  return [low, high];
}

/** The range of `expr` were it never to wrap, given those of its operands. */
function exactRange(expr: Expr, [a, b, c]: readonly Range[], locations: Program["locations"]): Range | undefined {
  switch (expr.op) {
    case "constant":
      return [expr.value, expr.value];
    case "load": {
      const [location, { lowest, highest, bits }] = [locations.get(expr.buffer), DTYPES[expr.buffer.dtype]];
      return location?.kind === "constant" && bits > 8 ? rangeOfData(location.data) : [lowest, highest];
    }
    case "bitcast":
      return expr.operands[0].type === "f32" ? undefined : a;
    case "add":
      return [a[0] + b[0], a[1] + b[1]];
    case "sub":
      return [a[0] - b[1], a[1] - b[0]];
    case "min":
    case "max":
      return [Math[expr.op](a[0], b[0]), Math[expr.op](a[1], b[1])];
    case "select":
      return [Math.min(b[0], c[0]), Math.max(b[1], c[1])];
    default:
      return undefined;
  }
}

function rangeOf(factor: Expr, locations: Program["locations"]): Range {
  const ranges = new Map<Expr, Range>();
  for (const expr of reachable([factor])) {
    const { lowest, highest } = DTYPES[DTYPE_OF[expr.type]];
    const operands = expr.operands.map((operand) => ranges.get(operand) as Range);
    const exact = expr.type === "i32" || expr.type === "u32" ? exactRange(expr, operands, locations) : undefined;
    ranges.set(expr, exact && exact[0] >= lowest && exact[1] <= highest ? exact : [lowest, highest]);
  }
  return ranges.get(factor) as Range;
}

/** Whether `kernel` is a product of integers that are sure to fit int16. That may depend on what its constants hold. */
export function hasShortFactors(kernel: Kernel, locations: Program["locations"]): boolean {
  if (kernel.kind !== "product" || !["i32", "u32"].includes(kernel.result.type)) return false;
  const { lowest, highest } = DTYPES.int16;
  return kernel.factors
    .map((factor) => rangeOf(factor, locations))
    .every(([low, high]) => low >= lowest && high <= highest);
}
