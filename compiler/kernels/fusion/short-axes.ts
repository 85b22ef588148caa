import { type Dim, mulDims } from "../../ir/dim.ts";
import { isFloat } from "../../ir/dtype.ts";
import type { Operation, Value } from "../../ir/graph.ts";
import { estimateSize, range, sizeOf } from "../../ir/types.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import type { Expr, Reducer } from "../../loops/expr.ts";
import { constantIndex, type Index } from "../../loops/index-math.ts";
import { isMathFunction } from "../../loops/math/index.ts";
import type { ElementLowering, LoopPoint, Lowering } from "../../ops/lowering.ts";

// The last axis of many tensors is short: the coordinates of a point, or the colours of a pixel. A loop over such an
// axis is unrolled, so that its entries share common subexpressions. Where the axis is reduced, fusion unrolls it, and
// the reduction becomes an elementwise op:
//
//   reduce_sum(d * d, axis = -1)   ->   d[i, 0]² + d[i, 1]² + d[i, 2]²
//
// Elsewhere the schedule unrolls it. With both, the forces between all pairs of points are one kernel with no
// temporary.

export const isShortAxis = (size: Dim | undefined): size is number =>
  typeof size === "number" && size >= 2 && size <= 4;

// A smaller tensor stays in the cache, however it is fused.
const MIN_ELEMENTS = 512;

// A value is not worth storing if it is `minGrowth` times larger than its sources, and takes at most `maxOps` ops.
const RECOMPUTE = { minGrowth: 8, maxOps: 8 };

export const hasShortLastAxis = (value: Value): boolean =>
  isShortAxis(value.type.shape.at(-1)) && estimateSize(value) >= MIN_ELEMENTS;

type TermAt = (k: ExprBuilder, point: LoopPoint, entry: Index) => Expr;

/**
 * Returns an elementwise lowering of `op`, if it reduces a short last axis or multiplies by a matrix with short sides.
 * `shared` holds the values that have several readers.
 */
export function unrollShortAxis(
  op: Operation,
  lowering: Lowering,
  shared: ReadonlySet<Value>,
): ElementLowering | undefined {
  const [x] = op.inputs;
  if (!x || !hasShortLastAxis(x)) return undefined;
  const { dtype, shape } = x.type;
  const entries = range(0, shape.at(-1) as number).map((i) => constantIndex(i));
  const combined = (reducer: Reducer, terms: TermAt): ElementLowering["at"] => {
    return (k, point) => {
      const total = entries.map((entry) => terms(k, point, entry)).reduce((a, b) => k.binary(reducer, a, b));
      // A sum starts from 0, which turns a -0 into 0.
      return k.wrap(reducer === "add" ? k.add(total, 0) : total, dtype);
    };
  };
  const { reducer } = op.traits;
  if (reducer) {
    const [axis, ...others] = op.attributes.axes as number[];
    if (axis !== shape.length - 1 || others.length > 0) return undefined;
    // Pooling has schedules of its own. Rows that are read again, as in a softmax, fuse with their reductions as they are.
    if (x.producer?.kind === "windows" || shared.has(x)) return undefined;
    return { kind: "element", at: combined(reducer, (_, { index, read }, entry) => read(0, [...index, entry])) };
  }
  const columns = op.results[0].type.shape.at(-1);
  const isThin = op.kind === "matmul" && isFloat(dtype) && (columns === 1 || isShortAxis(columns));
  if (!isThin || lowering.kind !== "contraction") return undefined;
  const at = combined("add", (k, point, entry) => k.mul(...lowering.factors({ ...point, inner: [entry] })));
  return { kind: "element", repeats: [1], at };
}

/** Whether `op` broadcasts `input` along a short last axis, and along no other. */
export function repeatsAlongShortAxis({ kind, traits, results: [result] }: Operation, input: Value): boolean {
  if (!(traits.elementwise || kind === "broadcast") || !hasShortLastAxis(result)) return false;
  const { shape } = input.type;
  return shape.at(-1) === 1 && mulDims(sizeOf(input.type), result.type.shape.at(-1) as number) === sizeOf(result.type);
}

/** Whether the result of `op` is quicker to recompute than to load, as the differences of all pairs of points are. */
export function isCheapToRecompute(op: Operation, opCount: number, sources: ReadonlySet<Value>): boolean {
  const [result] = op.results;
  if (!hasShortLastAxis(result) || opCount > RECOMPUTE.maxOps || isMathFunction(op.kind)) return false;
  return [...sources].every((source) => estimateSize(source) * RECOMPUTE.minGrowth <= estimateSize(result));
}
