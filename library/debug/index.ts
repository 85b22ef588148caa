import { isInexact } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { inputNames } from "../../compiler/ir/signature.ts";
import { describe } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { flatten, unflatten } from "../core/trees.ts";

function checkText(caller: string, what: string, text: unknown): void {
  if (typeof text === "string") return;
  fail("invalid-argument", `${caller} needs a string as ${what}, but got ${describe(text)}.`);
}

/** Ops accept a list of numbers as a tensor, so such a list is printed as one tensor instead of as a tree. */
const isNumbers = (node: unknown): boolean =>
  Array.isArray(node) && node.length > 0 && node.every((item) => typeof item === "number");

/** Maps `f` over the leaves of `tree`. Each leaf's label is `label` followed by its path. */
function mapLabelled(caller: string, label: string, tree: unknown, f: (label: string, x: Tensor) => Tensor): unknown {
  checkText(caller, "its first argument, the label", label);
  if (tree === undefined) fail("invalid-argument", `${caller} needs a tensor after its label.`);
  const leaves: unknown[] = [];
  const structure = flatten(tree, leaves, isNumbers);
  const paths = inputNames({ parameters: [{ name: "x", structure }], result: null });
  const results = leaves.map((leaf, i) => f(label + paths[i].slice(1), toTensor(caller, leaf as TensorLike)));
  return unflatten(structure, results);
}

/** Fails with `message` unless every element of `condition` is true. Returns the condition. */
export function assert(condition: TensorLike, message: string): Tensor {
  checkText("debug.assert", "its second argument, the message", message);
  const checked = toTensor("debug.assert", condition);
  if (checked.dtype !== "bool") {
    fail("dtype-mismatch", `debug.assert needs bools, but got ${checked.dtype}. Compare first, as in x.greater(0).`);
  }
  return apply("assert", [checked], { message });
}

/** Prints `label: values` with `console.log` each time that `x`, a tensor or a tree, is computed. Returns `x`. */
export function print<T>(label: string, x: T): T {
  mapLabelled("debug.print", label, x, (label, leaf) =>
    apply("print", [toTensor("debug.print", true), leaf], { label }),
  );
  return x;
}

/** Returns `x`, a tensor or a tree. The backward pass prints the gradient with respect to the returned value. */
export function printGradient<T>(label: string, x: T): T extends TensorLike ? (T extends Tensor[] ? T : Tensor) : T;
export function printGradient(label: string, x: unknown): unknown {
  return mapLabelled("debug.printGradient", label, x, (label, leaf) =>
    isInexact(leaf.dtype) ? apply("print_gradient", [toTensor("debug.printGradient", true), leaf], { label }) : leaf,
  );
}
