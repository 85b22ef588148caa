import { Graph, type Value } from "../../../ir/graph.ts";
import type { Emitter } from "../../emitter.ts";
import { countOf, dropped, kept, merged, present, runs } from "../../masks.ts";
import type { SplitInput, Tangent, TransposeInput } from "../../primitive.ts";
import { fixedPoint } from "../../regions.ts";
import { inline, withoutDeadCode } from "../../walk.ts";
import { fillOf } from "../constants.ts";
import { invariantPart, residualsOf } from "./residuals.ts";
import { emitScan, type Scan, scanOperands } from "./scan-form.ts";

// Reverse mode through a scan: one scan that runs now and stacks residuals, and a linear one that is then transposed.

/** Only residuals that the body works out anew in each iteration are stacked. */
export function splitScan(now: Emitter, later: Emitter, op: SplitInput<Scan>) {
  const { attributes, transforms, carry } = op;
  const [constants, state, xs] = scanOperands(op.inputs, attributes);
  const [lateConstants, lateAtFirst, lateXs] = scanOperands(op.deferred, attributes);
  const [halves, lateState] = fixedPoint(lateAtFirst, (mask) => {
    const made = transforms.split(op.regions[0], [...lateConstants, ...mask, ...lateXs], mask);
    return [made, made.deferred];
  });
  const { known, deferred } = halves;
  const { residuals, needed, unknown } = residualsOf(halves);
  const fixed = dropped(constants, lateConstants);
  const first = dropped(state, lateState);
  const entries = dropped(xs, lateXs);

  const invariant = invariantPart(known, fixed.length);
  const invariants = new Set(invariant.results);
  const isInvariant = residuals.map((residual) => invariants.has(residual));
  const hoisted = inline(
    now,
    withoutDeadCode(new Graph({ ...invariant, results: kept(residuals, isInvariant) })),
    fixed,
  );

  const sourceOf = new Map(known.parameters.slice(fixed.length + first.length).map((x, i) => [x, entries[i]]));
  const isStacked = residuals.map((residual, i) => !isInvariant[i] && !sourceOf.has(residual));
  const earlyCount = deferred.length - countOf(deferred);
  const [finalState, stacks] = emitScan(now, attributes, [fixed, first, entries], (r, ...parameters) => {
    const [results, all] = runs(inline(r, known, parameters.flat()), earlyCount);
    return [...results, ...kept(kept(all, needed), isStacked)];
  });
  const [ys, stacked] = runs(stacks, earlyCount - first.length);
  const varying = dropped(residuals, isInvariant).map(
    (residual) => sourceOf.get(residual) ?? (stacked.shift() as Value),
  );

  const rest = emitScan(
    later,
    attributes,
    [
      [...kept(constants, lateConstants), ...hoisted].map(carry),
      kept(state, lateState).map(carry),
      [...kept(xs, lateXs), ...varying].map(carry),
    ],
    (r, c, s, x) => {
      const [ownConstants, shared] = runs(c, countOf(lateConstants));
      const [ownXs, saved] = runs(x, countOf(lateXs));
      return inline(r, unknown, [...ownConstants, ...s, ...ownXs, ...merged(isInvariant, shared, saved)]);
    },
  );
  return { outputs: merged(deferred, rest.flat(), [...finalState, ...ys]), deferred };
}

/** `total + term`. The cotangent of a read by index is zero nearly everywhere, and is added at the cost of the read. */
function accumulate(b: Emitter, total: Value, term: Value, depth = 8): Value {
  const isSparse = (value: Value, levels: number): boolean => {
    const { kind, inputs = [], attributes } = value.producer ?? {};
    if (kind === "add") return levels > 0 && inputs.every((part) => isSparse(part, levels - 1));
    const isUpdate = kind === "dynamic_update_slice" || (kind === "scatter" && attributes?.combine === "add");
    return isUpdate && fillOf(inputs[0]) === 0;
  };
  if (fillOf(term) === 0) return total;
  if (!term.producer || !isSparse(term, depth)) return b.add(total, term);
  const { kind, inputs } = term.producer;
  if (kind === "add") return inputs.reduce((sum, part) => accumulate(b, sum, part, depth - 1), total);
  const [, update, ...places] = inputs;
  if (kind === "scatter") return b.repeat(term.producer, [total, update, ...places])[0];
  const before = b.op("dynamic_slice", [total, ...places], { shape: update.type.shape });
  return b.op(kind, [total, b.add(before, update), ...places]);
}

/** Runs the other way. All the state is linear, and the cotangents of the constants are summed in more of it. */
export function transposeScan(b: Emitter, op: TransposeInput<Scan>): Tangent[] {
  const { attributes, transforms } = op;
  const [constants, , xs] = scanOperands(op.inputs, attributes);
  const [constantTypes, stateTypes] = scanOperands(op.types, attributes);
  const [linearConstants, linearXs] = [constants, xs].map((group) => group.map((input) => !input));
  const [dState, dYs] = runs(op.cotangents, attributes.carries);
  const everyCarry = stateTypes.map(() => true);
  const backward = transforms.transpose(
    op.regions[0],
    [...linearConstants, ...everyCarry, ...linearXs],
    [...everyCarry, ...dYs.map(Boolean)],
  );

  const sums = kept(constantTypes, linearConstants).map((type) => b.zeros(type));
  const seeds = stateTypes.map((type, i) => dState[i] ?? b.zeros(type));
  const [finalState, dXs] = emitScan(
    b,
    { length: attributes.length, reverse: !attributes.reverse },
    [present(constants), [...sums, ...seeds], present([...xs, ...dYs])],
    (r, c, s, x) => {
      const [totals, carried] = runs(s, sums.length);
      const [known, given] = runs(x, present(xs).length);
      const results = inline(r, backward, [...c, ...known, ...carried, ...given]);
      return results.map((result, i) => (i < totals.length ? accumulate(r, totals[i], result) : result));
    },
  );
  const [dConstants, dFirst] = runs(finalState, sums.length);
  return [...merged(linearConstants, dConstants), ...dFirst, ...merged(linearXs, dXs)];
}
