import type { Shape } from "../../compiler/ir/types.ts";
import { cast } from "../core/operands.ts";
import type { Tensor } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";
import { randomPairs } from "./threefry.ts";

const SIGN_BIT = -(2 ** 63);

/** 64 random bits for each element of `shape`. */
function randomInt64(key: Tensor, shape: Shape): Tensor {
  const [high, low] = randomPairs(key, shape).map((word) => cast(word, "int64"));
  return op("or", op("shift_left", high, 32), low);
}

/** Returns the remainder of two int64 values read as unsigned. A span of 0 leaves `x` unchanged. */
function unsignedRemainder(x: Tensor, span: Tensor): Tensor {
  const half = op("shift_right_logical", x, 1);
  const near = op("select", span.less(0), half, op("rem", half, span))
    .mul(2)
    .add(op("and", x, 1));
  return op("select", op("xor", near, SIGN_BIT).less(op("xor", span, SIGN_BIT)), near, near.sub(span));
}

/** Implements `randint` for int64, given its two keys. */
export function int64Samples(keys: readonly Tensor[], shape: Shape, first: Tensor, end: Tensor): Tensor {
  const span = op("select", end.greater(first), end.sub(first), 1);
  const reduced = (x: Tensor): Tensor => unsignedRemainder(x, span);
  const [high, low] = keys.map((key) => reduced(randomInt64(key, shape)));
  const root = op("select", span.less(0), 2 ** 32, op("rem", 2 ** 32, span));
  return first.add(reduced(high.mul(reduced(root.mul(root))).add(low)));
}
