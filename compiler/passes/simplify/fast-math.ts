import { elementCount } from "../../../runtime/arrays.ts";
import { isFloat } from "../../ir/dtype.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import type { OpKind } from "../../ir/kinds.ts";
import { useCounts } from "../../ir/operations.ts";
import { isStatic, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { kindsWhere } from "../../ops/index.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { rebuild } from "../../ops/walk.ts";
import type { Pass } from "../pass.ts";
import { any, filledWith, named, type OpMatcher, op, type Pattern, pattern, type ValueMatcher } from "../pattern.ts";
import { applyPatterns } from "../rewriter.ts";
import { removeStopGradient } from "./cleanup-patterns.ts";
import { constantBehind, constantData, storedSize } from "./fold-constants.ts";

// These patterns hold for real numbers but not for floats: each may round differently, or lose a NaN, an infinity or the
// sign of a zero. Only the option `fastMath` applies them.

const isConstant = (value: Value): boolean => isStatic(value.type.shape) && constantBehind(value) !== undefined;

const constant = <Name extends string>(name: Name): ValueMatcher<Name> =>
  named(name, { matchValue: isConstant } as ValueMatcher<never>);

const variable = <Name extends string>(name: Name): ValueMatcher<Name> =>
  named(name, { matchValue: (value) => !isConstant(value) } as ValueMatcher<never>);

const commutative = <A extends string, B extends string>(kind: OpKind, p: ValueMatcher<A>, q: ValueMatcher<B>) =>
  [op(kind, p, q), op(kind, q, p)] as OpMatcher<A | B>[];

/** A pattern for floats, whose result is broadcast to the shape of what it replaces. */
const inexact: typeof pattern = (name, source, result) => ({
  ...pattern(name, source, (found, b, root) => {
    const { dtype, shape } = root.results[0].type;
    const made = isFloat(dtype) ? result(found, b, root) : undefined;
    return made && b.broadcast(made, shape);
  }),
  fastMath: true,
});

/** Returns the least and the greatest magnitude of a normal float of this dtype. */
const normalRange = ({ type }: Value): number[] =>
  type.dtype === "float16" ? [2 ** -14, 65504] : [2 ** -126, 2 ** 127];

/** Returns the least and the greatest magnitude among the nonzero elements of a constant. */
function magnitudeRange(value: Value): number[] {
  let least = Infinity;
  let most = 0;
  for (const element of literalOf(constantBehind(value) as Value)?.data ?? []) {
    if (element === 0) continue;
    least = Math.min(least, Math.abs(element));
    most = Math.max(most, Math.abs(element));
  }
  return [least, most];
}

/** Whether two constants can be made one that is no larger than either, and does not overflow. */
function canMerge(p: Value, q: Value, kind: "add" | "mul"): boolean {
  const [, highest] = normalRange(p);
  const [, mostP] = magnitudeRange(p);
  const [, mostQ] = magnitudeRange(q);
  const covers = ({ type: { shape } }: Value, { type }: Value): boolean =>
    type.shape.every((size, axis) => size === 1 || size === shape.at(axis - type.shape.length));
  return (covers(p, q) || covers(q, p)) && (kind === "add" ? mostP + mostQ : mostP * mostQ) <= highest;
}

const x = variable("x");
const first = constant("first");
const second = constant("second");

const multiplyByZero = inexact("MultiplyByZero", commutative("mul", any("x"), filledWith(0)), ({ x }, b) =>
  b.scalar(0, x.type.dtype),
);

const dropFloatZero = inexact("DropFloatZero", commutative("add", any("x"), filledWith(0)), ({ x }) => x);

const divideByConstant = inexact("DivideByConstant", op("div", x, first), ({ x, first }, b) => {
  const [lowest] = normalRange(x);
  const [least, most] = magnitudeRange(first);
  return least >= lowest && most <= 1 / lowest ? b.mul(x, b.div(1, first)) : undefined;
});

const reciprocalSquareRoot = inexact(
  "ReciprocalSquareRoot",
  op("div", any("x"), op("sqrt", any("y"))),
  ({ x, y }, b) =>
    // One division then serves every element that the root is broadcast to.
    sizeOf(x.type) === sizeOf(y.type) ? undefined : b.mul(x, b.op("rsqrt", [y])),
);

const PRODUCTS = kindsWhere(({ product }) => product);

/** `outer(inner(x, first), second)`, with the operands of each in either order. */
const chain = (outer: OpKind, inner: OpKind) =>
  commutative(inner, x, first).flatMap((operand) => commutative(outer, operand, second));

const mergeScales = inexact("MergeScales", chain("mul", "mul"), ({ x, first, second }, b) => {
  const staysNormal = magnitudeRange(first)[0] * magnitudeRange(second)[0] >= normalRange(x)[0];
  return staysNormal && canMerge(first, second, "mul") ? b.mul(x, b.mul(first, second)) : undefined;
});

const mergeShifts = inexact("MergeShifts", chain("add", "add"), ({ x, first, second }, b) =>
  canMerge(first, second, "add") ? b.add(x, b.add(first, second)) : undefined,
);

/** With the scales of a chain before its shifts, each kind can merge. */
const scaleBeforeShift = inexact(
  "ScaleBeforeShift",
  [...chain("mul", "add"), ...commutative("mul", op("sub", x, first), second)],
  ({ x, first, second }, b, { inputs }) => {
    if (!canMerge(first, second, "mul")) return undefined;
    const shift = b.mul(first, second);
    return b.add(b.mul(x, second), inputs.some(({ producer }) => producer?.kind === "sub") ? b.neg(shift) : shift);
  },
);

/** Returns `weights` with each column scaled. It is computed here, since `FoldConstants` skips ops that are this large. */
function scaled(b: Emitter, weights: Value, scale: Value): Value {
  const { data, ...type } = constantData(weights);
  const factors = constantData(scale).data;
  return b.op("const", [], { ...type, data: data.map((weight, i) => weight * factors[i % factors.length]) });
}

const scaleWeights = inexact(
  "ScaleWeights",
  PRODUCTS.flatMap((kind) => commutative("mul", named("product", op(kind, x, first)), second)),
  ({ product, x, first, second }, b) => {
    const count = elementCount(second.type.shape as number[]);
    const isByColumn = count === 1 || (count === second.type.shape.at(-1) && count === first.type.shape.at(-1));
    const isWhole = storedSize(first) === sizeOf(first.type);
    if (x.type.dtype !== "float32" || !isByColumn || !isWhole || !canMerge(first, second, "mul")) return undefined;
    const { kind, attributes } = product.producer as Operation;
    return b.op(kind, [x, scaled(b, first, second)], attributes);
  },
);

const FAST_MATH_PATTERNS: readonly Pattern[] = [
  multiplyByZero,
  dropFloatZero,
  divideByConstant,
  reciprocalSquareRoot,
  mergeScales,
  mergeShifts,
  scaleBeforeShift,
  scaleWeights,
];

/** The ops that the patterns above merge into their readers. */
const MERGEABLE_KINDS = new Set<OpKind>(["add", "sub", "mul", "div", ...PRODUCTS]);

/**
 * Hides each op that has several readers from the patterns, behind a `stop_gradient`. If it were merged into one
 * reader, it would be computed twice.
 */
function withBarriersAfterShared(graph: Graph): Graph {
  const uses = useCounts(graph);
  return rebuild(graph, (b, { kind, attributes, regions, results }, inputs) => {
    const made = b.emit(kind, inputs, attributes, regions.map(withBarriersAfterShared));
    const merges = MERGEABLE_KINDS.has(kind) && isFloat(made[0].type.dtype);
    return merges && (uses.get(results[0]) ?? 0) > 1 ? [b.op("stop_gradient", made)] : made;
  });
}

/** The inexact patterns, together with those of `simplify`, which fold the constants that they combine. */
export const fastMath = ({ patterns: exact = [] }: Pass): Pass => ({
  name: "FastMath",
  patterns: FAST_MATH_PATTERNS,
  run(graph, fired) {
    const rewritten = applyPatterns(withBarriersAfterShared(graph), [...exact, ...FAST_MATH_PATTERNS], fired);
    return applyPatterns(rewritten, [removeStopGradient]);
  },
});
