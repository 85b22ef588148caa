import { dependsOnData } from "../../../compiler/ir/data-sizes.ts";
import { type Dim, maxDim, mulDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatType, interleave, omit, pick, range } from "../../../compiler/ir/types.ts";
import { currentTrace } from "../../../library/core/dispatch.ts";
import { Tensor } from "../../../library/core/tensor.ts";
import { lax, np } from "../../../library/namespaces.ts";
import { TracefuseError } from "../../../runtime/errors.ts";
import { assertSkipped, isMisfit, unmetConditions } from "../../imported/branches.ts";
import { loneNumber, loneSize, numbersOf, sizeTensor, valueNow, valuesAreVisible } from "../../imported/known.ts";
import { withOwnSizes } from "../../imported/size-algebra.ts";
import type { OnnxNode } from "../ops/node.ts";
import { asTensors, itemsOf, type OnnxValue, Sequence, type ValueOp, type ValueOps } from "../values.ts";
import { scalarOf } from "./conditions.ts";
import { fewer, type Survey, survey, type Trip } from "./trips.ts";

// Exporters write the greatest integer for a loop that only its condition ends.
const ENDLESS = 2 ** 31 - 1;
// A loop that may stop early idles through its remaining trips, if they are this few, so that it has a gradient.
const MOST_IDLE_TRIPS = 2 ** 12;
const MOST_UNROLLED = 2 ** 12;

interface Loop<State> {
  readonly limit: Tensor | undefined;
  readonly starts: Tensor;
  readonly first: readonly State[];
  readonly scanOutputs: number;
  trip(index: Tensor, state: readonly State[]): Trip<State>;
}

function onTensors({ first, trip, ...rest }: Loop<OnnxValue>): Loop<Tensor> {
  const what = "The state of a loop whose trips are not known";
  const tensorTrip: Loop<Tensor>["trip"] = (index, state) => {
    const next = trip(index, state);
    return { ...next, state: asTensors(next.state, what) };
  };
  return { ...rest, first: asTensors(first, what), trip: tensorTrip };
}

/** The scan outputs of a loop that makes no trip. */
const noEntries = (types: Survey["entries"]): Tensor[] =>
  types.map(({ dtype, shape }) => np.zeros([0, ...shape], { dtype }));

/** Trip by trip, the state may be a sequence or change its shape, and the body knows its index. */
function unrolled(loop: Loop<OnnxValue>): OnnxValue[] {
  // A symbolic count that is never positive is known to be 0.
  const known = knownLimit(loop.limit);
  const [limit] = typeof known === "number" ? [known] : numbersOf(loop.limit as Tensor, "its trip count");
  const entries: (readonly Tensor[])[] = [];
  let goesOn = loop.starts;
  let state = loop.first;
  while (entries.length < limit && loneNumber(goesOn, "its condition")) {
    if (entries.length === MOST_UNROLLED && !valuesAreVisible()) {
      fail(
        "unsupported",
        `Its shapes change from trip to trip, so it is unrolled, but it has over ${MOST_UNROLLED} trips.`,
      );
    }
    const next = loop.trip(sizeTensor(entries.length, "int64"), state);
    [goesOn, state] = [next.goesOn, next.state];
    entries.push(next.entries);
  }
  if (entries.length > 0 || loop.scanOutputs === 0) {
    return [...state, ...range(0, loop.scanOutputs).map((k) => np.stack(entries.map((entry) => entry[k])))];
  }
  // No trip has shown what shape an entry has, so one is traced.
  let types: Survey["entries"] = [];
  survey([], (_, none) => {
    const next = loop.trip(sizeTensor(0, "int64"), state);
    types = next.entries.map(({ type }) => type);
    return { ...next, state: none };
  });
  return [...state, ...noEntries(types)];
}

function counted({ first, trip }: Loop<Tensor>, length: Dim): Tensor[] {
  const step = ([index, ...state]: Tensor[]): [Tensor[], Tensor[]] => {
    const next = trip(index, state);
    return [[index.add(1), ...next.state], [...next.entries]];
  };
  const [[, ...state], stacks] = lax.scan(step, [sizeTensor(0, "int64"), ...first], { length });
  return [...state, ...stacks];
}

