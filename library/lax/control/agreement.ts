import type { DType } from "../../../compiler/ir/dtype.ts";
import { isInexact } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatShape, type TensorType } from "../../../compiler/ir/types.ts";
import type { Structure } from "../../../runtime/manifest.ts";
import { describe } from "../../core/arguments.ts";
import { isWeak, isWhole, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { childrenOf } from "../../core/tree-classes.ts";
import { leavesLike } from "../../core/trees.ts";
import { mayMatch } from "../../primitives/views.ts";

// Checks that the types of a loop's state agree from one iteration to the next, and that those of branches agree.

/** Returns the path from the root to each leaf of `structure`, such as `[0].w`. */
export function accessPaths(structure: Structure, path = "", paths: string[] = []): string[] {
  if (typeof structure === "number") paths[structure] = path;
  else if (Array.isArray(structure)) structure.forEach((child, i) => void accessPaths(child, `${path}[${i}]`, paths));
  else for (const [key, child] of Object.entries(structure ?? {})) accessPaths(child, `${path}.${key}`, paths);
  return paths;
}

/** Returns the leaves of `tree`, which must have exactly the nesting of `structure`. `name` names `tree` in errors. */
export function matchingLeaves(structure: Structure, tree: unknown, name: string): TensorLike[] {
  const leaves = leavesLike(structure, tree, name);
  const stray = leaves.findIndex((leaf) => leaf == null || Array.isArray(leaf) || childrenOf(leaf));
  if (stray < 0) return leaves as TensorLike[];
  return fail(
    "tree-mismatch",
    `${name}${accessPaths(structure)[stray]} should be a tensor, but is ${describe(leaves[stray])}.`,
  );
}

/** Converts `leaf` to a tensor. A number takes the `preferred` dtype, unless that would truncate it. */
export function toResultTensor(caller: string, leaf: TensorLike, preferred: DType | undefined): Tensor {
  const adapts = preferred && preferred !== "bool" && isWeak(leaf) && (isInexact(preferred) || isWhole(caller, leaf));
  return toTensor(caller, leaf, adapts ? preferred : undefined);
}

/** Throws unless the two types can be equal. `complaint` builds the message from their descriptions. */
export function checkAgreement(a: TensorType, b: TensorType, complaint: (a: string, b: string) => string): void {
  const shaped = mayMatch(a.shape, b.shape);
  if (shaped && a.dtype === b.dtype) return;
  const [first, second] = [a, b].map(({ dtype, shape }) => `${dtype} ${formatShape(shape)}`);
  const advice = shaped ? "Convert one with astype." : "Give both the full shape, as with np.zeros or np.broadcastTo.";
  fail(shaped ? "dtype-mismatch" : "shape-mismatch", `${complaint(first, second)} ${advice}`);
}
