import { DTYPES } from "../../compiler/ir/dtype.ts";
import { INTEGERS } from "../../compiler/ops/rules/operands.ts";
import { cast, promote } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { checkKind, op } from "../primitives/pointwise.ts";

const integers = (caller: string, x: TensorLike): Tensor =>
  checkKind(caller, promote(caller, [x], "integer")[0], INTEGERS);

const down = (x: Tensor, count: number): Tensor => op("shift_right_logical", x, count);

/** Adds neighbouring bits, then pairs and nibbles; a product gathers the four bytes in the top one. */
function onesInWord(word: Tensor): Tensor {
  const pairs = op("sub", word, op("and", down(word, 1), 0x55555555));
  const nibbles = op("add", op("and", pairs, 0x33333333), op("and", down(pairs, 2), 0x33333333));
  const bytes = op("and", op("add", nibbles, down(nibbles, 4)), 0x0f0f0f0f);
  return down(op("mul", bytes, 0x01010101), 24);
}

function ones(x: Tensor): Tensor {
  const { bits } = DTYPES[x.dtype];
  const word = cast(x, "uint32");
  // Widening repeats the sign bit.
  const count = onesInWord(bits < 32 ? op("and", word, 2 ** bits - 1) : word);
  return cast(bits > 32 ? op("add", count, onesInWord(cast(down(x, 32), "uint32"))) : count, x.dtype);
}

/** How many bits of each integer are set. */
export const populationCount = (x: TensorLike): Tensor => ones(integers("lax.populationCount", x));

/** How many zero bits each integer begins with. */
export function clz(x: TensorLike): Tensor {
  let smeared = integers("lax.clz", x);
  for (let count = 1; count < DTYPES[smeared.dtype].bits; count *= 2) smeared = op("or", smeared, down(smeared, count));
  return ones(op("not", smeared));
}