/** Gives the number of trips and the last condition, and then the state. */
function conditional({ limit, starts, first, trip }: Loop<Tensor>, most: Dim | undefined): Tensor[] {
  const step = ([index, , ...state]: Tensor[]): Tensor[] => {
    const next = trip(index, state);
    return [index.add(1), next.goesOn, ...next.state];
  };
  const initial = [sizeTensor(0, "int64"), starts, ...first];
  if (most !== undefined && (typeof most !== "number" || most <= MOST_IDLE_TRIPS)) {
    const stepOrIdle = (_: Tensor, all: Tensor[]) =>
      lax.cond(
        all[1],
        () => step(all),
        () => all,
      );
    return lax.foriLoop(0, most, stepOrIdle, initial);
  }
  const goesOn = ([index, truth]: Tensor[]): Tensor => (limit ? np.logicalAnd(truth, index.less(limit)) : truth);
  return lax.whileLoop(goesOn, step, initial);
}

function knownLimit(limit: Tensor | undefined): Dim | undefined {
  const count = limit ? valueNow(limit) : Infinity;
  if (count === undefined) return undefined;
  return typeof count === "number" && count >= ENDLESS ? Infinity : maxDim(count, 0);
}

/** The state of a loop whose body does not fit the sizes, for `reason`. The call fails if the loop would make a trip. */
function skipped(node: OnnxNode, { limit, starts, first }: Loop<Tensor>, reason: string): readonly Tensor[] {
  const runs = limit ? np.logicalAnd(starts, limit.greater(0)) : starts;
  assertSkipped(node, "body", np.logicalNot(runs), reason);
  return first;
}

function traced(node: OnnxNode, general: Loop<OnnxValue>): OnnxValue[] {
  const loop = onTensors(general);
  const most = knownLimit(loop.limit);
  const starts = valueNow(loop.starts);
  const mayUnroll = typeof most === "number" && typeof starts === "number";
  let found: Survey;
  try {
    found = withOwnSizes(() => survey(loop.first, loop.trip));
  } catch (error) {
    if (mayUnroll && error instanceof TracefuseError) return unrolled(general);
    if (isMisfit(error) && loop.scanOutputs === 0) return [...skipped(node, loop, error.reason)];
    throw error;
  }
  const misfit = unmetConditions(found.conditions);
  if (misfit) return [...skipped(node, loop, misfit), ...noEntries(found.entries)];
  const changes = found.state.some((type, i) => formatType(type) !== formatType(loop.first[i].type));
  const resized = found.state.findIndex(({ shape }, i) =>
    shape.some((size, axis) => dependsOnData(size) && size !== loop.first[i].shape[axis]),
  );
  const trips = most === undefined || found.trips === undefined ? Infinity : fewer(most, found.trips);
  if (trips !== Infinity && starts !== undefined) {
    const length = mulDims(trips, starts);
    // Unrolled, sizes that follow the number of the trip are constants, and the state may change its shape.
    if ((changes || found.bindsSizes) && typeof length === "number") return unrolled(general);
    if (resized < 0) return counted(loop, length);
  }
  if (resized >= 0 && !valuesAreVisible()) {
    const types = [loop.first[resized].type, found.state[resized]].map(formatType);
    fail(
      "traced-value",
      `Its state goes from ${types.join(" to ")}, which depends on data, but a compiled loop keeps the shape of its state. Call the model outside jit.`,
    );
  }
  if (valuesAreVisible()) return unrolled(general);
  if (loop.scanOutputs === 0) return conditional(loop, most).slice(2);
  // The scan outputs are allocated before the first trip. If the condition ends the loop, a first run of it counts the trips.
  const count =
    loop.limit && found.trips === Infinity
      ? np.where(loop.starts, np.maximum(loop.limit, 0), 0)
      : conditional(loop, undefined)[0];
  return counted(loop, loneSize(count, "its trip count"));
}

