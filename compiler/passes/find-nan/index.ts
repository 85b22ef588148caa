import { NUMBER_DTYPE } from "../../ir/dtype.ts";
import type { Graph, Operation, Origin, Value } from "../../ir/graph.ts";
import type { Location } from "../../ir/location.ts";
import { markLocation } from "../../ir/marks.ts";
import { allOperations, hasOperation } from "../../ir/operations.ts";
import { Emitter } from "../../ops/emitter.ts";
import { newBuilder } from "../../ops/index.ts";
import { literalOf } from "../../ops/primitives/constants.ts";
import { buildReplacement, rebuild, walkAndEmit, withoutDeadCode } from "../../ops/walk.ts";
import { pruneRegions } from "../simplify/prune-regions.ts";
import { InfinitySites, onlyIf, type TrackedValue, valuesOf } from "./causes.ts";
import { type RegionContext, regionRuleOf } from "./control.ts";
import { inspect } from "./inspect.ts";
import { laneFinder } from "./lanes.ts";
import * as probe from "./probes.ts";
import { atLocation, escapeBraces, FailureMessage } from "./report.ts";

// FindNaN, for the debug option `findNaN`: adds an assertion after each op, which fails if that op made a NaN.
//
//   %y = log %x     ->     %y = log %x
//                          assert !any(is_nan(%y) & !is_nan(%x)), "log at fit.ts:12 made a NaN: log({0})"
//
// `inspect.ts` builds the assertion of one op, `control.ts` goes into loops and branches, and `causes.ts` tracks where
// infinities come from. `lanes.ts` finds the examples of a `vmap` for which a branch is taken, since only those count.

const isWatched = ({ location }: Origin): boolean => Boolean(location?.marks?.watched);

/** Whether `graph` holds ops of a function that was jitted with `findNaN`. */
export const hasWatchedOps = (graph: Graph): boolean => hasOperation(graph, isWatched);

/** Marks the ops of `graph`, so that they and all ops derived from them are checked, whichever graph they end up in. */
export const markWatched = (graph: Graph): Graph =>
  rebuild(graph, (b, op, inputs) => b.withMarks({ watched: true }, () => b.clone(op, inputs, watchIfLocated)));

/** The body of a composite has no locations, and inherits the mark with that of its op. */
const watchIfLocated = (region: Graph): Graph =>
  region.operations.some((op) => op.location) ? markWatched(region) : region;

/** A NaN that may be harmless, and is reported only if a result holds one that no op has been blamed for. */
interface Suspect {
  readonly failed: Value;
  readonly report: FailureMessage;
  readonly origin: Origin;
}

const gradientKey = (label: string, location: Location | undefined): string => label + atLocation(location);

class Instrumenter {
  readonly #sites = new InfinitySites();
  readonly #b: Emitter;
  readonly #graph: Graph;
  readonly #everywhere: boolean;
  readonly #suspects: Suspect[] = [];
  readonly #differentiated: Set<string>;

