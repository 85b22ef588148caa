import { dependsOnData } from "../../../compiler/ir/data-sizes.ts";
import { type Dim, maxDim, mulDims } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { formatType, interleave, omit, pick, range } from "../../../compiler/ir/types.ts";
import { currentTrace } from "../../../library/core/dispatch.ts";
import { Tensor } from "../../../library/core/tensor.ts";
import { lax, np } from "../../../library/namespaces.ts";
import { TracefuseError } from "../../../runtime/errors.ts";
import { assertSkipped, isShapeError, unmetConditions } from "../../imported/branches.ts";
import {
  numbersOf,
  scalarNumberOf,
  scalarSizeOf,
  sizeTensor,
  valueNow,
  valuesAreVisible,
} from "../../imported/known.ts";
import { withSizeScope } from "../../imported/size-algebra.ts";
import type { OnnxNode } from "../ops/node.ts";
import { asTensors, itemsOf, type OnnxValue, Sequence, type ValueOp, type ValueOps } from "../values.ts";
import { scalarOf } from "./conditions.ts";
import { analyzeLoop, type LoopAnalysis, minTripCount, type Trip } from "./loop-analysis.ts";

// Imports ONNX's Loop as the first of these that fits. A trip is one iteration.
//
//   unrolled   in an eager run, or if the state changes shape or is a sequence
//   asScan     if the trip count follows from constants and sizes
//   asWhile    if data decides when the loop ends

// Exporters write the greatest integer for a loop that only its condition ends.
const ENDLESS = 2 ** 31 - 1;
// A loop that may stop early runs its remaining trips as no-ops if it has at most this many, so that it has a gradient.
const MAX_IDLE_TRIPS = 2 ** 12;
const MAX_UNROLLED_TRIPS = 2 ** 12;

interface OnnxLoop<State> {
  /** The maximum trip count. */
  readonly limit: Tensor | undefined;
  readonly initialCondition: Tensor;
  readonly initialState: readonly State[];
  /** The number of outputs that stack one entry from each trip. */
  readonly scanOutputs: number;
  trip(index: Tensor, state: readonly State[]): Trip<State>;
}

function onTensors({ initialState, trip, ...rest }: OnnxLoop<OnnxValue>): OnnxLoop<Tensor> {
  const what = "The state of a loop whose trips are not known";
  const tensorTrip: OnnxLoop<Tensor>["trip"] = (index, state) => {
    const next = trip(index, state);
    return { ...next, state: asTensors(next.state, what) };
  };
  return { ...rest, initialState: asTensors(initialState, what), trip: tensorTrip };
}

/** The scan outputs of a loop that makes no trip. */
const noEntries = (types: LoopAnalysis["entries"]): Tensor[] =>
  types.map(({ dtype, shape }) => np.zeros([0, ...shape], { dtype }));

/** Runs or traces each trip in turn. The state may be a sequence or change its shape, and the index is a constant. */
function unrolled(loop: OnnxLoop<OnnxValue>): OnnxValue[] {
  // A symbolic count that is never positive is known to be 0.
  const known = knownLimit(loop.limit);
  const [limit] = typeof known === "number" ? [known] : numbersOf(loop.limit as Tensor, "its trip count");
  const entries: (readonly Tensor[])[] = [];
  let continues = loop.initialCondition;
  let state = loop.initialState;
  while (entries.length < limit && scalarNumberOf(continues, "its condition")) {
    if (entries.length === MAX_UNROLLED_TRIPS && !valuesAreVisible()) {
      fail(
        "unsupported",
        `Its shapes change from trip to trip, so it is unrolled, but it has over ${MAX_UNROLLED_TRIPS} trips.`,
      );
    }
    const next = loop.trip(sizeTensor(entries.length, "int64"), state);
    continues = next.continues;
    state = next.state;
    entries.push(next.entries);
  }
  if (entries.length > 0 || loop.scanOutputs === 0) {
    return [...state, ...range(0, loop.scanOutputs).map((k) => np.stack(entries.map((entry) => entry[k])))];
  }
  // The loop made no trip, so trace one to learn the shapes of its empty scan outputs.
  let types: LoopAnalysis["entries"] = [];
  analyzeLoop([], (_, none) => {
    const next = loop.trip(sizeTensor(0, "int64"), state);
    types = next.entries.map(({ type }) => type);
    return { ...next, state: none };
  });
  return [...state, ...noEntries(types)];
}

