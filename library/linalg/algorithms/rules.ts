import { fail } from "../../../compiler/ir/location.ts";
import { forwardRule } from "../../transforms/custom.ts";
import { customCall } from "../../transforms/custom-call.ts";
import type { AnyFunction } from "../../transforms/functions.ts";

/** Wraps `f` as one op that is differentiated by `rule` instead of through its loops. Dumps show it under `name`. */
export function withJvpRule<F extends AnyFunction>(
  name: string,
  f: F,
  rule: (primals: Parameters<F>, tangents: Parameters<F>) => readonly [result: ReturnType<F>, tangent: unknown],
): F {
  const differentiate = forwardRule(rule);
  return ((...args: unknown[]) => customCall(name, f, differentiate, args, true)) as F;
}

/** Wraps `f` as one op that throws `reason` when it is differentiated. */
export const notDifferentiable = <F extends AnyFunction>(name: string, f: F, reason: string): F =>
  withJvpRule(name, f, () => fail("not-differentiable", reason));
