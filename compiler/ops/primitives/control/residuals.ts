import { isDataCondition, usesDataSizes } from "../../../ir/data-sizes.ts";
import { Graph, type Value } from "../../../ir/graph.ts";
import { usedValues } from "../../../ir/operations.ts";
import { countOf, dropped, kept, type Mask, runs } from "../../masks.ts";
import type { Transforms } from "../../primitive.ts";
import { isHarmless } from "../../regions.ts";
import { withoutDeadCode } from "../../walk.ts";

interface Residuals {
  /** The values of the known half that the other half reads. */
  readonly residuals: Value[];
  /** Which of all the known half's residuals those are. */
  readonly needed: Mask;
  /** The other half, taking only those. */
  readonly unknown: Graph;
}

/** The residuals of a split region, without those that nothing needs. */
export function residualsOf({ known, unknown, deferred }: ReturnType<Transforms["split"]>): Residuals {
  const all = known.results.slice(deferred.length - countOf(deferred));
  const live = withoutDeadCode(unknown);
  const [own, received] = runs(live.parameters, live.parameters.length - all.length);
  const used = usedValues(live);
  const needed = received.map((parameter) => used.has(parameter));
  const parameters = [...own, ...kept(received, needed)];
  return { residuals: kept(all, needed), needed, unknown: new Graph({ ...live, parameters }) };
}

/** The part of a loop's body that needs only its first `constants` parameters. Its results are all its values. */
export function invariantPart(body: Graph, constants: number): Graph {
  const parameters = body.parameters.slice(0, constants);
  const values = new Set(parameters);
  const varies = body.operations.map((op) => {
    // An op with a data size stays behind the op that binds it, and behind the check of the body's conditions.
    if (!op.inputs.every((input) => values.has(input)) || !isHarmless(op) || usesDataSizes(op)) return true;
    for (const result of op.results) values.add(result);
    return false;
  });
  const conditions = body.conditions.filter((condition) => !isDataCondition(condition));
  return new Graph({
    ...body,
    parameters,
    conditions,
    operations: dropped(body.operations, varies),
    results: [...values],
  });
}