function asScan({ initialState, trip }: OnnxLoop<Tensor>, length: Dim): Tensor[] {
  const step = ([index, ...state]: Tensor[]): [Tensor[], Tensor[]] => {
    const next = trip(index, state);
    return [[index.add(1), ...next.state], [...next.entries]];
  };
  const [[, ...state], stacks] = lax.scan(step, [sizeTensor(0, "int64"), ...initialState], { length });
  return [...state, ...stacks];
}

/** Returns the number of trips, the last condition, and then the final state. */
function asWhile(
  { limit, initialCondition, initialState, trip }: OnnxLoop<Tensor>,
  maxTrips: Dim | undefined,
): Tensor[] {
  const step = ([index, , ...state]: Tensor[]): Tensor[] => {
    const next = trip(index, state);
    return [index.add(1), next.continues, ...next.state];
  };
  const initial = [sizeTensor(0, "int64"), initialCondition, ...initialState];
  if (maxTrips !== undefined && (typeof maxTrips !== "number" || maxTrips <= MAX_IDLE_TRIPS)) {
    const stepOrIdle = (_: Tensor, carry: Tensor[]) => {
      const idle = () => carry;
      return lax.cond(carry[1], () => step(carry), idle);
    };
    return lax.foriLoop(0, maxTrips, stepOrIdle, initial);
  }
  const continues = ([index, truth]: Tensor[]): Tensor => (limit ? np.logicalAnd(truth, index.less(limit)) : truth);
  return lax.whileLoop(continues, step, initial);
}

function knownLimit(limit: Tensor | undefined): Dim | undefined {
  const count = limit ? valueNow(limit) : Infinity;
  if (count === undefined) return undefined;
  return typeof count === "number" && count >= ENDLESS ? Infinity : maxDim(count, 0);
}

/** For a body that cannot run on these sizes: emits a check that the loop makes no trip, and returns the initial state. */
function skipLoop(
  node: OnnxNode,
  { limit, initialCondition, initialState }: OnnxLoop<Tensor>,
  reason: string,
): readonly Tensor[] {
  const runs = limit ? np.logicalAnd(initialCondition, limit.greater(0)) : initialCondition;
  assertSkipped(node, "body", np.logicalNot(runs), reason);
  return initialState;
}

function traceLoop(node: OnnxNode, general: OnnxLoop<OnnxValue>): OnnxValue[] {
  const loop = onTensors(general);
  const maxTrips = knownLimit(loop.limit);
  const startsNow = valueNow(loop.initialCondition);
  const mayUnroll = typeof maxTrips === "number" && typeof startsNow === "number";
  let analysis: LoopAnalysis;
  try {
    analysis = withSizeScope(() => analyzeLoop(loop.initialState, loop.trip));
  } catch (error) {
    if (mayUnroll && error instanceof TracefuseError) return unrolled(general);
    if (isShapeError(error) && loop.scanOutputs === 0) return [...skipLoop(node, loop, error.reason)];
    throw error;
  }
  const mismatch = unmetConditions(analysis.conditions);
  if (mismatch) return [...skipLoop(node, loop, mismatch), ...noEntries(analysis.entries)];
  const changesType = analysis.state.some((type, i) => formatType(type) !== formatType(loop.initialState[i].type));
  const resized = analysis.state.findIndex(({ shape }, i) =>
    shape.some((size, axis) => dependsOnData(size) && size !== loop.initialState[i].shape[axis]),
  );
  const trips =
    maxTrips === undefined || analysis.trips === undefined ? Infinity : minTripCount(maxTrips, analysis.trips);
  if (trips !== Infinity && startsNow !== undefined) {
    const length = mulDims(trips, startsNow);
    // Unrolling lets the state change shape, and turns sizes that depend on the trip's index into constants.
    if ((changesType || analysis.bindsSizes) && typeof length === "number") return unrolled(general);
    if (resized < 0) return asScan(loop, length);
  }
  if (resized >= 0 && !valuesAreVisible()) {
    const types = [loop.initialState[resized].type, analysis.state[resized]].map(formatType);
    fail(
      "traced-value",
      `Its state goes from ${types.join(" to ")}, which depends on data, but a compiled loop keeps the shape of its state. Call the model outside jit.`,
    );
  }
  if (valuesAreVisible()) return unrolled(general);
  if (loop.scanOutputs === 0) return asWhile(loop, maxTrips).slice(2);
  // Scan outputs are allocated before the first trip. So if the condition can end the loop, run it once to count the trips.
  const count =
    loop.limit && analysis.trips === Infinity
      ? np.where(loop.initialCondition, np.maximum(loop.limit, 0), 0)
      : asWhile(loop, undefined)[0];
  return asScan(loop, scalarSizeOf(count, "its trip count"));
}

