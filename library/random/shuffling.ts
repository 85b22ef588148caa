import { isDim } from "../../compiler/ir/dim.ts";
import { sizeOf } from "../../compiler/ir/types.ts";
import { checkAxis, checkFlag, checkOptions, checkSize } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { gather } from "../indexing/gather.ts";
import { op } from "../primitives/pointwise.ts";
import { sortedBy } from "../primitives/sort.ts";
import { iota } from "../primitives/views.ts";
import { checkKey, randomWords, splitInTwo } from "./threefry.ts";

/**
 * A shuffle sorts by 32 random bits, which leaves ties in order. So it is repeated above each of these sizes: the cube
 * roots of 2³²ⁿ.
 */
const ROUNDS_ABOVE = [1, 1625, 2642245];

/** Shuffles each 1-D slice of `x` along `axis` independently. */
export function shuffle(key: Tensor, x: Tensor, axis: number): Tensor {
  const size = sizeOf(x.type);
  let rest = key;
  let result = x;
  for (const threshold of ROUNDS_ABOVE) {
    if (typeof size === "number" && size <= threshold) break;
    const [next, used] = splitInTwo(rest);
    const words = randomWords(used, x.type.shape);
    // A symbolic size may turn out not to need this round. The keys are then all equal, so the stable sort moves
    // nothing.
    const keys =
      typeof size === "number" ? words : op("select", op("gt", toTensor("random", size), threshold), words, 0);
    rest = next;
    result = sortedBy(axis, keys, result);
  }
  return result;
}

/** Returns what to draw from: a tensor, or for a size, the numbers below it. */
export function toPopulation(caller: string, x: TensorLike): Tensor {
  const given = isDim(x) || typeof x === "number" ? undefined : toTensor(caller, x);
  if (given && given.ndim > 0) return given;
  return iota([checkSize(caller, "size", given && !given.traced ? given.item() : x)], 0);
}

export interface PermutationOptions {
  /** The axis to shuffle along. The default is 0. */
  readonly axis?: number;
  /** Whether each 1-D slice along the axis gets its own order. By default they all share one. */
  readonly independent?: boolean;
}

/** Shuffles `x` along an axis. If `x` is a size, returns the int32 numbers below it in a random order. */
export function permutation(key: TensorLike, x: TensorLike, options?: PermutationOptions): Tensor {
  const caller = "random.permutation";
  const checked = checkKey(caller, key);
  const { axis = 0, independent = false } = checkOptions(caller, options, ["axis", "independent"]);
  const items = toPopulation(caller, x);
  const along = checkAxis(caller, axis, items.ndim);
  if (checkFlag(caller, "independent", independent) || items.ndim === 1) return shuffle(checked, items, along);
  return gather(caller, items, [along], [shuffle(checked, iota([items.type.shape[along]], 0), 0)], along);
}
