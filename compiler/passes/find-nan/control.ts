import { type Graph, type Operation, typesOf, type Value } from "../../ir/graph.ts";
import type { ByKind } from "../../ir/kinds.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { runs } from "../../ops/masks.ts";
import { decomposition } from "../../ops/primitives/attention/decompose.ts";
import { entryType, type Scan, scanOperands } from "../../ops/primitives/control/scan-form.ts";
import { buildRegion } from "../../ops/regions.ts";
import { type Cause, firstCause, nearestSites, RECORD, recordOf, type Tracked } from "./causes.ts";
import type { Loop } from "./inspect.ts";
import { canHoldNaN } from "./probes.ts";
import { place } from "./report.ts";

// A region sees only its parameters, so loops and branches hand in the causes of their operands and what surrounds
// them, and hand out the causes of their results.

export interface Surroundings {
  readonly loops: readonly Loop[];
  /** The sets of lanes that count, by their identity. */
  readonly lanes: ReadonlyMap<object, Value>;
  readonly inside?: string;
}

/** Emits the ops of a region with their checks. */
export type Instrument = (b: Emitter, region: Graph, inputs: readonly Tracked[], around: Surroundings) => Tracked[];

type Rule = (b: Emitter, op: Operation, inputs: Tracked[], around: Surroundings, instrument: Instrument) => Tracked[];

const valuesOf = (items: readonly Tracked[]): Value[] => items.map(({ value }) => value);
const floatsOf = (items: readonly Tracked[]): Tracked[] => items.filter(({ value }) => canHoldNaN(value));
const sitesOf = (items: readonly Tracked[]): (readonly number[])[] => floatsOf(items).map((x) => x.cause?.sites ?? []);
const recordsOf = (b: Emitter, items: readonly Tracked[]): Value[] => floatsOf(items).map((x) => recordOf(b, x.cause));

/** `values`, of which each float has the next of `records` and of `sites`. */
function tracked(values: readonly Value[], records: readonly Value[], sites: readonly (readonly number[])[]) {
  let next = 0;
  return values.map((value): Tracked => {
    if (!canHoldNaN(value)) return { value };
    return { value, cause: { record: records[next], sites: sites[next++] } };
  });
}

/** What a region must be given to see `operands` and `around`, and how it sees them through those parameters. */
function handOver(operands: readonly Tracked[], around: Surroundings) {
  const records = operands.flatMap(({ cause }) => cause?.record ?? []);
  const extras = [...new Set([...records, ...around.loops.map((loop) => loop.iteration), ...around.lanes.values()])];
  const receive = (values: readonly Value[], parameters: readonly Value[], loop?: Loop): [Tracked[], Surroundings] => {
    const inner = (value: Value): Value => parameters[extras.indexOf(value)];
    const loops = around.loops.map(({ name, iteration }) => ({ name, iteration: inner(iteration) }));
    const lanes = new Map([...around.lanes].map(([set, value]) => [set, inner(value)]));
    return [
      operands.map(({ cause }, i) => ({ value: values[i], cause: cause && { ...cause, record: inner(cause.record) } })),
      { ...around, loops: loop ? [...loops, loop] : loops, lanes },
    ];
  };
  return { extras, receive };
}

const loopOf = (b: Emitter, iteration: Value): Loop => ({ name: `the loop${place(b.origin.location)}`, iteration });

/** Builds a loop twice: first to learn which sites its state may bring round from the iteration before. */
function withStateSites<T>(state: readonly Tracked[], build: (sites: (readonly number[])[]) => [T, Tracked[]]): T {
  const initial = sitesOf(state);
  const [made, next] = build(initial);
  const sites = sitesOf(next).map((later, i) => nearestSites([later, initial[i]]));
  return sites.every((list, i) => list.every((site) => initial[i].includes(site))) ? made : build(sites)[0];
}

