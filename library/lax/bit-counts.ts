import { DTYPES } from "../../compiler/ir/dtype.ts";
import { INTEGERS } from "../../compiler/ops/rules/operands.ts";
import { cast, promote } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { checkKind, op } from "../primitives/pointwise.ts";

const integers = (caller: string, x: TensorLike): Tensor =>
  checkKind(caller, promote(caller, [x], "integer")[0], INTEGERS);

const shiftRight = (x: Tensor, count: number): Tensor => op("shift_right_logical", x, count);

/** Adds neighbouring bits, then pairs, then nibbles. The final multiplication sums the four bytes into the top one. */
function popcount32(word: Tensor): Tensor {
  const pairs = op("sub", word, op("and", shiftRight(word, 1), 0x55555555));
  const nibbles = op("add", op("and", pairs, 0x33333333), op("and", shiftRight(pairs, 2), 0x33333333));
  const bytes = op("and", op("add", nibbles, shiftRight(nibbles, 4)), 0x0f0f0f0f);
  return shiftRight(op("mul", bytes, 0x01010101), 24);
}

function popcount(x: Tensor): Tensor {
  const { bits } = DTYPES[x.dtype];
  const word = cast(x, "uint32");
  // Mask a narrow integer, since widening it repeats its sign bit.
  const count = popcount32(bits < 32 ? op("and", word, 2 ** bits - 1) : word);
  return cast(bits > 32 ? op("add", count, popcount32(cast(shiftRight(x, 32), "uint32"))) : count, x.dtype);
}

/** Returns the number of set bits in each integer. */
export const populationCount = (x: TensorLike): Tensor => popcount(integers("lax.populationCount", x));

/** Returns the number of leading zero bits in each integer. */
export function clz(x: TensorLike): Tensor {
  let smeared = integers("lax.clz", x);
  for (let count = 1; count < DTYPES[smeared.dtype].bits; count *= 2)
    smeared = op("or", smeared, shiftRight(smeared, count));
  return popcount(op("not", smeared));
}
