import type { Attributes } from "../../compiler/ir/attributes.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatType } from "../../compiler/ir/types.ts";
import { prefixTree } from "../../compiler/ops/prefix-tree.ts";
import { checkAxis, checkFlag, checkFunction, checkOptions } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { toTensor } from "../core/operands.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { flatten, leavesLike, unflatten } from "../core/trees.ts";
import { op } from "../primitives/pointwise.ts";
import { broadcast, iota, mayEqual, mayMatch, moveAxis, reshape, reverse } from "../primitives/views.ts";
import { callSynchronously } from "../transforms/functions.ts";
import { accessPaths } from "./control/agreement.ts";
import { scan } from "./control/loops.ts";
import type { Like, Tensors } from "./control/types.ts";

export interface CumulativeOptions {
  /** The default is 0. */
  readonly axis?: number;
  /** Runs from the last entry to the first. */
  readonly reverse?: boolean;
}

type Combine = (earlier: Tensor[], later: Tensor[]) => Tensor[];

function primitive(kind: OpKind, inputs: (Tensor | number)[], attributes?: Attributes): Tensor {
  const dtype = inputs.findLast((input) => input instanceof Tensor)?.dtype;
  const operands = inputs.map((input) => (input instanceof Tensor ? input : toTensor(kind, input, dtype)));
  return apply(kind, operands, attributes);
}

/** Scans the entries one by one. This is for a symbolic length, over which a prefix tree has no fixed depth. */
function sequentialScan(sequences: Tensor[], axis: number, combine: Combine): Tensor[] {
  const entryShapes = sequences.map(({ type }) => type.shape.with(axis, 1));
  const xs = sequences.map((x) => moveAxis(x, axis, 0));
  const step = (totals: Tensor[], [position, entries]: [Tensor, Tensor[]]): [Tensor[], Tensor[]] => {
    // The first entry is combined with itself and the result is dropped, so that `combine` never sees a made-up value.
    const unlessFirst = (values: Tensor[]): Tensor[] =>
      values.map((value, i) => op("select", position.equal(0), entries[i], value));
    const [earlier, later] = [unlessFirst(totals), entries].map((all) => all.map((x, i) => reshape(x, entryShapes[i])));
    const next = unlessFirst(combine(earlier, later).map((x, i) => reshape(x, entries[i].type.shape)));
    return [next, next];
  };
  const initial = xs.map((x) => broadcast(toTensor("lax.associativeScan", 0, x.dtype), x.type.shape.slice(1)));
  const entries: [Tensor, Tensor[]] = [iota([xs[0].type.shape[0]], 0), xs];
  const [, prefixes] = scan(step as never, initial, entries) as unknown as [unknown, Tensor[]];
  return prefixes.map((y) => moveAxis(y, 0, axis));
}

/**
 * Returns every prefix of `elems`, a tensor or a tree, under the associative function `fn`. `fn` is called on many
 * entries at once.
 */
export function associativeScan<const Elems>(
  fn: (earlier: Tensors<Elems>, later: Tensors<Elems>) => NoInfer<Like<Elems>>,
  elems: Elems,
  options?: CumulativeOptions,
): Tensors<Elems> {
  const caller = "lax.associativeScan";
  checkFunction(caller, fn);
  const { axis = 0, reverse: backwards = false } = checkOptions(caller, options, ["axis", "reverse"]);
  const given: TensorLike[] = [];
  const structure = flatten(elems, given);
  const leaves = given.map((leaf) => toTensor(caller, leaf));
  const paths = accessPaths(structure);
  if (leaves.length === 0) fail("invalid-argument", `${caller} needs a tensor in elems.`);
  const scalar = leaves.findIndex((leaf) => leaf.ndim === 0);
  if (scalar >= 0) {
    const advice = "A JavaScript array is a tree here: make a tensor of it with np.array.";
    fail("shape-mismatch", `${caller} runs along an axis, but elems${paths[scalar]} is a scalar. ${advice}`);
  }
  const along = checkAxis(caller, axis, leaves[0].ndim);
  const lengths = leaves.map((leaf) => leaf.type.shape[checkAxis(caller, along, leaf.ndim)]);
  const length = lengths.find((size) => typeof size === "number") ?? lengths[0];
  if (!lengths.every((size) => mayEqual(size, length)))
    fail("shape-mismatch", `${caller} needs elems of one length along axis ${along}, but got ${lengths.join(", ")}.`);

  const combine: Combine = (earlier, later) => {
    const result = callSynchronously(fn, [unflatten(structure, earlier), unflatten(structure, later)]);
    return leavesLike(structure, result, `The result of the function of ${caller}`).map((leaf, i) => {
      const x = toTensor(caller, leaf as TensorLike);
      const { type } = later[i];
      if (x.dtype === type.dtype && mayMatch(x.type.shape, type.shape)) return broadcast(x, type.shape);
      return fail(
        x.dtype === type.dtype ? "shape-mismatch" : "dtype-mismatch",
        `The function of ${caller} must give the types that it takes, but made ${formatType(x.type)} of ${formatType(type)} for elems${paths[i]}.`,
      );
    });
  };
  const axes = checkFlag(caller, "reverse", backwards) ? [along] : [];
  const sequences = leaves.map((x) => reverse(broadcast(x, x.type.shape.with(along, length)), axes));
  const prefixes =
    typeof length === "number"
      ? prefixTree(primitive, sequences, along, combine)
      : sequentialScan(sequences, along, combine);
  return unflatten(
    structure,
    prefixes.map((x) => reverse(x, axes)),
  ) as Tensors<Elems>;
}
