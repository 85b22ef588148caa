import { Graph, type Value } from "../../../ir/graph.ts";
import type { Emitter } from "../../emitter.ts";
import { countTrue, definedOnly, mergeByMask, splitList, whereFalse, whereTrue } from "../../masks.ts";
import type { PartialEvalInput, Tangent, TransposeInput } from "../../primitive.ts";
import { fixedPoint } from "../../regions.ts";
import { inline, withoutDeadCode } from "../../walk.ts";
import { splatValueOf } from "../constants.ts";
import { invariantPart, residualsOf } from "./residuals.ts";
import { emitScan, type ScanAttributes, scanOperands } from "./scan-form.ts";

// Reverse mode through a scan. Partial evaluation splits it into a forward scan that stacks the residuals of every
// iteration, and a linear scan that reads them. Transposition then runs the linear scan backwards.

/**
 * Splits a scan into a known and a deferred scan. To save memory, a residual is stacked only if it has to be: a
 * loop-invariant one is computed once before the loop, and one that is an entry of `xs` is read from `xs` again.
 */
export function partialEvalScan(now: Emitter, later: Emitter, op: PartialEvalInput<ScanAttributes>) {
  const { attributes, transforms, toLater } = op;
  const [constants, state, xs] = scanOperands(op.inputs, attributes);
  const [isDeferredConstant, isDeferredInitially, isDeferredX] = scanOperands(op.deferred, attributes);
  const [halves, isDeferredState] = fixedPoint(isDeferredInitially, (mask) => {
    const result = transforms.partialEval(op.regions[0], [...isDeferredConstant, ...mask, ...isDeferredX], mask);
    return [result, result.deferred];
  });
  const { known, deferred } = halves;
  const { residuals, needed, unknown } = residualsOf(halves);
  const knownConstants = whereFalse(constants, isDeferredConstant);
  const knownState = whereFalse(state, isDeferredState);
  const knownXs = whereFalse(xs, isDeferredX);

  // Hoist the loop-invariant residuals.
  const invariant = invariantPart(known, knownConstants.length);
  const invariants = new Set(invariant.results);
  const isInvariant = residuals.map((residual) => invariants.has(residual));
  const prologue = withoutDeadCode(new Graph({ ...invariant, results: whereTrue(residuals, isInvariant) }));
  const hoisted = inline(now, prologue, knownConstants);

  // The known scan returns the residuals to stack as extra outputs.

  const xsByParameter = new Map(
    known.parameters.slice(knownConstants.length + knownState.length).map((x, i) => [x, knownXs[i]]),
  );
  const isStacked = residuals.map((residual, i) => !isInvariant[i] && !xsByParameter.has(residual));
  const knownResultCount = deferred.length - countTrue(deferred);
  const [finalState, stacks] = emitScan(now, attributes, [knownConstants, knownState, knownXs], (r, ...parameters) => {
    const [results, allResiduals] = splitList(inline(r, known, parameters.flat()), knownResultCount);
    return [...results, ...whereTrue(whereTrue(allResiduals, needed), isStacked)];
  });
  const [ys, stacked] = splitList(stacks, knownResultCount - knownState.length);
  const varying = whereFalse(residuals, isInvariant).map(
    (residual) => xsByParameter.get(residual) ?? (stacked.shift() as Value),
  );

  // The deferred scan takes the hoisted residuals as constants, and the others as `xs`.
  const deferredResults = emitScan(
    later,
    attributes,
    [
      [...whereTrue(constants, isDeferredConstant), ...hoisted].map(toLater),
      whereTrue(state, isDeferredState).map(toLater),
      [...whereTrue(xs, isDeferredX), ...varying].map(toLater),
    ],
    (r, c, s, x) => {
      const [deferredConstants, invariantResiduals] = splitList(c, countTrue(isDeferredConstant));
      const [deferredXs, varyingResiduals] = splitList(x, countTrue(isDeferredX));
      return inline(r, unknown, [
        ...deferredConstants,
        ...s,
        ...deferredXs,
        ...mergeByMask(isInvariant, invariantResiduals, varyingResiduals),
      ]);
    },
  );
  return { outputs: mergeByMask(deferred, deferredResults.flat(), [...finalState, ...ys]), deferred };
}

/**
 * Emits `total + term`. The cotangent of an indexed read is an update of a tensor of zeros. That update is applied to
 * `total` directly, so that an iteration costs as much as the read did, and not as much as the whole tensor.
 */
function accumulate(b: Emitter, total: Value, term: Value, depth = 8): Value {
  const isSparse = (value: Value, levels: number): boolean => {
    const { kind, inputs = [], attributes } = value.producer ?? {};
    if (kind === "add") return levels > 0 && inputs.every((part) => isSparse(part, levels - 1));
    const isUpdate = kind === "dynamic_update_slice" || (kind === "scatter" && attributes?.combine === "add");
    return isUpdate && splatValueOf(inputs[0]) === 0;
  };
  if (splatValueOf(term) === 0) return total;
  if (!term.producer || !isSparse(term, depth)) return b.add(total, term);
  const { kind, inputs } = term.producer;
  if (kind === "add") return inputs.reduce((sum, part) => accumulate(b, sum, part, depth - 1), total);
  const [, update, ...indices] = inputs;
  if (kind === "scatter") return b.clone(term.producer, [total, update, ...indices])[0];
  const before = b.op("dynamic_slice", [total, ...indices], { shape: update.type.shape });
  return b.op(kind, [total, b.add(before, update), ...indices]);
}

/**
 * Emits a scan in the opposite direction. All the state is linear. The cotangents of the constants are summed in extra
 * state.
 */
export function transposeScan(b: Emitter, op: TransposeInput<ScanAttributes>): Tangent[] {
  const { attributes, transforms } = op;
  const [constants, , xs] = scanOperands(op.inputs, attributes);
  const [constantTypes, stateTypes] = scanOperands(op.types, attributes);
  const linearConstants = constants.map((input) => !input);
  const linearXs = xs.map((input) => !input);
  const [dState, dYs] = splitList(op.cotangents, attributes.carries);
  const everyCarry = stateTypes.map(() => true);
  const backward = transforms.transpose(
    op.regions[0],
    [...linearConstants, ...everyCarry, ...linearXs],
    [...everyCarry, ...dYs.map(Boolean)],
  );

  const sums = whereTrue(constantTypes, linearConstants).map((type) => b.zeros(type));
  const seeds = stateTypes.map((type, i) => dState[i] ?? b.zeros(type));
  const [finalState, dXs] = emitScan(
    b,
    { length: attributes.length, reverse: !attributes.reverse },
    [definedOnly(constants), [...sums, ...seeds], definedOnly([...xs, ...dYs])],
    (r, c, s, x) => {
      const [totals, carried] = splitList(s, sums.length);
      const [known, given] = splitList(x, definedOnly(xs).length);
      const results = inline(r, backward, [...c, ...known, ...carried, ...given]);
      return results.map((result, i) => (i < totals.length ? accumulate(r, totals[i], result) : result));
    },
  );
  const [dConstants, dInitial] = splitList(finalState, sums.length);
  return [...mergeByMask(linearConstants, dConstants), ...dInitial, ...mergeByMask(linearXs, dXs)];
}
