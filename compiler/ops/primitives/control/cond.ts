import { allBoundSizes, dataSizesOf } from "../../../ir/data-sizes.ts";
import { isInexact } from "../../../ir/dtype.ts";
import { type Graph, typesOf, type Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import { sameType, type TensorType } from "../../../ir/types.ts";
import type { Emitter } from "../../emitter.ts";
import {
  countTrue,
  definedOnly,
  type Mask,
  mergeByMask,
  splitList,
  unionMasks,
  whereFalse,
  whereTrue,
} from "../../masks.ts";
import { type BatchInput, multiPrimitive, type PartialEvalInput } from "../../primitive.ts";
import { buildRegion, checkTypes, isSpeculatable } from "../../regions.ts";
import { batchAllResults } from "../../rules/batching.ts";
import { inline } from "../../walk.ts";
import { anyLane, fillIdleLanes, forLanes, selectLanes, withoutDerivative } from "./lanes.ts";
import { hasPrints, withPrintGuard } from "./prints.ts";
import { residualsOf } from "./residuals.ts";

type Cond = Record<string, never>;

/**
 * Transforms every branch, such that all agree on which results are affected: those that are affected in any branch.
 * `maskOf` reads the affected results from what `transform` returns.
 */
function transformBranches<T>(
  branches: readonly Graph[],
  transform: (branch: Graph, forced?: Mask) => T,
  maskOf: (transformed: T) => Mask,
): [transformed: T[], affected: Mask] {
  const first = branches.map((branch) => transform(branch));
  const affected = first.map(maskOf).reduce(unionMasks);
  const agrees = (transformed: T): boolean => countTrue(maskOf(transformed)) === countTrue(affected);
  return [
    first.map((transformed, i) => (agrees(transformed) ? transformed : transform(branches[i], affected))),
    affected,
  ];
}

/** Where the deferred half of a branch finds one of its residuals: in an operand of the `cond`, or in a slot. */
type ResidualSource = { operand: number } | { slot: number };

/**
 * All branches of a `cond` must return the same types, but each has its own residuals. So the known `cond` returns a
 * shared list of slots. The branch that runs fills those that it needs, and returns zeros in the others.
 */
class ResidualSlots {
  readonly types: TensorType[] = [];
  /**
   * The known operands that are residuals themselves. They need no slot, as the deferred `cond` can take them directly.
   */
  readonly forwarded: boolean[];

  constructor(knownOperands: readonly Value[]) {
    this.forwarded = knownOperands.map(() => false);
  }

  /**
   * Places the `residuals` of the known half of one branch. It reuses other branches' slots that have the same type.
   */
  assign(known: Graph, residuals: readonly Value[]): ResidualSource[] {
    const taken = new Set<number>();
    return residuals.map((residual) => {
      const operand = known.parameters.indexOf(residual);
      if (operand >= 0) {
        this.forwarded[operand] = true;
        return { operand };
      }
      const free = this.types.findIndex((type, i) => !taken.has(i) && sameType(type, residual.type));
      const slot = free >= 0 ? free : this.types.push(residual.type) - 1;
      taken.add(slot);
      return { slot };
    });
  }
}

/**
 * Splits a `cond` into two with the same index: one of the known halves of its branches, and one of the deferred
 * halves.
 */
function partialEvalCond(now: Emitter, later: Emitter, op: PartialEvalInput<Cond>) {
  const { inputs, deferred, regions, transforms, toLater } = op;
  if (deferred[0]) {
    const outputs = later.emit("cond", inputs.map(toLater), {}, regions);
    return { outputs, deferred: outputs.map(() => true) };
  }
  const [index, ...operands] = inputs;
  const isDeferredOperand = deferred.slice(1);
  const [halves, isDeferredResult] = transformBranches(
    regions,
    (branch, forced) => transforms.partialEval(branch, isDeferredOperand, forced),
    (half) => half.deferred,
  );
  const knownOperands = whereFalse(operands, isDeferredOperand);
  const knownResultCount = isDeferredResult.length - countTrue(isDeferredResult);

  const slots = new ResidualSlots(knownOperands);
  const branches = halves.map((half) => {
    const { residuals, needed, unknown } = residualsOf(half);
    return { known: half.known, unknown, needed, sources: slots.assign(half.known, residuals) };
  });

  const knownBranches = branches.map(({ known, needed, sources }) =>
    buildRegion(known, [typesOf(knownOperands)], (r, parameters) => {
      const [results, allResiduals] = splitList(inline(r, known, parameters), knownResultCount);
      const residuals = whereTrue(allResiduals, needed);
      const bySlot: Value[] = [];
      for (const [i, source] of sources.entries()) if ("slot" in source) bySlot[source.slot] = residuals[i];
      return [...results, ...slots.types.map((type, slot) => bySlot[slot] ?? r.zeros(type))];
    }),
  );
  const knownOutputs = now.emit("cond", [index, ...knownOperands], {}, knownBranches);
  const [knownResults, slotValues] = splitList(knownOutputs, knownResultCount);

  const groups = [whereTrue(operands, isDeferredOperand), whereTrue(knownOperands, slots.forwarded), slotValues];
  const deferredBranches = branches.map(({ unknown, sources }) =>
    buildRegion(unknown, groups.map(typesOf), (r, deferredOperands, forwarded, bySlot) => {
      const byOperand = mergeByMask(slots.forwarded, forwarded) as Value[];
      const residuals = sources.map((source) => ("slot" in source ? bySlot[source.slot] : byOperand[source.operand]));
      return inline(r, unknown, [...deferredOperands, ...residuals]);
    }),
  );
  const deferredResults = later.emit("cond", [index, ...groups.flat()].map(toLater), {}, deferredBranches);
  return { outputs: mergeByMask(isDeferredResult, deferredResults, knownResults), deferred: isDeferredResult };
}

/**
 * Runs a batched `branch` that only some `lanes` take. The other lanes must not fail a check or contribute to a
 * derivative.
 */
function runForLanes(b: Emitter, branch: Graph, lanes: Value, operands: readonly Value[], batched: Mask): Value[] {
  const isTaken = anyLane(b, lanes);
  if (!branch.operations.every(isSpeculatable)) {
    const skip = buildRegion(branch, [typesOf(operands)], (r) => branch.results.map(({ type }) => r.zeros(type)));
    const inputs = [b.convert(isTaken, "int32"), ...fillIdleLanes(b, lanes, operands, batched)];
    return forLanes(b, lanes, () => b.emit("cond", inputs, {}, [skip, branch]));
  }
  // The cotangent of an unbatched operand is summed over the lanes inside the branch, before a select could mask out a
  // NaN from an idle lane. So in that case the idle lanes get the data of an active one.
  const sharesFloats = operands.some(({ type }, i) => !batched[i] && isInexact(type.dtype));
  const guarded = (sharesFloats ? fillIdleLanes(b, lanes, operands, batched) : operands).map((x, i) => {
    if (!isInexact(x.type.dtype) || (batched[i] && sharesFloats)) return x;
    const stopped = withoutDerivative(b, x);
    return batched[i] ? selectLanes(b, lanes, x, stopped) : b.select(isTaken, x, stopped);
  });
  return forLanes(b, lanes, () => inline(b, branch, guarded));
}

/** Batches a `cond` whose index is batched. Every branch runs, and each lane selects the results of its own branch. */
function selectOverBranches(b: Emitter, { inputs, batched, size, regions, transforms }: BatchInput<Cond>) {
  const [index, ...operands] = inputs;
  const flags = batched.slice(1);
  const bound = allBoundSizes(regions[0]);
  if (regions[0].results.some(({ type }) => type.shape.flatMap(dataSizesOf).some((name) => bound.includes(name)))) {
    fail("traced-value", "Under vmap, the examples may take different branches, whose results differ in shape.");
  }
  const clamped = b.op("max", [b.op("min", [index, regions.length - 1]), 0]);
  let outputs: Value[] = [];
  for (const [position, region] of regions.entries()) {
    const lanes = b.eq(clamped, position);
    let results: Value[];
    if (hasPrints(region)) {
      const branch = batchAllResults(transforms, withPrintGuard(region), [true, ...flags], size);
      // `lanes` is passed as if unbatched. Otherwise the idle lanes would get an active lane's flag, and print.
      results = runForLanes(b, branch, lanes, [lanes, ...operands], [false, ...flags]);
    } else {
      const branch = batchAllResults(transforms, region, flags, size);
      results = runForLanes(b, branch, lanes, operands, flags);
    }
    outputs = results.map((result, i) => (position === 0 ? result : selectLanes(b, lanes, result, outputs[i])));
  }
  return { outputs, batched: outputs.map(() => true) };
}

/** The one of `branches` that `index` picks. */
export const branchAt = (branches: readonly Graph[], index: number): Graph =>
  branches[Math.min(Math.max(index, 0), branches.length - 1)];

/** Runs the region that its first operand picks, on the other operands. The index is clamped. */
export const cond = multiPrimitive<Cond>({
  name: "cond",
  control: "branch",
  arity: { atLeast: 1 },
  regions: { atLeast: 1 },
  attributes: {},
  infer: (inputs, _, { regions, sizes }) => {
    const outputs = typesOf(regions[0].results);
    for (const { parameters, results } of regions) {
      checkTypes("The operands of cond", inputs, [{ dtype: "int32", shape: [] }, ...typesOf(parameters)], sizes);
      checkTypes("The results of each branch of cond", typesOf(results), outputs, sizes);
    }
    return outputs;
  },

  evaluate: ([index, ...operands], _, { regions, run }) =>
    run(branchAt(regions, index.data[0]), operands).map(({ data }) => data),

  jvp: (b, { inputs, tangents: [, ...tangents], regions, transforms }) => {
    const given = tangents.map(Boolean);
    const [duals, active] = transformBranches(
      regions,
      (branch, forced) => transforms.jvp(branch, given, forced),
      (transformed) => transformed.active,
    );
    const branches = duals.map(({ graph }) => graph);
    const results = b.emit("cond", [...inputs, ...(whereTrue(tangents, given) as Value[])], {}, branches);
    return { outputs: results.slice(0, active.length), tangents: mergeByMask(active, results.slice(active.length)) };
  },

  partialEval: partialEvalCond,

  transpose: (b, { inputs, cotangents, regions, transforms }) => {
    const linear = inputs.map((input) => !input);
    const branches = regions.map((branch) => transforms.transpose(branch, linear.slice(1), cotangents.map(Boolean)));
    const operands = definedOnly([...inputs, ...cotangents]);
    return mergeByMask(linear, b.emit("cond", operands, {}, branches));
  },

  batch: (b, op) => {
    const { inputs, batched, size, regions, transforms } = op;
    if (batched[0]) return selectOverBranches(b, op);
    const [transformed, flags] = transformBranches(
      regions,
      (branch, forced) => transforms.batch(branch, batched.slice(1), size, forced),
      (branch) => branch.batched,
    );
    const branches = transformed.map(({ graph }) => graph);
    return { outputs: b.emit("cond", inputs, {}, branches), batched: flags };
  },

  lower: null,
});
