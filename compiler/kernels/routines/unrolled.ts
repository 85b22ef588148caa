import { elementCount } from "../../../runtime/arrays.ts";
import type { Operation } from "../../ir/graph.ts";
import { range, type Shape, type TensorType } from "../../ir/types.ts";
import { ExprBuilder } from "../../loops/builder.ts";
import { DTYPE_OF, type Expr, identityOf, type Reducer, scalarTypeOf } from "../../loops/expr.ts";
import { constantIndex, flatten, type Index, unflatten } from "../../loops/index-math.ts";
import type { LoopPoint, Lowering, WritesLowering } from "../../ops/lowering.ts";

// Lowers an op on small tensors with every loop unrolled, so that each element of the result is a scalar expression.

/** A builder whose reductions are whatever `onReduce` says. */
export class UnrollingBuilder extends ExprBuilder {
  onReduce: (reducer: Reducer, body: Expr) => Expr = (_, body) => body;

  override reduce(reducer: Reducer, body: Expr): Expr {
    return this.onReduce(reducer, body);
  }

  /** `terms` combined in pairs, which is both more accurate and quicker than one long chain. */
  combine(reducer: Reducer, terms: readonly Expr[]): Expr {
    if (terms.length === 1) return terms[0];
    const half = terms.length >> 1;
    return this.binary(reducer, this.combine(reducer, terms.slice(0, half)), this.combine(reducer, terms.slice(half)));
  }

  /** Returns `elements[flat]`, as a chain of selects if the index is not constant. An index out of range picks any element. */
  pick(elements: readonly Expr[], flat: Index): Expr {
    if (flat.terms.length === 0 && typeof flat.offset === "number") return elements[flat.offset] ?? elements[0];
    const at = this.index(flat);
    return elements.reduce((chosen, element, i) => this.select(this.compare("eq", at, i), element, chosen));
  }
}

/** Every position of a static `shape`. */
export const positionsOf = (shape: Shape): Index[][] =>
  range(0, elementCount(shape as number[])).map((flat) => unflatten(constantIndex(flat), shape));

/** Says which elements of a tensor a routine keeps in locals: all of them, or one example's share. */
export interface LocalLayout {
  /** Returns the indices of those elements, in order. */
  all(shape: Shape): Index[][];
  /** Returns the position, among those elements, of the one at `index`. */
  offset(index: readonly Index[], shape: Shape): Index;
}

export const WHOLE_TENSOR: LocalLayout = { all: positionsOf, offset: flatten };

type Read = LoopPoint["read"];

/**
 * Unrolls one element of a reduction. A lowering may call `k.reduce` several times, as argmax does. So this sweeps the
 * row once for each such call, with the totals of the earlier calls known, and then evaluates the result.
 */
function reduceRow(k: UnrollingBuilder, at: (inner: Index[]) => Expr, over: Shape): Expr {
  const row = positionsOf(over);
  const totals: Expr[] = [];
  for (;;) {
    const terms: Expr[] = [];
    let calls: number = 0;
    let pending: Reducer | undefined;
    k.onReduce = (reducer, body) => {
      if (calls === totals.length) pending = reducer;
      if (calls === totals.length) terms.push(body);
      return totals[calls++] ?? body;
    };
    for (const inner of row.length > 0 ? row : [over.map(() => constantIndex(0))]) {
      calls = 0;
      const result = at(inner);
      if (!pending) return result;
    }
    const reducer = pending as unknown as Reducer;
    const { type } = terms[0];
    totals.push(row.length > 0 ? k.combine(reducer, terms) : k.constant(type, identityOf(reducer, DTYPE_OF[type])));
  }
}

function unrollWrites(
  k: UnrollingBuilder,
  { base, writes }: WritesLowering,
  { dtype, shape }: TensorType,
  read: Read,
  positions: LocalLayout,
): Expr[] {
  let elements = positions
    .all(shape)
    .map((index) => (base === undefined ? k.constant(scalarTypeOf(dtype), 0) : read(base, index)));
  for (const { shape: own, at, combine } of writes) {
    const placements = positions.all(own).flatMap((index) => at(k, { index, inner: [], read }));
    for (const { target, value, condition = k.constant("bool", 1) } of placements) {
      const place = k.index(positions.offset(target, shape));
      elements = elements.map((old, i) => {
        const here = place.op === "constant" ? k.constant("bool", +(place.value === i)) : k.compare("eq", place, i);
        return k.select(k.and(condition, here), combine ? k.wrap(k.binary(combine, old, value), dtype) : value, old);
      });
    }
  }
  return elements;
}

export type Unrollable = Exclude<Lowering, { kind: "check" | "attention" }>;

/** The elements of the result of `op` that are at `positions`. */
export function unroll(
  k: UnrollingBuilder,
  op: Operation,
  lowering: Unrollable,
  read: Read,
  positions: LocalLayout,
): Expr[] {
  const { type } = op.results[0];
  if (lowering.kind === "writes") return unrollWrites(k, lowering, type, read, positions);
  return positions.all(lowering.kind === "contraction" ? lowering.shape : type.shape).map((index) => {
    if (lowering.kind === "element") return lowering.at(k, { index, inner: [], read });
    if (lowering.kind === "reduce")
      return reduceRow(k, (inner) => lowering.at(k, { index, inner, read }), lowering.over);
    const product = (inner: Index[]): Expr => k.reduce("add", k.mul(...lowering.factors({ index, inner, read })));
    return k.wrap(reduceRow(k, product, lowering.over), type.dtype);
  });
}
