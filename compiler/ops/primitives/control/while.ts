import { attribute } from "../../../ir/attributes.ts";
import { type Graph, typesOf, type Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import type { Emitter } from "../../emitter.ts";
import { countTrue, mergeByMask, splitList, whereFalse, whereTrue } from "../../masks.ts";
import { type BatchInput, multiPrimitive } from "../../primitive.ts";
import { buildRegion, checkTypes, fixedPoint, isSpeculatable } from "../../regions.ts";
import { batchAllResults, ensureBatched } from "../../rules/batching.ts";
import { inline } from "../../walk.ts";
import { anyLane, fillIdleLanes, forLanes, runningLanesOf, selectLanes } from "./lanes.ts";
import { withPrintGuard } from "./prints.ts";

type While = { constants: number };

const emitWhile = (b: Emitter, constants: readonly Value[], state: readonly Value[], regions: Graph[]): Value[] =>
  b.emit("while", [...constants, ...state], { constants: constants.length }, regions);

/**
 * Batches a loop whose lanes stop at different times. It runs until the last one stops, and a finished lane keeps its
 * state.
 */
function batchWithMask(b: Emitter, { inputs, batched, size, attributes, regions, transforms }: BatchInput<While>) {
  const flags = batched.map((flag, i) => flag || i >= attributes.constants);
  // Both regions take the mask of running lanes as their first parameter, so that only those lanes print.
  const [condition, body] = regions.map((region) =>
    batchAllResults(transforms, withPrintGuard(region), [true, ...flags], size),
  );
  const everyLane = b.full({ dtype: "bool", shape: [size] }, 1);
  const [constants, state] = splitList(ensureBatched(b, inputs, batched, flags, size), attributes.constants);
  const running = inline(b, condition, [everyLane, ...constants, ...state]);
  const groups = [constants, state, running].map(typesOf);
  const test = buildRegion(condition, groups, (r, _constants, _state, [lanes]) => [anyLane(r, lanes)]);
  const step = buildRegion(body, groups, (r, invariants, before, [lanes]) => {
    r.origin = b.origin;
    const operands = [...invariants, ...before];
    const safe = body.operations.every(isSpeculatable) ? operands : fillIdleLanes(r, lanes, operands, flags);
    const after = forLanes(r, lanes, () => inline(r, body, [lanes, ...safe])).map((next, i) =>
      selectLanes(r, lanes, next, before[i]),
    );
    const [continues] = inline(r, condition, [lanes, ...invariants, ...after]);
    return [...after, r.op("and", [lanes, continues])];
  });
  const outputs = emitWhile(b, constants, [...state, ...running], [test, step]).slice(0, -1);
  return { outputs, batched: outputs.map(() => true) };
}

/**
 * Batches a loop that `batchWithMask` produced, as under a nested `vmap`. Its own mask already preserves the finished
 * lanes.
 */
function batchMaskedLoop(b: Emitter, { inputs, batched, size, attributes, regions, transforms }: BatchInput<While>) {
  const flags = batched.map((flag, i) => flag || i >= attributes.constants);
  const [condition, body] = regions.map((region) => batchAllResults(transforms, region, flags, size));
  const test = buildRegion(condition, [typesOf(condition.parameters)], (r, all) => [
    anyLane(r, inline(r, condition, all)[0]),
  ]);
  const outputs = b.emit("while", ensureBatched(b, inputs, batched, flags, size), attributes, [test, body]);
  return { outputs, batched: outputs.map(() => true) };
}

/**
 * A loop with two regions, the condition and the body. The op and both regions take `(constants, state)`, and the body
 * returns the next state.
 */
export const whileLoop = multiPrimitive<While>({
  name: "while",
  control: "loop",
  arity: { atLeast: 0 },
  regions: 2,
  attributes: { constants: attribute.natural },
  infer: (inputs, { constants }, { regions: [condition, body], sizes }) => {
    if (constants > inputs.length)
      fail("invalid-argument", `while has fewer operands than its ${constants} constants.`);
    const state = inputs.slice(constants);
    for (const { parameters } of [condition, body]) {
      checkTypes("The operands of while", inputs, typesOf(parameters), sizes);
    }
    checkTypes("The results of while's condition", typesOf(condition.results), [{ dtype: "bool", shape: [] }], sizes);
    checkTypes("The results of while's body", typesOf(body.results), state, sizes);
    return state;
  },

  evaluate: (inputs, attributes, { regions: [condition, body], run }) => {
    let [constants, state] = splitList(inputs, attributes.constants);
    while (run(condition, [...constants, ...state])[0].data[0]) state = run(body, [...constants, ...state]);
    return state.map(({ data }) => data);
  },

  jvp: (b, { inputs, tangents, attributes, regions: [condition, body], transforms }) => {
    const [constants, state] = splitList(inputs, attributes.constants);
    const [activeConstants, activeInitially] = splitList(tangents.map(Boolean), constants.length);
    const [dual, active] = fixedPoint(activeInitially, (mask) => {
      const result = transforms.jvp(body, [...activeConstants, ...mask], mask);
      return [result.graph, result.active];
    });
    const dConstants = whereTrue(tangents, activeConstants) as Value[];
    const dState = state.flatMap(({ type }, i) => (active[i] ? (tangents[constants.length + i] ?? b.zeros(type)) : []));
    const groups = [constants, dConstants, state, dState].map(typesOf);
    const regions = [
      buildRegion(condition, groups, (r, c, _dc, s) => inline(r, condition, [...c, ...s])),
      buildRegion(body, groups, (r, c, dc, s, ds) => inline(r, dual, [...c, ...s, ...dc, ...ds])),
    ];
    const results = emitWhile(b, [...constants, ...dConstants], [...state, ...dState], regions);
    return { outputs: results.slice(0, state.length), tangents: mergeByMask(active, results.slice(state.length)) };
  },

  // The trip count is unknown, so residuals cannot be stacked. Instead, the later graph runs the whole loop again.
  partialEval: (now, later, { inputs, deferred, attributes, regions, transforms, toLater }) => {
    const [condition, body] = regions;
    const [isDeferredConstant, isDeferredInitially] = splitList(deferred, attributes.constants);
    const [step, isDeferredState] = fixedPoint(isDeferredInitially, (mask) => {
      const result = transforms.partialEval(body, [...isDeferredConstant, ...mask], mask);
      return [result.known, result.deferred];
    });
    const test = transforms.partialEval(condition, [...isDeferredConstant, ...isDeferredState]);
    const whole = later.emit("while", inputs.map(toLater), attributes, regions);
    if (test.deferred[0]) return { outputs: whole, deferred: whole.map(() => true) };
    const [constants, state] = splitList(
      whereFalse(inputs, [...isDeferredConstant, ...isDeferredState]),
      isDeferredConstant.length - countTrue(isDeferredConstant),
    );
    const withoutResiduals = (known: Graph, count: number): Graph =>
      buildRegion(known, [typesOf(known.parameters)], (r, all) => inline(r, known, all).slice(0, count));
    const knownResults = emitWhile(now, constants, state, [
      withoutResiduals(test.known, 1),
      withoutResiduals(step, state.length),
    ]);
    return {
      outputs: mergeByMask(isDeferredState, whereTrue(whole, isDeferredState), knownResults),
      deferred: isDeferredState,
    };
  },

  transpose: (b) =>
    fail(
      "not-differentiable",
      "A reverse gradient cannot pass through lax.whileLoop, or lax.foriLoop with a traced bound, because the number " +
        "of steps is not known. Use lax.scan, or lax.foriLoop with constant bounds (under jit, list a bound in " +
        "staticArgnums); or use forward mode (jvp, jacfwd), or customVjp.",
      b.origin.location,
    ),

  batch: (b, op) => {
    const { inputs, batched, size, attributes, regions, transforms } = op;
    const [batchedConstants, batchedInitially] = splitList(batched, attributes.constants);
    const [body, state] = fixedPoint(batchedInitially, (mask) => {
      const result = transforms.batch(regions[1], [...batchedConstants, ...mask], size, mask);
      return [result.graph, result.batched];
    });
    const flags = [...batchedConstants, ...state];
    const condition = transforms.batch(regions[0], flags, size);
    if (condition.batched[0]) {
      const isMasked =
        runningLanesOf(regions) !== undefined && regions.every((region) => region.operations.every(isSpeculatable));
      return isMasked ? batchMaskedLoop(b, op) : batchWithMask(b, op);
    }
    const outputs = b.emit("while", ensureBatched(b, inputs, batched, flags, size), attributes, [
      condition.graph,
      body,
    ]);
    return { outputs, batched: state };
  },

  lower: null,
});
