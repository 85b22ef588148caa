import { authoredBy, currentAuthor, runAs } from "../core/caller.ts";
import { expectUse, markUsed } from "../core/conditions.ts";
import { currentTrace } from "../core/dispatch.ts";
import { Tensor } from "../core/tensor.ts";
import { checkOverflow } from "./overflow.ts";
import { keepingPrecision } from "./precision.ts";

/** Most arguments and results are these, which hold no function. */
const isOperand = (value: unknown): boolean => value instanceof Tensor || typeof value === "number";

/** Calls `f`, a function of the library, for a namespace or a method of `Tensor`. */
export function publicCall<Args extends unknown[], Result>(f: (...args: Args) => Result, ...args: Args): Result {
  if (currentAuthor() === "library") return keepingPrecision(f, args, f(...args));
  const result = runAs("library", () => {
    const passed = args.every(isOperand) ? args : (args.map((arg) => authoredBy("user", arg)) as Args);
    const computed = f(...passed);
    return keepingPrecision(f, args, checkOverflow(f, args, computed));
  });
  if (currentTrace()) {
    markUsed(args);
    expectUse(result);
  }
  return isOperand(result) ? result : authoredBy("library", result);
}
