import { fail } from "../../../compiler/ir/location.ts";
import { forwardRule } from "../../transforms/custom.ts";
import { customCall } from "../../transforms/custom-call.ts";
import type { AnyFunction } from "../../transforms/functions.ts";

/** `f` as one op, which dumps show under `name`, and which is differentiated by `rule` and not through its loops. */
export function withRule<F extends AnyFunction>(
  name: string,
  f: F,
  rule: (primals: Parameters<F>, tangents: Parameters<F>) => readonly [result: ReturnType<F>, tangent: unknown],
): F {
  const differentiate = forwardRule(rule);
  return ((...args: unknown[]) => customCall(name, f, differentiate, args, true)) as F;
}

/** `f` as one op that refuses to be differentiated. */
export const withoutRule = <F extends AnyFunction>(name: string, f: F, reason: string): F =>
  withRule(name, f, () => fail("not-differentiable", reason));
