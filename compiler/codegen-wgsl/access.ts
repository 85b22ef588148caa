import { type Dim, estimateDim, exactQuotient } from "../ir/dim.ts";
import { DTYPES } from "../ir/dtype.ts";
import { type Expr, type LoadExpr, loadsOf } from "../loops/expr.ts";
import { addIndex, atomIndex, constantIndex, type Index, scaleIndex, type Variable } from "../loops/index-math.ts";

// Analyses the strides and alignment with which an expression reads memory.

const VECTOR_BITS = 128;

export const divides = (divisor: number, size: Dim): boolean => exactQuotient(size, divisor) !== undefined;

/** The greatest power of two, up to `most`, that divides `size`. */
export function powerOfTwoIn(size: Dim, most: number): number {
  let power = 1;
  while (2 * power <= most && divides(2 * power, size)) power *= 2;
  return power;
}

/** Splits `index` into `whole * unit + rest`, if `rest` is a constant. */
export function splitIndex({ terms, offset }: Index, unit: number): { whole: Index; rest: number } | undefined {
  const start = typeof offset === "number" ? Math.floor(offset / unit) : exactQuotient(offset, unit);
  if (start === undefined) return undefined;
  let whole = constantIndex(start);
  for (const { atom, scale } of terms) {
    const units = exactQuotient(scale, unit);
    if (units === undefined) return undefined;
    whole = addIndex(whole, scaleIndex(atomIndex(atom), units));
  }
  return { whole, rest: typeof offset === "number" ? offset - unit * Math.floor(offset / unit) : 0 };
}

/** How far `index` moves for each step of `variable`, on average. For 4-bit codes, two to a byte, that is 0.5. */
export function meanStride({ terms }: Index, variable: Variable): number {
  let stride = 0;
  for (const { atom, scale } of terms) {
    if (atom === variable) stride += estimateDim(scale);
    if (atom.kind === "quotient")
      stride += (estimateDim(scale) * meanStride(atom.numerator, variable)) / Math.max(estimateDim(atom.divisor), 1);
  }
  return stride;
}

/** The load from the largest buffer: of a quantized weight, its codes and not its scales. */
export const mainLoad = (factor: Expr): LoadExpr | undefined =>
  loadsOf(factor).sort((a, b) => estimateDim(b.buffer.size) - estimateDim(a.buffer.size))[0];

/** How many steps of `variable` one `vec4` of `factor` holds. It is 1 unless they are adjacent in memory. */
export function stepsInVector(factor: Expr, variable: Variable): number {
  const load = mainLoad(factor);
  const stride = load ? meanStride(load.index, variable) : 0;
  if (!load || !(stride > 0 && stride <= 1)) return 1;
  const { kind, bits } = DTYPES[load.buffer.dtype];
  return VECTOR_BITS / (kind === "signed" || kind === "unsigned" ? bits : 32) / stride;
}
