import { fail } from "../../compiler/ir/location.ts";
import { inLeafOrder, leafPaths } from "../../compiler/ir/signature.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { checkInteger } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten } from "../core/trees.ts";
import { parameterNames } from "./parameter-names.ts";

// Helpers for calling and naming the user's function, shared by all transforms.

// biome-ignore lint/suspicious/noExplicitAny: only `any` lets a function of any parameters stand here.
export type AnyFunction = (...args: any[]) => any;

export const functionName = (f: AnyFunction): string => f.name || "main";

/** Returns the path of each leaf of the arguments, such as `params.w`, using the parameter names of `f`. */
export const argumentPaths = (f: AnyFunction, args: readonly Structure[]): string[] =>
  inLeafOrder(parameterNames(f, args.length).flatMap((name, i) => leafPaths(args[i], name)));

export const resultPaths = (result: Structure): string[] => inLeafOrder(leafPaths(result, "result"));

/** Calls a function that is being traced. Throws if it is async. */
export function callSynchronously(f: AnyFunction, args: readonly unknown[]): unknown {
  const result = f(...args);
  if (typeof result?.then !== "function") return result;
  // The code after its first await will fail too. Silence that rejection, since the error below gives the cause.
  result.then(undefined, () => {});
  const advice = "Await what it needs first, and trace a function that does not wait.";
  return fail("async-function", `Cannot trace ${f.name || "this function"}, because it is async. ${advice}`);
}

/** Flattens the result of the function `name` into a structure and tensors. */
export function flattenResult(name: string, tree: unknown): [structure: Structure, tensors: Tensor[]] {
  const leaves: TensorLike[] = [];
  const structure = flatten(tree, leaves);
  return [structure, leaves.map((leaf) => toTensor(`The result of ${name}`, leaf))];
}

/** Checks an option such as `argnums`, and returns it as a list. */
export const checkArgnums = (caller: string, option: string, argnums: unknown): number[] =>
  (Array.isArray(argnums) ? argnums : [argnums]).map((position) => checkInteger(caller, `option ${option}`, position));
