import { attribute } from "../../../ir/attributes.ts";
import { type Graph, typesOf, type Value } from "../../../ir/graph.ts";
import { fail } from "../../../ir/location.ts";
import type { Emitter } from "../../emitter.ts";
import { countOf, dropped, kept, merged, runs } from "../../masks.ts";
import { type BatchInput, multiPrimitive } from "../../primitive.ts";
import { buildRegion, checkTypes, fixedPoint, isHarmless } from "../../regions.ts";
import { inline } from "../../walk.ts";
import { anyLane, fillIdleLanes, forLanes, runningLanesOf, selectLanes, spread } from "./lanes.ts";
import { narrowed } from "./prints.ts";

type While = { constants: number };

const emitWhile = (b: Emitter, constants: readonly Value[], state: readonly Value[], regions: Graph[]): Value[] =>
  b.emit("while", [...constants, ...state], { constants: constants.length }, regions);

/** A loop whose lanes stop at different times. It runs until the last has, and those that are done keep their state. */
function maskedLoop(b: Emitter, { inputs, batched, size, attributes, regions, transforms }: BatchInput<While>) {
  const flags = batched.map((flag, i) => flag || i >= attributes.constants);
  // Each takes the lanes that are running first, and prints only for those.
  const [condition, body] = regions.map(
    (region) =>
      transforms.batch(
        narrowed(region),
        [true, ...flags],
        size,
        region.results.map(() => true),
      ).graph,
  );
  const everyLane = b.full({ dtype: "bool", shape: [size] }, 1);
  const [constants, state] = runs(spread(b, inputs, batched, flags, size), attributes.constants);
  const running = inline(b, condition, [everyLane, ...constants, ...state]);
  const groups = [constants, state, running].map(typesOf);
  const test = buildRegion(condition, groups, (r, _constants, _state, [lanes]) => [anyLane(r, lanes)]);
  const step = buildRegion(body, groups, (r, fixed, before, [lanes]) => {
    r.origin = b.origin;
    const operands = [...fixed, ...before];
    const safe = body.operations.every(isHarmless) ? operands : fillIdleLanes(r, lanes, operands, flags);
    const after = forLanes(r, lanes, () => inline(r, body, [lanes, ...safe])).map((next, i) =>
      selectLanes(r, lanes, next, before[i]),
    );
    const [goesOn] = inline(r, condition, [lanes, ...fixed, ...after]);
    return [...after, r.op("and", [lanes, goesOn])];
  });
  const outputs = emitWhile(b, constants, [...state, ...running], [test, step]).slice(0, -1);
  return { outputs, batched: outputs.map(() => true) };
}

/** The batch of a loop that is masked already, as under a second `vmap`. Its own mask keeps the state of lanes that are done. */
function widenedLoop(b: Emitter, { inputs, batched, size, attributes, regions, transforms }: BatchInput<While>) {
  const flags = batched.map((flag, i) => flag || i >= attributes.constants);
  const [condition, body] = regions.map(
    (region) =>
      transforms.batch(
        region,
        flags,
        size,
        region.results.map(() => true),
      ).graph,
  );
  const test = buildRegion(condition, [typesOf(condition.parameters)], (r, all) => [
    anyLane(r, inline(r, condition, all)[0]),
  ]);
  const outputs = b.emit("while", spread(b, inputs, batched, flags, size), attributes, [test, body]);
  return { outputs, batched: outputs.map(() => true) };
}

/** Takes constants and then the state, as both of its regions do: the condition, and the body that gives the next state. */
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
    let [constants, state] = runs(inputs, attributes.constants);
    while (run(condition, [...constants, ...state])[0].data[0]) state = run(body, [...constants, ...state]);
    return state.map(({ data }) => data);
  },

  jvp: (b, { inputs, tangents, attributes, regions: [condition, body], transforms }) => {
    const [constants, state] = runs(inputs, attributes.constants);
    const [activeConstants, activeAtFirst] = runs(tangents.map(Boolean), constants.length);
    const [dual, active] = fixedPoint(activeAtFirst, (mask) => {
      const made = transforms.jvp(body, [...activeConstants, ...mask], mask);
      return [made.graph, made.active];
    });
    const dConstants = kept(tangents, activeConstants) as Value[];
    const dState = state.flatMap(({ type }, i) => (active[i] ? (tangents[constants.length + i] ?? b.zeros(type)) : []));
    const groups = [constants, dConstants, state, dState].map(typesOf);
    const regions = [
      buildRegion(condition, groups, (r, c, _dc, s) => inline(r, condition, [...c, ...s])),
      buildRegion(body, groups, (r, c, dc, s, ds) => inline(r, dual, [...c, ...s, ...dc, ...ds])),
    ];
    const results = emitWhile(b, [...constants, ...dConstants], [...state, ...dState], regions);
    return { outputs: results.slice(0, state.length), tangents: merged(active, results.slice(state.length)) };
  },

  // With no bound on the trips there is nowhere to stack residuals, so the later graph runs the whole loop again.
  split: (now, later, { inputs, deferred, attributes, regions, transforms, carry }) => {
    const [condition, body] = regions;
    const [lateConstants, lateAtFirst] = runs(deferred, attributes.constants);
    const [step, late] = fixedPoint(lateAtFirst, (mask) => {
      const made = transforms.split(body, [...lateConstants, ...mask], mask);
      return [made.known, made.deferred];
    });
    const test = transforms.split(condition, [...lateConstants, ...late]);
    const whole = later.emit("while", inputs.map(carry), attributes, regions);
    if (test.deferred[0]) return { outputs: whole, deferred: whole.map(() => true) };
    const [constants, state] = runs(
      dropped(inputs, [...lateConstants, ...late]),
      lateConstants.length - countOf(lateConstants),
    );
    const withoutResiduals = (known: Graph, count: number): Graph =>
      buildRegion(known, [typesOf(known.parameters)], (r, all) => inline(r, known, all).slice(0, count));
    const early = emitWhile(now, constants, state, [
      withoutResiduals(test.known, 1),
      withoutResiduals(step, state.length),
    ]);
    return { outputs: merged(late, kept(whole, late), early), deferred: late };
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
    const [batchedConstants, batchedAtFirst] = runs(batched, attributes.constants);
    const [body, state] = fixedPoint(batchedAtFirst, (mask) => {
      const made = transforms.batch(regions[1], [...batchedConstants, ...mask], size, mask);
      return [made.graph, made.batched];
    });
    const flags = [...batchedConstants, ...state];
    const condition = transforms.batch(regions[0], flags, size);
    if (condition.batched[0]) {
      const isMasked =
        runningLanesOf(regions) !== undefined && regions.every((own) => own.operations.every(isHarmless));
      return isMasked ? widenedLoop(b, op) : maskedLoop(b, op);
    }
    const outputs = b.emit("while", spread(b, inputs, batched, flags, size), attributes, [condition.graph, body]);
    return { outputs, batched: state };
  },

  lower: null,
});
