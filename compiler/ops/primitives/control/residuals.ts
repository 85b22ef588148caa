import { isDataCondition, usesDataSizes } from "../../../ir/data-sizes.ts";
import { Graph, type Value } from "../../../ir/graph.ts";
import { usedValues } from "../../../ir/operations.ts";
import { countTrue, type Mask, splitList, whereFalse, whereTrue } from "../../masks.ts";
import type { Transforms } from "../../primitive.ts";
import { isSpeculatable } from "../../regions.ts";
import { withoutDeadCode } from "../../walk.ts";

interface Residuals {
  /** The values of the known half that the unknown half reads. */
  readonly residuals: Value[];
  /** Which of the known half's original residuals are among them. */
  readonly needed: Mask;
  /** The unknown half, without the parameters for the unused residuals. */
  readonly unknown: Graph;
}

/** Takes the result of partial evaluation, and prunes the residuals that are not used. */
export function residualsOf({ known, unknown, deferred }: ReturnType<Transforms["partialEval"]>): Residuals {
  const all = known.results.slice(deferred.length - countTrue(deferred));
  const live = withoutDeadCode(unknown);
  const [deferredParameters, residualParameters] = splitList(live.parameters, live.parameters.length - all.length);
  const used = usedValues(live);
  const needed = residualParameters.map((parameter) => used.has(parameter));
  const parameters = [...deferredParameters, ...whereTrue(residualParameters, needed)];
  return { residuals: whereTrue(all, needed), needed, unknown: new Graph({ ...live, parameters }) };
}

/**
 * The loop-invariant part of `body`: the ops that need only its first `constants` parameters. It returns all of its
 * values.
 */
export function invariantPart(body: Graph, constants: number): Graph {
  const parameters = body.parameters.slice(0, constants);
  const values = new Set(parameters);
  const varies = body.operations.map((op) => {
    // An op that mentions a data size must stay after the op that binds it, and after the check of the body's
    // conditions.
    if (!op.inputs.every((input) => values.has(input)) || !isSpeculatable(op) || usesDataSizes(op)) return true;
    for (const result of op.results) values.add(result);
    return false;
  });
  const conditions = body.conditions.filter((condition) => !isDataCondition(condition));
  return new Graph({
    ...body,
    parameters,
    conditions,
    operations: whereFalse(body.operations, varies),
    results: [...values],
  });
}
