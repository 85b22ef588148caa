import { type Graph, type Operation, typesOf, type Value } from "../../ir/graph.ts";
import type { ByKind } from "../../ir/kinds.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { splitList } from "../../ops/masks.ts";
import { decomposition } from "../../ops/primitives/attention/decompose.ts";
import { entryType, type ScanAttributes, scanOperands } from "../../ops/primitives/control/scan-form.ts";
import { buildRegion } from "../../ops/regions.ts";
import {
  firstCause,
  type InfinityCause,
  nearestSites,
  RECORD,
  recordOf,
  type TrackedValue,
  valuesOf,
} from "./causes.ts";
import type { EnclosingLoop } from "./inspect.ts";
import { canHoldNaN } from "./probes.ts";
import { atLocation } from "./report.ts";

// Instruments loops and branches. A region sees only its parameters. So the causes of its operands, the counters of the
// loops around it and the active lanes become extra operands, and the causes of its results become extra results.

export interface RegionContext {
  readonly loops: readonly EnclosingLoop[];
  /** For each batched branch or loop around the op, a bool tensor of the examples that really take it. */
  readonly lanes: ReadonlyMap<object, Value>;
  readonly inside?: string;
}

/** Emits the ops of a region with their checks. */
export type Instrument = (
  b: Emitter,
  region: Graph,
  inputs: readonly TrackedValue[],
  context: RegionContext,
) => TrackedValue[];

type RegionRule = (
  b: Emitter,
  op: Operation,
  inputs: TrackedValue[],
  context: RegionContext,
  instrument: Instrument,
) => TrackedValue[];

const floatsOf = (items: readonly TrackedValue[]): TrackedValue[] => items.filter(({ value }) => canHoldNaN(value));
const sitesOf = (items: readonly TrackedValue[]): (readonly number[])[] =>
  floatsOf(items).map((x) => x.cause?.sites ?? []);
const recordsOf = (b: Emitter, items: readonly TrackedValue[]): Value[] =>
  floatsOf(items).map((x) => recordOf(b, x.cause));

/** Pairs each float among `values` with the next of `records` and of `sites`. */
function withCauses(values: readonly Value[], records: readonly Value[], sites: readonly (readonly number[])[]) {
  let next = 0;
  return values.map((value): TrackedValue => {
    if (!canHoldNaN(value)) return { value };
    return { value, cause: { record: records[next], sites: sites[next++] } };
  });
}

/** Returns the `extras` to pass to a region, and `receive`, which rebuilds `operands` and `context` from its parameters. */
function regionInterface(operands: readonly TrackedValue[], context: RegionContext) {
  const records = operands.flatMap(({ cause }) => cause?.record ?? []);
  const extras = [...new Set([...records, ...context.loops.map((loop) => loop.iteration), ...context.lanes.values()])];
  const receive = (
    values: readonly Value[],
    parameters: readonly Value[],
    loop?: EnclosingLoop,
  ): [TrackedValue[], RegionContext] => {
    const inner = (value: Value): Value => parameters[extras.indexOf(value)];
    const loops = context.loops.map(({ name, iteration }) => ({ name, iteration: inner(iteration) }));
    const lanes = new Map([...context.lanes].map(([set, value]) => [set, inner(value)]));
    return [
      operands.map(({ cause }, i) => ({ value: values[i], cause: cause && { ...cause, record: inner(cause.record) } })),
      { ...context, loops: loop ? [...loops, loop] : loops, lanes },
    ];
  };
  return { extras, receive };
}

const loopOf = (b: Emitter, iteration: Value): EnclosingLoop => ({
  name: `the loop${atLocation(b.origin.location)}`,
  iteration,
});

/** Builds a loop body, and builds it again if the state turns out to carry new sites from one iteration to the next. */
function withStateSites<T>(
  state: readonly TrackedValue[],
  build: (sites: (readonly number[])[]) => [T, TrackedValue[]],
): T {
  const initial = sitesOf(state);
  const [made, next] = build(initial);
  const sites = sitesOf(next).map((later, i) => nearestSites([later, initial[i]]));
  return sites.every((list, i) => list.every((site) => initial[i].includes(site))) ? made : build(sites)[0];
}

