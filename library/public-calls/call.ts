import { expectUse, markUsed } from "../core/bool-uses.ts";
import { bindAuthor, currentAuthor, runAs } from "../core/caller.ts";
import { currentTrace } from "../core/dispatch.ts";
import { Tensor } from "../core/tensor.ts";
import { checkOverflow } from "./overflow.ts";
import { trackPrecision } from "./precision.ts";

/** A quick test for the most common arguments and results, which hold no function and so need no wrapping. */
const isOperand = (value: unknown): boolean => value instanceof Tensor || typeof value === "number";

/**
 * Calls the library function `f`. Every namespace function and `Tensor` method enters the library here. Calls from user
 * code are also checked for integer overflow and for unused conditions.
 */
export function publicCall<Args extends unknown[], Result>(f: (...args: Args) => Result, ...args: Args): Result {
  if (currentAuthor() === "library") return trackPrecision(f, args, f(...args));
  const result = runAs("library", () => {
    const passed = args.every(isOperand) ? args : (args.map((arg) => bindAuthor("user", arg)) as Args);
    const computed = f(...passed);
    return trackPrecision(f, args, checkOverflow(f, args, computed));
  });
  if (currentTrace()) {
    markUsed(args);
    expectUse(result);
  }
  return isOperand(result) ? result : bindAuthor("library", result);
}