  constructor(graph: Graph, everywhere: boolean) {
    this.#b = new Emitter(newBuilder(graph.name));
    this.#graph = graph;
    this.#everywhere = everywhere;
    this.#differentiated = new Set(
      allOperations(graph).flatMap(({ location }) =>
        location?.marks?.gradientOf ? gradientKey(location.marks.gradientOf, location) : [],
      ),
    );
  }

  run(): Graph {
    return withoutDeadCode(buildReplacement(this.#graph, (b) => this.#checkedBody(b), this.#b));
  }

  #checkedBody(b: Emitter): Value[] {
    const graph = this.#graph;
    const parameters = graph.parameters.map(({ type, name }) => b.builder.addParameter(type, name));
    const inputs = parameters.map((value, i) => this.#argument(value, escapeBraces(value.name ?? String(i))));
    const results = this.#instrument(b, graph, inputs, { loops: [], lanes: new Map() }).map(({ value }) => value);
    if (this.#everywhere) this.#checkResults(results.filter(probe.canHoldNaN));
    return results;
  }

  #argument(value: Value, name: string): TrackedValue {
    if (!probe.canHoldNaN(value)) return { value };
    const b = this.#b;
    const x = value.type.dtype === NUMBER_DTYPE ? b.convert(value, "float32") : value;
    const position = probe.firstOf(b, probe.nans(b, x));
    const report = new FailureMessage();
    const index = x.type.shape.length > 0 ? `, at index ${report.show(probe.indexAt(b, x, position))}` : "";
    report.say(`A NaN arrived in the argument ${name} of ${escapeBraces(this.#graph.name)}${index}. No op made one.`);
    this.#suspects.push({ failed: probe.isFound(b, position), report, origin: {} });
    const cause = this.#sites.cause(b, this.#everywhere ? `the argument ${name}` : "an earlier computation");
    return { value, cause: onlyIf(b, probe.anywhere(b, probe.infinities(b, x)), cause) };
  }

  #checkResults(results: readonly Value[]): void {
    if (results.length === 0) return;
    const b = this.#b;
    const nanIn = (result: Value): Value => probe.anywhere(b, probe.nans(b, result));
    const hasNaN = probe.some(b, results.map(nanIn));
    for (const { failed, report, origin } of this.#suspects) report.emit(b, probe.all(b, [hasNaN, failed]), origin);
    const constant = allOperations(this.#graph).find(({ results: [x] }) => x && literalOf(x)?.data.some(Number.isNaN));
    const source = constant
      ? `It may be the one in the constant${atLocation(constant.location)}.`
      : "Its source is unknown.";
    const report = new FailureMessage().say(
      `A result of ${escapeBraces(this.#graph.name)} holds a NaN that no op was seen to make. ${source}`,
    );
    report.emit(b, hasNaN, constant);
  }

  #instrument = (b: Emitter, graph: Graph, inputs: readonly TrackedValue[], context: RegionContext): TrackedValue[] => {
    for (const condition of graph.conditions) b.builder.sizes.assume(condition);
    const findLanes = laneFinder(graph);
    const copies = new Map(graph.parameters.map((parameter, i) => [parameter, inputs[i].value]));
    return walkAndEmit(b, graph, inputs, (_, op, operands) => {
      const lanes = new Map(context.lanes);
      const sets = op.location?.marks?.lanes ?? [];
      for (const set of sets) {
        const found = findLanes(op, set).find(({ value }) => copies.has(value));
        if (found) lanes.set(set, b.reshape(copies.get(found.value) as Value, found.shape));
      }
      const rule = regionRuleOf(op);
      const here = { ...context, lanes };
      const results = rule?.(b, op, operands, here, this.#instrument) ?? this.#operation(b, op, operands, here);
      for (const [i, result] of op.results.entries()) copies.set(result, results[i].value);
      return results;
    });
  };

  #operation(b: Emitter, op: Operation, operands: TrackedValue[], context: RegionContext): TrackedValue[] {
    const { location } = b.origin;
    const { masked, watched, gradientOf, lanes = [] } = location?.marks ?? {};
    const results = b.clone(op, valuesOf(operands));
    return results.map((value) => {
      if (!probe.canHoldNaN(value)) return { value };
      if (op.inputs[0]?.type.dtype === NUMBER_DTYPE) return { value, cause: operands[0].cause };
      if (operands.length === 0) {
        const isInfinite = literalOf(value)?.data.some((x) => Math.abs(x) === Infinity);
        return { value, cause: isInfinite ? this.#sites.cause(b, `the constant${atLocation(location)}`) : undefined };
      }
      const differentiated = !gradientOf && this.#differentiated.has(gradientKey(op.kind, location));
      const subject = { ...context, op, operands, lanes: [...context.lanes.values()], differentiated };
      const { cause, fault } = inspect(b, this.#sites, subject, value);
      if (!fault || !(this.#everywhere || watched)) return { value, cause };
      const isSure = !masked && lanes.every((set) => context.lanes.has(set));
      if (isSure) fault.report.emit(b, fault.failed);
      else if (b === this.#b) this.#suspects.push({ ...fault, origin: b.origin });
      return { value, cause };
    });
  }
}

/** Returns `graph` without the marks of `watch`, so that it is instrumented only once. */
const unwatch = (graph: Graph): Graph =>
  rebuild(graph, (b, op, inputs) => {
    if (isWatched(op)) b.origin = { ...b.origin, location: markLocation(op.location, { watched: false }) };
    return b.clone(op, inputs, unwatch);
  });

/**
 * Returns `graph` with a check after each op, which fails if the op made a NaN from operands that had none. Unless
 * `everywhere` is set, only watched ops are checked. Dead code is removed first, since it would never have run.
 */
export function findNaN(graph: Graph, everywhere: boolean): Graph {
  const checked = new Instrumenter(pruneRegions(graph), everywhere).run();
  return hasWatchedOps(checked) ? unwatch(checked) : checked;
}
