import type { DType } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import type { Structure } from "../../../runtime/manifest.ts";
import { checkFunction, checkList, describe } from "../../core/arguments.ts";
import { markUsed } from "../../core/bool-uses.ts";
import { isTypedArray } from "../../core/data.ts";
import { currentContext } from "../../core/dispatch.ts";
import { cast, isWeak, toIndex, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { flatten, unflatten, unflattenLike } from "../../core/trees.ts";
import { type AnyFunction, callSynchronously } from "../../transforms/functions.ts";
import { accessPaths, checkAgreement, matchingLeaves, toResultTensor } from "./agreement.ts";
import { closeRegions, traceRegion } from "./region.ts";
import type { Like, Tensors } from "./types.ts";

type Branch<Operands extends unknown[], Result> = (
  ...operands: { [I in keyof Operands]: Tensors<Operands[I]> }
) => Result;

/** Traces every branch into a region, checks that their results agree, and applies the op `cond`. */
function applyCond(
  caller: string,
  index: Tensor,
  branches: [name: string, f: AnyFunction][],
  operands: unknown[],
): unknown {
  for (const [, f] of branches) checkFunction(caller, f);
  const given: unknown[] = [];
  const structure = flatten(operands, given);
  markUsed(given);
  // A branch captures the operands that it uses. Only plain numbers need a parameter, so that they have a tensor's
  // methods.
  const leaves = given.map((leaf) => (isTypedArray(leaf) || typeof leaf === "boolean" ? toTensor(caller, leaf) : leaf));
  const slots = leaves.filter((leaf) => typeof leaf === "number").map((number) => ({ number }));

  let result: Structure | undefined;
  const traceBranch = ([name, f]: (typeof branches)[number], dtypes: readonly (DType | undefined)[]) => {
    let weak: boolean[] = [];
    const region = traceRegion("branch", slots, (numbers) => {
      const passed = leaves.map((leaf) => (typeof leaf === "number" ? numbers.shift() : leaf));
      const tree = callSynchronously(f, unflattenLike(operands, structure, passed) as unknown[]);
      if (result === undefined) result = flatten(tree, []);
      const outputs = matchingLeaves(result, tree, `In ${caller}, to match ${branches[0][0]}, ${name}'s result`);
      weak = outputs.map(isWeak);
      return outputs.map((output, i) => toResultTensor(`A branch of ${caller}`, output, dtypes[i]));
    });
    return { region, weak, types: region.graph.results.map(({ type }) => type) };
  };

  // If one branch returns a number and another a tensor, the number takes the tensor's dtype. That needs a second
  // trace.
  const drafts = branches.map((entry) => traceBranch(entry, []));
  const dtypes = drafts[0].types.map((_, i) => drafts.find(({ weak }) => !weak[i])?.types[i].dtype);
  const traced = drafts.map((draft, position) =>
    draft.weak.some((isNumber, i) => isNumber && (dtypes[i] ?? "float32") !== "float32")
      ? traceBranch(branches[position], dtypes)
      : draft,
  );
  for (const [i, path] of accessPaths(result ?? null).entries()) {
    for (const [position, { types }] of traced.entries()) {
      checkAgreement(
        traced[0].types[i],
        types[i],
        (a, b) =>
          `The branches of ${caller} must agree in shape and dtype, but result${path} is ${a} in ${branches[0][0]} and ${b} in ${branches[position][0]}.`,
      );
    }
  }
  const regions = traced.map(({ region }) => region);
  const { captures, graphs } = closeRegions(caller, regions);
  return unflatten(result ?? null, currentContext().apply("cond", [index, ...captures], { regions: graphs }));
}

function checkScalar(caller: string, what: string, x: Tensor): Tensor {
  if (x.ndim === 0) return x;
  const advice = "To choose for each element, use np.where or vmap.";
  return fail("shape-mismatch", `The ${what} of ${caller} must be a scalar, but is ${describe(x)}. ${advice}`);
}

/**
 * Returns `trueFun(...operands)` if the scalar `pred` is true or not zero, and otherwise `falseFun(...operands)`. Both
 * are traced, but only one runs.
 */
export function cond<Operands extends unknown[], Result>(
  pred: TensorLike,
  trueFun: Branch<Operands, Result>,
  falseFun: Branch<Operands, NoInfer<Like<Result>>>,
  ...operands: Operands
): Tensors<Result> {
  const caller = "lax.cond";
  const index = cast(cast(checkScalar(caller, "predicate", toTensor(caller, pred)), "bool"), "int32");
  const branches: [string, AnyFunction][] = [
    ["falseFun", falseFun],
    ["trueFun", trueFun],
  ];
  return applyCond(caller, index, branches, operands) as Tensors<Result>;
}

/**
 * Returns `branches[index](...operands)`, with `index` clamped to the list. All branches are traced, but only one runs.
 */
function switchOn<Operands extends unknown[], Result>(
  index: TensorLike,
  branches: readonly Branch<Operands, Result>[],
  ...operands: Operands
): Tensors<Result> {
  const caller = "lax.switch";
  const named = checkList(caller, "branches", branches).map((f, i): [string, AnyFunction] => [
    `branch ${i}`,
    f as AnyFunction,
  ]);
  if (named.length === 0) fail("invalid-argument", `${caller} needs at least one branch.`);
  return applyCond(caller, checkScalar(caller, "index", toIndex(caller, index)), named, operands) as Tensors<Result>;
}

export { switchOn as switch };
