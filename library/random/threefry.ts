import { productOf } from "../../compiler/ir/dim.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import type { ThreefryWord } from "../../compiler/ops/primitives/elementwise/threefry.ts";
import { describe } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";
import { iota, narrow, reshape } from "../primitives/views.ts";

// The counter-based generator. Element `i` of a draw is `i` encrypted with the key, as in JAX with
// `jax_threefry_partitionable`.

/** Checks that `keys` is one key or an array of keys. */
export function checkKeys(caller: string, keys: TensorLike): Tensor {
  const tensor = keys instanceof Uint32Array ? toTensor(caller, keys) : keys;
  if (tensor instanceof Tensor && tensor.dtype === "uint32" && tensor.type.shape.at(-1) === 2) return tensor;
  const expected = "a key, which is a uint32 tensor of shape [2]";
  return fail(
    "invalid-argument",
    `${caller} needs ${expected}, but got ${describe(keys)}. Make one with random.key(seed).`,
  );
}

export function checkKey(caller: string, key: TensorLike): Tensor {
  const tensor = checkKeys(caller, key);
  if (tensor.ndim === 1) return tensor;
  const advice = "Take one with keys.get(i), or map over them with vmap.";
  return fail("shape-mismatch", `${caller} needs one key, but got ${describe(tensor)}. ${advice}`);
}

/** Returns the row-major index of each element of `shape`. */
export const countersFor = (shape: Shape): Tensor => cast(reshape(iota([productOf(shape)], 0), shape), "uint32");

export const wordsOf = (key: Tensor): Tensor[] => [0, 1].map((i) => reshape(narrow(key, 0, i, 1), []));

export const encrypt = (words: Tensor[], counters: Tensor | number, word: ThreefryWord): Tensor =>
  apply("threefry", [...words, toTensor("random", counters, "uint32")], { word });

/** Returns 32 random bits for each element of `shape`. */
export const randomWords = (key: Tensor, shape: Shape): Tensor => encrypt(wordsOf(key), countersFor(shape), "xor");

/**
 * Returns key number `counter` of a split. Keys are passed as their two words, each of which may be a tensor for many
 * keys.
 */
export const childKey = (words: Tensor[], counter: Tensor | number): Tensor[] =>
  (["first", "second"] as const).map((word) => encrypt(words, counter, word));

/** Returns 64 random bits for each element of `shape`, as the high words and the low words. */
export const randomPairs = (key: Tensor, shape: Shape): Tensor[] => childKey(wordsOf(key), countersFor(shape));

/** Returns a key for each of `counters`, which are a scalar or have a last axis of 1. */
export function deriveKeys(key: Tensor, counters: Tensor): Tensor {
  const words = wordsOf(key);
  // A select is one kernel where a concatenation would be two, and within one kernel the two words share the cipher's
  // rounds.
  return op("select", op("eq", iota([2], 0), 0), encrypt(words, counters, "first"), encrypt(words, counters, "second"));
}

/** Splits a key as `random.split` does by default. */
export const splitInTwo = (key: Tensor): Tensor[] =>
  [0, 1].map((i) => deriveKeys(key, toTensor("random.split", i, "uint32")));
