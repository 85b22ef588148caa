import { allBoundSizes, dataSizesOf } from "../../../ir/data-sizes.ts";
import { isInexact } from "../../../ir/dtype.ts";
import { type Graph, typesOf, type Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import { sameType, type TensorType } from "../../../ir/types.ts";
import type { Emitter } from "../../emitter.ts";
import { countOf, dropped, either, kept, type Mask, merged, present, runs } from "../../masks.ts";
import { type BatchInput, multiPrimitive, type SplitInput } from "../../primitive.ts";
import { buildRegion, checkTypes, isHarmless } from "../../regions.ts";
import { inline } from "../../walk.ts";
import { anyLane, fillIdleLanes, forLanes, selectLanes, withoutDerivative } from "./lanes.ts";
import { hasPrints, narrowed } from "./prints.ts";
import { residualsOf } from "./residuals.ts";

type Cond = Record<string, never>;

/** Transforms each branch so that they all mark the same results: those that any of them marks. */
function agreeing<T>(
  branches: readonly Graph[],
  transform: (branch: Graph, forced?: Mask) => T,
  marks: (made: T) => Mask,
): [made: T[], marked: Mask] {
  const first = branches.map((branch) => transform(branch));
  const marked = first.map(marks).reduce(either);
  const agrees = (made: T): boolean => countOf(marks(made)) === countOf(marked);
  return [first.map((made, i) => (agrees(made) ? made : transform(branches[i], marked))), marked];
}

/** The branch that runs now fills the slots that its later half reads, and leaves zeros in the others. */
function split(now: Emitter, later: Emitter, { inputs, deferred, regions, transforms, carry }: SplitInput<Cond>) {
  if (deferred[0]) {
    const outputs = later.emit("cond", inputs.map(carry), {}, regions);
    return { outputs, deferred: outputs.map(() => true) };
  }
  const [index, ...operands] = inputs;
  const waiting = deferred.slice(1);
  const [halves, late] = agreeing(
    regions,
    (branch, forced) => transforms.split(branch, waiting, forced),
    (made) => made.deferred,
  );
  const ready = dropped(operands, waiting);
  const awaited = kept(operands, waiting);
  const earlyCount = late.length - countOf(late);

  // A residual that is an operand goes to the later op directly. Branches share the slots of the others, by type.
  const slots: TensorType[] = [];
  const forwarded = ready.map(() => false);
  const plans = halves.map((half) => {
    const { residuals, needed, unknown } = residualsOf(half);
    const taken = new Set<number>();
    const sources = residuals.map((residual): { operand?: number; slot?: number } => {
      const operand = half.known.parameters.indexOf(residual);
      if (operand >= 0) {
        forwarded[operand] = true;
        return { operand };
      }
      const free = slots.findIndex((type, i) => !taken.has(i) && sameType(type, residual.type));
      const slot = free >= 0 ? free : slots.push(residual.type) - 1;
      taken.add(slot);
      return { slot };
    });
    return { known: half.known, unknown, needed, sources };
  });

  const first = plans.map(({ known, needed, sources }) =>
    buildRegion(known, [typesOf(ready)], (r, parameters) => {
      const [results, all] = runs(inline(r, known, parameters), earlyCount);
      const filled = new Map(kept(all, needed).map((residual, i) => [sources[i].slot, residual]));
      return [...results, ...slots.map((type, slot) => filled.get(slot) ?? r.zeros(type))];
    }),
  );
  const [early, saved] = runs(now.emit("cond", [index, ...ready], {}, first), earlyCount);
  const groups = [awaited, kept(ready, forwarded), saved];
  const second = plans.map(({ unknown, sources }) =>
    buildRegion(unknown, groups.map(typesOf), (r, own, passed, stored) => {
      const byOperand = merged(forwarded, passed);
      const residuals = sources.map(({ operand, slot }) =>
        slot === undefined ? byOperand[operand ?? 0] : stored[slot],
      );
      return inline(r, unknown, [...own, ...(residuals as Value[])]);
    }),
  );
  const rest = later.emit("cond", [index, ...groups.flat()].map(carry), {}, second);
  return { outputs: merged(late, rest, early), deferred: late };
}

/** Runs a batched `branch` for the sake of some `lanes`. The others reach no check and add nothing to a derivative. */
function runForLanes(b: Emitter, branch: Graph, lanes: Value, operands: readonly Value[], batched: Mask): Value[] {
  const isTaken = anyLane(b, lanes);
  if (!branch.operations.every(isHarmless)) {
    const skip = buildRegion(branch, [typesOf(operands)], (r) => branch.results.map(({ type }) => r.zeros(type)));
    const inputs = [b.convert(isTaken, "int32"), ...fillIdleLanes(b, lanes, operands, batched)];
    return forLanes(b, lanes, () => b.emit("cond", inputs, {}, [skip, branch]));
  }
  // The cotangent of a shared operand is summed over the lanes inside the branch, too soon for a select to clean it.
  const sharesFloats = operands.some(({ type }, i) => !batched[i] && isInexact(type.dtype));
  const guarded = (sharesFloats ? fillIdleLanes(b, lanes, operands, batched) : operands).map((x, i) => {
    if (!isInexact(x.type.dtype) || (batched[i] && sharesFloats)) return x;
    const stopped = withoutDerivative(b, x);
    return batched[i] ? selectLanes(b, lanes, x, stopped) : b.select(isTaken, x, stopped);
  });
  return forLanes(b, lanes, () => inline(b, branch, guarded));
}

/** With an index for each lane, every branch runs, and each lane keeps the results of its own. */
function selectOverBranches(b: Emitter, { inputs, batched, size, regions, transforms }: BatchInput<Cond>) {
  const [index, ...operands] = inputs;
  const flags = batched.slice(1);
  const bound = allBoundSizes(regions[0]);
  if (regions[0].results.some(({ type }) => type.shape.flatMap(dataSizesOf).some((name) => bound.includes(name)))) {
    fail("traced-value", "Under vmap, the examples may take different branches, whose results differ in shape.");
  }
  const all = regions[0].results.map(() => true);
  const clamped = b.op("max", [b.op("min", [index, regions.length - 1]), 0]);
  let outputs: Value[] = [];
  for (const [position, region] of regions.entries()) {
    const lanes = b.eq(clamped, position);
    // The idle lanes are filled with the data of others, so what tells them apart must not count as batched there.
    const results = hasPrints(region)
      ? runForLanes(
          b,
          transforms.batch(narrowed(region), [true, ...flags], size, all).graph,
          lanes,
          [lanes, ...operands],
          [false, ...flags],
        )
      : runForLanes(b, transforms.batch(region, flags, size, all).graph, lanes, operands, flags);
    outputs = results.map((result, i) => (position === 0 ? result : selectLanes(b, lanes, result, outputs[i])));
  }
  return { outputs, batched: all };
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
    const [duals, active] = agreeing(
      regions,
      (branch, forced) => transforms.jvp(branch, given, forced),
      (made) => made.active,
    );
    const branches = duals.map(({ graph }) => graph);
    const results = b.emit("cond", [...inputs, ...(kept(tangents, given) as Value[])], {}, branches);
    return { outputs: results.slice(0, active.length), tangents: merged(active, results.slice(active.length)) };
  },

  split,

  transpose: (b, { inputs, cotangents, regions, transforms }) => {
    const linear = inputs.map((input) => !input);
    const branches = regions.map((branch) => transforms.transpose(branch, linear.slice(1), cotangents.map(Boolean)));
    const operands = present([...inputs, ...cotangents]);
    return merged(linear, b.emit("cond", operands, {}, branches));
  },

  batch: (b, op) => {
    const { inputs, batched, size, regions, transforms } = op;
    if (batched[0]) return selectOverBranches(b, op);
    const [made, flags] = agreeing(
      regions,
      (branch, forced) => transforms.batch(branch, batched.slice(1), size, forced),
      (branch) => branch.batched,
    );
    const branches = made.map(({ graph }) => graph);
    return { outputs: b.emit("cond", inputs, {}, branches), batched: flags };
  },

  lower: null,
});