/** A scan's iteration is its position in `xs`, so the backward scan of a gradient counts as the forward one did. */
const scan: RegionRule = (b, op, inputs, context, instrument) => {
  const attributes = op.attributes as ScanAttributes;
  const [constants, state, xs] = scanOperands(inputs, attributes);
  const { extras, receive } = regionInterface([...constants, ...xs], context);
  const stacks = op.results.slice(state.length).filter(canHoldNaN);
  const first = valuesOf(state);
  const records = recordsOf(b, state);
  const operands = [
    [...valuesOf(constants), ...extras],
    [...first, ...records, ...stacks.map(() => b.zeros(RECORD))],
    [b.iota([attributes.length], 0), ...valuesOf(xs)],
  ];
  const groups = [typesOf(operands[0]), typesOf(operands[1]), operands[2].map(({ type }) => entryType(type))];
  const [body, sites] = withStateSites(state, (stateSites) => {
    let results: TrackedValue[] = [];
    const region = buildRegion(op.regions[0], groups, (r, c, s, [position, ...entries]) => {
      r.origin = b.origin;
      const [fixed, handed] = splitList(c, constants.length);
      const [carried, causes, earlier] = splitList(s, first.length, records.length);
      const [given, inner] = receive([...fixed, ...entries], handed, loopOf(b, position));
      const parameters = given.toSpliced(fixed.length, 0, ...withCauses(carried, causes, stateSites));
      results = instrument(r, op.regions[0], parameters, inner);
      const [next, ys] = splitList(results, state.length);
      const stacked = floatsOf(ys).map(
        (y, i) => firstCause(r, [{ record: earlier[i], sites: [] }, y.cause]) as InfinityCause,
      );
      return [...valuesOf(next), ...recordsOf(r, next), ...stacked.map(({ record }) => record), ...valuesOf(ys)];
    });
    const all = sitesOf(results).map((list, i) => nearestSites([list, stateSites[i] ?? []]));
    return [[region, all] as const, results.slice(0, state.length)];
  });
  const counts = { constants: operands[0].length, carries: operands[1].length };
  const results = b.emit("scan", operands.flat(), { ...attributes, ...counts }, [body]);
  const [last, causes, ys] = splitList(results, state.length, records.length + stacks.length);
  return withCauses([...last, ...ys], causes, sites);
};

const whileLoop: RegionRule = (b, op, inputs, context, instrument) => {
  const [constants, state] = splitList(inputs, op.attributes.constants as number);
  const { extras, receive } = regionInterface(constants, context);
  const operands = [valuesOf(constants), extras, valuesOf(state), recordsOf(b, state), [b.scalar(0, "int32")]];
  const [regions, sites] = withStateSites(state, (stateSites) => {
    let results: TrackedValue[] = [];
    const made = op.regions.map((region, isBody) =>
      buildRegion(region, operands.map(typesOf), (r, fixed, handed, carried, causes, [count]) => {
        r.origin = b.origin;
        const [given, inner] = receive(fixed, handed, loopOf(b, count));
        results = instrument(r, region, [...given, ...withCauses(carried, causes, stateSites)], inner);
        return isBody ? [...valuesOf(results), ...recordsOf(r, results), r.add(count, 1)] : valuesOf(results);
      }),
    );
    return [[made, stateSites] as const, results];
  });
  const results = b.emit("while", operands.flat(), { constants: constants.length + extras.length }, regions);
  return withCauses(results.slice(0, state.length), results.slice(state.length), sites);
};

const cond: RegionRule = (b, op, [index, ...operands], context, instrument) => {
  const { extras, receive } = regionInterface(operands, context);
  const groups = [valuesOf(operands), extras];
  const found: (readonly number[])[][] = [];
  const branches = op.regions.map((region) =>
    buildRegion(region, groups.map(typesOf), (r, values, handed) => {
      r.origin = b.origin;
      const results = instrument(r, region, ...receive(values, handed));
      found.push(sitesOf(results));
      return [...valuesOf(results), ...recordsOf(r, results)];
    }),
  );
  const [results, records] = splitList(
    b.emit("cond", [index.value, ...groups.flat()], {}, branches),
    op.results.length,
  );
  const sites = records.map((_, i) => nearestSites(found.map((lists) => lists[i])));
  return withCauses(results, records, sites);
};

/** Differentiation is over by now, so a call is nothing but its body. */
const call: RegionRule = (b, { regions: [body], attributes: { name } }, inputs, context, instrument) =>
  instrument(b, body, inputs, { ...context, inside: context.inside ?? (name as string | undefined) });

/** An attention is checked as its decomposition, which says more precisely where a NaN came from. */
const attention: RegionRule = (b, op, inputs, context, instrument) =>
  instrument(b, decomposition(b, op.inputs, op.attributes), inputs, { ...context, inside: context.inside ?? op.kind });

const RULES: ByKind<RegionRule> = { scan, while: whileLoop, cond, attention };

/** How to get inside `op`, if it has regions or parts. Any other op is inspected from outside. */
export const regionRuleOf = (op: Operation): RegionRule | undefined => (op.traits.call ? call : RULES[op.kind]);
