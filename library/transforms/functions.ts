import { fail } from "../../compiler/ir/location.ts";
import { inLeafOrder, leafPaths } from "../../compiler/ir/signature.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { checkInteger } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten } from "../core/trees.ts";
import { parameterNames } from "./parameter-names.ts";

// biome-ignore lint/suspicious/noExplicitAny: only `any` lets a function of any parameters stand here.
export type AnyFunction = (...args: any[]) => any;

export const functionName = (f: AnyFunction): string => f.name || "main";

/** The path of each leaf of the arguments of `f`, from the names of its parameters. */
export const argumentPaths = (f: AnyFunction, args: readonly Structure[]): string[] =>
  inLeafOrder(parameterNames(f, args.length).flatMap((name, i) => leafPaths(args[i], name)));

export const resultPaths = (result: Structure): string[] => inLeafOrder(leafPaths(result, "result"));

/** Calls a function that is being traced. */
export function callSynchronously(f: AnyFunction, args: readonly unknown[]): unknown {
  const result = f(...args);
  if (typeof result?.then !== "function") return result;
  // Whatever it does after its first await will fail, for the reason given here.
  result.then(undefined, () => {});
  const advice = "Await what it needs first, and trace a function that does not wait.";
  return fail("async-function", `Cannot trace ${f.name || "this function"}, because it is async. ${advice}`);
}

/** What the function `name` gave, as a structure and tensors. */
export function flattenResult(name: string, tree: unknown): [structure: Structure, tensors: Tensor[]] {
  const leaves: TensorLike[] = [];
  const structure = flatten(tree, leaves);
  return [structure, leaves.map((leaf) => toTensor(`The result of ${name}`, leaf))];
}

/** An option such as `argnums`, as a list. */
export const checkArgnums = (caller: string, option: string, argnums: unknown): number[] =>
  (Array.isArray(argnums) ? argnums : [argnums]).map((position) => checkInteger(caller, `option ${option}`, position));