/** A scan's iteration is its position in `xs`, so the backward scan of a gradient counts as the forward one did. */
const scan: Rule = (b, op, inputs, around, instrument) => {
  const attributes = op.attributes as Scan;
  const [constants, state, xs] = scanOperands(inputs, attributes);
  const { extras, receive } = handOver([...constants, ...xs], around);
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
    let results: Tracked[] = [];
    const region = buildRegion(op.regions[0], groups, (r, c, s, [position, ...entries]) => {
      r.origin = b.origin;
      const [fixed, handed] = runs(c, constants.length);
      const [carried, causes, earlier] = runs(s, first.length, records.length);
      const [given, inner] = receive([...fixed, ...entries], handed, loopOf(b, position));
      const parameters = given.toSpliced(fixed.length, 0, ...tracked(carried, causes, stateSites));
      results = instrument(r, op.regions[0], parameters, inner);
      const [next, ys] = runs(results, state.length);
      const stacked = floatsOf(ys).map((y, i) => firstCause(r, [{ record: earlier[i], sites: [] }, y.cause]) as Cause);
      return [...valuesOf(next), ...recordsOf(r, next), ...stacked.map(({ record }) => record), ...valuesOf(ys)];
    });
    const all = sitesOf(results).map((list, i) => nearestSites([list, stateSites[i] ?? []]));
    return [[region, all] as const, results.slice(0, state.length)];
  });
  const counts = { constants: operands[0].length, carries: operands[1].length };
  const results = b.emit("scan", operands.flat(), { ...attributes, ...counts }, [body]);
  const [last, causes, ys] = runs(results, state.length, records.length + stacks.length);
  return tracked([...last, ...ys], causes, sites);
};

const whileLoop: Rule = (b, op, inputs, around, instrument) => {
  const [constants, state] = runs(inputs, op.attributes.constants as number);
  const { extras, receive } = handOver(constants, around);
  const operands = [valuesOf(constants), extras, valuesOf(state), recordsOf(b, state), [b.scalar(0, "int32")]];
  const [regions, sites] = withStateSites(state, (stateSites) => {
    let results: Tracked[] = [];
    const made = op.regions.map((region, isBody) =>
      buildRegion(region, operands.map(typesOf), (r, fixed, handed, carried, causes, [count]) => {
        r.origin = b.origin;
        const [given, inner] = receive(fixed, handed, loopOf(b, count));
        results = instrument(r, region, [...given, ...tracked(carried, causes, stateSites)], inner);
        return isBody ? [...valuesOf(results), ...recordsOf(r, results), r.add(count, 1)] : valuesOf(results);
      }),
    );
    return [[made, stateSites] as const, results];
  });
  const results = b.emit("while", operands.flat(), { constants: constants.length + extras.length }, regions);
  return tracked(results.slice(0, state.length), results.slice(state.length), sites);
};

const cond: Rule = (b, op, [index, ...operands], around, instrument) => {
  const { extras, receive } = handOver(operands, around);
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
  const [results, records] = runs(b.emit("cond", [index.value, ...groups.flat()], {}, branches), op.results.length);
  const sites = records.map((_, i) => nearestSites(found.map((lists) => lists[i])));
  return tracked(results, records, sites);
};

/** Differentiation is over by now, so a call is nothing but its body. */
const call: Rule = (b, { regions: [body], attributes: { name } }, inputs, around, instrument) =>
  instrument(b, body, inputs, { ...around, inside: around.inside ?? (name as string | undefined) });

/** Its parts say more of where a NaN came from than the whole would. */
const attention: Rule = (b, op, inputs, around, instrument) =>
  instrument(b, decomposition(b, op.inputs, op.attributes), inputs, { ...around, inside: around.inside ?? op.kind });

const RULES: ByKind<Rule> = { scan, while: whileLoop, cond, attention };

/** How to get inside `op`, if it has regions or parts. Any other op is inspected from outside. */
export const regionRuleOf = (op: Operation): Rule | undefined => (op.traits.call ? call : RULES[op.kind]);