/** Traces a loop that only appends to the sequences at `lists` of its state. Each is collected as a scan output is. */
function tracedWithLists(node: OnnxNode, loop: Loop<OnnxValue>, lists: readonly number[]): OnnxValue[] {
  const first = omit(loop.first, lists);
  const empty: OnnxValue[] = lists.map(() => new Sequence([]));
  const results = traced(node, {
    ...loop,
    first,
    scanOutputs: lists.length + loop.scanOutputs,
    trip(index, state) {
      const next = loop.trip(index, interleave(lists, empty, state));
      const appended = pick(next.state, lists).map((list) => itemsOf(list)[0]);
      return { goesOn: next.goesOn, state: omit(next.state, lists), entries: [...appended, ...next.entries] };
    },
  });
  const stacks = asTensors(results.slice(first.length), "A scan output");
  const sequences: OnnxValue[] = lists.map((position, i) => new Sequence(itemsOf(loop.first[position]), stacks[i]));
  return [...interleave(lists, sequences, results.slice(0, first.length)), ...stacks.slice(lists.length)];
}

/** `isList` says of each part of the state whether the body only appends to it. */
function runLoop(node: OnnxNode, loop: Loop<OnnxValue>, isList: readonly boolean[]): OnnxValue[] {
  if (!currentTrace()) return unrolled(loop);
  if (loop.first.every((value) => value instanceof Tensor)) return traced(node, loop);
  const lists = range(0, isList.length).filter((i) => isList[i]);
  // A known count is unrolled, so that the items may differ in shape.
  const isSymbolic = typeof knownLimit(loop.limit) === "object";
  const restIsPlain = omit(loop.first, lists).every((value) => value instanceof Tensor);
  return isSymbolic && restIsPlain ? tracedWithLists(node, loop, lists) : unrolled(loop);
}

const loop: ValueOp = ([count, condition, ...initial], node, graph) => {
  const body = graph("body");
  const yes = np.array(true);
  // Weights and sizes may pass through a loop as state. Kept out of it, they stay constants.
  const fixed = range(0, initial.length).filter((i) => body.passesOn(i + 2, i + 1));
  const whole = (state: readonly OnnxValue[]): OnnxValue[] => interleave(fixed, pick(initial, fixed), state);
  const parts: Loop<OnnxValue> = {
    limit: count ? scalarOf(count, "Its trip count") : undefined,
    starts: condition ? scalarOf(condition, "Its condition") : yes,
    first: omit(initial, fixed),
    scanOutputs: Math.max(node.outputCount - initial.length, 0),
    trip(index, state) {
      const [goesOn, ...results] = body([
        index,
        condition instanceof Tensor ? yes.reshape(condition.type.shape) : yes,
        ...whole(state),
      ]);
      if (results.length < Math.max(initial.length, node.outputCount))
        fail("invalid-model", "Its body has too few outputs.");
      return {
        // A loop with a count and no condition ignores the one that its body gives.
        goesOn: count && !condition ? yes : scalarOf(goesOn, "The condition of its body"),
        state: omit(results.slice(0, initial.length), fixed),
        entries: asTensors(results.slice(initial.length, node.outputCount), "A scan output"),
      };
    },
  };
  const isList = initial.map((_, i) => body.appendsTo(i + 2, i + 1));
  const results = runLoop(node, parts, omit(isList, fixed));
  return [...whole(results.slice(0, parts.first.length)), ...results.slice(parts.first.length)];
};

export const LOOPS: ValueOps = {
  Loop: {
    opsets: [1, 29],
    attributes: ["body"],
    requiredInputs: [],
    // A loop that makes no trip gives back its first state.
    dtypesFrom: ({ inputs, graphs }, output) => [graphs.get("body")?.outputs[output + 1], inputs[output + 2]],
    // State that starts as an empty sequence has no dtype until a trip has added to it.
    bodyDTypesFrom: ({ inputs, graphs }, input) => [inputs[input], graphs.get("body")?.outputs[input - 1]],
    runOnValues: loop,
  },
};
