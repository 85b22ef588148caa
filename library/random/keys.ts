import { DTYPES, isInteger } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { checkOptions, checkShape, describe, type ShapeLike } from "../core/arguments.ts";
import { cast, resultType, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";
import { iota } from "../primitives/views.ts";
import { checkKey, checkKeys, countersFor, deriveKeys } from "./threefry.ts";

/** Converts a whole number or an integer scalar to its low 32 bits. */
function toWord(caller: string, what: string, value: TensorLike): Tensor {
  if (typeof value === "number" && Number.isInteger(value)) {
    if (value >= DTYPES.int32.lowest && value <= DTYPES.uint32.highest) return toTensor(caller, value >>> 0, "uint32");
    fail("number-out-of-range", `The ${what} of ${caller} must fit 32 bits, but got ${value}. Pass ${what} % 2 ** 31.`);
  }
  const dtype = resultType(caller, [value], "integer");
  if (!isInteger(dtype))
    fail("invalid-argument", `The ${what} of ${caller} must be an integer, but got ${describe(value)}.`);
  const word = toTensor(caller, value, dtype);
  if (word.ndim === 0) return cast(word, "uint32");
  return fail(
    "shape-mismatch",
    `The ${what} of ${caller} must be a scalar, but got ${formatShape(word.shape)}. Use vmap for several.`,
  );
}

/** Creates a key, which is a uint32 tensor of shape [2], from a 32-bit whole number or an int64. */
export function key(seed: TensorLike): Tensor {
  const low = toWord("random.key", "seed", seed);
  if (resultType("random.key", [seed], "integer") !== "int64") return op("mul", cast(iota([2], 0), "uint32"), low);
  const isFirstWord = op("eq", iota([2], 0), 0);
  const high = cast(op("shift_right_logical", toTensor("random.key", seed), 32), "uint32");
  return op("select", isFirstWord, high, low);
}

/** Returns the words of one key or several. A key is already a plain tensor, so this only checks it. */
export const keyData = (keys: TensorLike): Tensor => checkKeys("random.keyData", keys);

/** Splits a key into `num` independent keys, 2 by default, along the first axes: `const [a, b] = random.split(key)`. */
export function split(key: TensorLike, options?: { readonly num?: ShapeLike }): Tensor {
  const { num = 2 } = checkOptions("random.split", options, ["num"]);
  return deriveKeys(checkKey("random.split", key), countersFor([...checkShape("random.split", num), 1]));
}

/** Derives a new key from `key` and the integer `data`, such as a step number. */
export function foldIn(key: TensorLike, data: TensorLike): Tensor {
  return deriveKeys(checkKey("random.foldIn", key), toWord("random.foldIn", "data", data));
}
