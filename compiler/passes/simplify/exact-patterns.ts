import { isFloat } from "../../ir/dtype.ts";
import type { Operation, Value } from "../../ir/graph.ts";
import { pick, sameType } from "../../ir/types.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { any, type CandidateOp, filledWith, named, op, type Pattern, pattern } from "../pattern.ts";

// Every pattern here is exact: it changes no result, NaN, infinity and the sign of zero included. That rules out
// `x * 0 → 0`, `x + 0 → x` on floats (-0 + 0 is 0), and regrouping `(x * a) * b`.

const x = any("x");
const typeOf = (root: CandidateOp) => root.results[0].type;
const orderOf = (transpose: CandidateOp): number[] => transpose.attributes.order as number[];

const dropIdentityOperand = pattern(
  "DropIdentityOperand",
  [
    op("mul", x, filledWith(1)),
    op("mul", filledWith(1), x),
    op("div", x, filledWith(1)),
    op("sub", x, filledWith(0)),
    op("add", x, filledWith(-0)),
    op("pow", x, filledWith(1)),
  ],
  ({ x }, b, root) => b.broadcast(x, typeOf(root).shape),
);

const dropIntegerZero = pattern(
  "DropIntegerZero",
  [op("add", x, filledWith(0)), op("add", filledWith(0), x)],
  ({ x }, b, root) => (isFloat(x.type.dtype) ? undefined : b.broadcast(x, typeOf(root).shape)),
);

const squareByMultiplying = pattern("SquareByMultiplying", op("pow", x, filledWith(2)), ({ x }, b, root) =>
  b.broadcast(b.mul(x, x), typeOf(root).shape),
);

/** Dividing by a power of two is multiplying by its reciprocal, as long as that is a normal float too. */
const divideByPowerOfTwo = pattern("DivideByPowerOfTwo", op("div", x, any("divisor")), ({ x, divisor }, b, root) => {
  const data = literalOf(divisor)?.data;
  if (!isFloat(x.type.dtype) || data?.length !== 1) return undefined;
  const exponent = Math.round(Math.log2(Math.abs(data[0])));
  const maxExponent = x.type.dtype === "float16" ? 14 : 126;
  if (!(Math.abs(exponent) <= maxExponent) || 2 ** exponent !== Math.abs(data[0])) return undefined;
  return b.broadcast(b.mul(x, 1 / data[0]), typeOf(root).shape);
});

const cancelInvolution = pattern("CancelInvolution", [op("neg", op("neg", x)), op("not", op("not", x))], ({ x }) => x);

const dropUnchangedView = pattern(
  "DropUnchangedView",
  [op("reshape", x), op("broadcast", x), op("convert", x)],
  ({ x }, _, root) => (sameType(x.type, typeOf(root)) ? x : undefined),
);

const mergeReshapes = pattern("MergeReshapes", op("reshape", op("reshape", x)), ({ x }, b, root) =>
  b.reshape(x, typeOf(root).shape),
);

/** An inner broadcast of `[n]` to `[1]` must stay. It states that `n` is 1, and only a literal 1 can be broadcast further. */
const mergeBroadcasts = pattern(
  "MergeBroadcasts",
  op("broadcast", named("inner", op("broadcast", x))),
  ({ x, inner }, b, root) => {
    const { shape } = x.type;
    const fixesOne = shape.some((size, axis) => size !== 1 && inner.type.shape.at(axis - shape.length) === 1);
    return fixesOne ? undefined : b.broadcast(x, typeOf(root).shape);
  },
);

const mergeTransposes = pattern(
  "MergeTransposes",
  op("transpose", named("inner", op("transpose", x))),
  ({ x, inner }, b, root) => b.transpose(x, pick(orderOf(inner.producer as Operation), orderOf(root))),
);

const selectSame = pattern(
  "SelectSame",
  op("select", any("condition"), x, x),
  ({ x }, b, root): Value => b.broadcast(x, typeOf(root).shape),
);

/** An outer product fuses with its readers once it is elementwise. A sum starts from 0, which turns a -0 into 0. */
const outerProduct = pattern("OuterProduct", op("matmul", x, any("y")), ({ x, y }, b) =>
  x.type.shape.at(-1) === 1 && y.type.shape.at(-2) === 1 ? b.add(b.mul(x, y), 0) : undefined,
);

export const SIMPLIFICATIONS: readonly Pattern[] = [
  dropIdentityOperand,
  dropIntegerZero,
  squareByMultiplying,
  divideByPowerOfTwo,
  cancelInvolution,
  dropUnchangedView,
  mergeReshapes,
  mergeBroadcasts,
  mergeTransposes,
  selectSame,
  outerProduct,
];
