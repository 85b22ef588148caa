import type { OpKind } from "../../ir/kinds.ts";
import { fail, type Location } from "../../ir/location.ts";

/** The error for an op that is to be transposed, but is not linear in its tangents. */
export function refuseNonlinear(kind: OpKind, location: Location | undefined): never {
  const advice = "The tangent from a customJvp rule must be linear in the tangents that it is given.";
  return fail("not-differentiable", `A derivative passes through ${kind}, which is not linear. ${advice}`, location);
}
