import { checkOverflow } from "../np/elementwise/overflow.ts";
import { authoredBy, currentAuthor, runAs } from "./caller.ts";
import { expectUse, markUsed } from "./conditions.ts";
import { currentTrace } from "./dispatch.ts";
import { keepingPrecision } from "./number-precision.ts";

/** Calls `f`, a function of the library, for a namespace or a method of `Tensor`. */
export function publicCall<Args extends unknown[], Result>(f: (...args: Args) => Result, ...args: Args): Result {
  if (currentAuthor() === "library") return keepingPrecision(f, args, f(...args));
  const result = runAs("library", () => {
    const computed = f(...(args.map((arg) => authoredBy("user", arg)) as Args));
    return keepingPrecision(f, args, checkOverflow(f, args, computed));
  });
  if (currentTrace()) {
    markUsed(args);
    expectUse(result);
  }
  return authoredBy("library", result);
}