/** Traces a loop whose state has append-only sequences at the positions `lists`. Each becomes a scan output. */
function traceLoopWithLists(node: OnnxNode, loop: OnnxLoop<OnnxValue>, lists: readonly number[]): OnnxValue[] {
  const initialState = omit(loop.initialState, lists);
  const empty: OnnxValue[] = lists.map(() => new Sequence([]));
  const results = traceLoop(node, {
    ...loop,
    initialState,
    scanOutputs: lists.length + loop.scanOutputs,
    trip(index, state) {
      const next = loop.trip(index, interleave(lists, empty, state));
      const appended = pick(next.state, lists).map((list) => itemsOf(list)[0]);
      return { continues: next.continues, state: omit(next.state, lists), entries: [...appended, ...next.entries] };
    },
  });
  const stacks = asTensors(results.slice(initialState.length), "A scan output");
  const sequences: OnnxValue[] = lists.map(
    (position, i) => new Sequence(itemsOf(loop.initialState[position]), stacks[i]),
  );
  return [...interleave(lists, sequences, results.slice(0, initialState.length)), ...stacks.slice(lists.length)];
}

/** `isList[i]` is true if element `i` of the state is a sequence that the body only appends to. */
function runLoop(node: OnnxNode, loop: OnnxLoop<OnnxValue>, isList: readonly boolean[]): OnnxValue[] {
  if (!currentTrace()) return unrolled(loop);
  if (loop.initialState.every((value) => value instanceof Tensor)) return traceLoop(node, loop);
  const lists = range(0, isList.length).filter((i) => isList[i]);
  // A known count is unrolled, so that the items may differ in shape.
  const isSymbolic = typeof knownLimit(loop.limit) === "object";
  const restIsPlain = omit(loop.initialState, lists).every((value) => value instanceof Tensor);
  return isSymbolic && restIsPlain ? traceLoopWithLists(node, loop, lists) : unrolled(loop);
}

const loop: ValueOp = ([count, condition, ...initial], node, graph) => {
  const body = graph("body");
  const yes = np.array(true);
  // Exporters pass weights and sizes through a loop as state. Taking them out of the state keeps them constants.
  const invariants = range(0, initial.length).filter((i) => body.passesThrough(i + 2, i + 1));
  const withInvariants = (state: readonly OnnxValue[]): OnnxValue[] =>
    interleave(invariants, pick(initial, invariants), state);
  const parts: OnnxLoop<OnnxValue> = {
    limit: count ? scalarOf(count, "Its trip count") : undefined,
    initialCondition: condition ? scalarOf(condition, "Its condition") : yes,
    initialState: omit(initial, invariants),
    scanOutputs: Math.max(node.outputCount - initial.length, 0),
    trip(index, state) {
      const [continues, ...results] = body([
        index,
        condition instanceof Tensor ? yes.reshape(condition.type.shape) : yes,
        ...withInvariants(state),
      ]);
      if (results.length < Math.max(initial.length, node.outputCount)) {
        fail("invalid-model", "Its body has too few outputs.");
      }
      return {
        // A loop that has a count and no initial condition ignores the condition that its body returns.
        continues: count && !condition ? yes : scalarOf(continues, "The condition of its body"),
        state: omit(results.slice(0, initial.length), invariants),
        entries: asTensors(results.slice(initial.length, node.outputCount), "A scan output"),
      };
    },
  };
  const isList = initial.map((_, i) => body.appendsTo(i + 2, i + 1));
  const results = runLoop(node, parts, omit(isList, invariants));
  return [...withInvariants(results.slice(0, parts.initialState.length)), ...results.slice(parts.initialState.length)];
};

export const LOOPS: ValueOps = {
  Loop: {
    opsets: [1, 29],
    attributes: ["body"],
    requiredInputs: [],
    // A loop that makes no trip returns its initial state.
    dtypesFrom: ({ inputs, graphs }, output) => [graphs.get("body")?.outputs[output + 1], inputs[output + 2]],
    // State that starts as an empty sequence has no dtype until a trip has added to it.
    bodyDTypesFrom: ({ inputs, graphs }, input) => [inputs[input], graphs.get("body")?.outputs[input - 1]],
    runOnValues: loop,
  },
};
