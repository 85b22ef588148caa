import type { Operation, Value } from "../../ir/graph.ts";
import type { Location } from "../../ir/location.ts";
import { formatType } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { firstCause, type InfinityCause, type InfinitySites, onlyIf, type TrackedValue, valuesOf } from "./causes.ts";
import * as probe from "./probes.ts";
import { atLocation, escapeBraces, FailureMessage } from "./report.ts";

// Builds the check of one op: whether it made a NaN or an infinity, and the message that says so.

export interface EnclosingLoop {
  /** Such as "the scan at fit.ts:9". */
  readonly name: string;
  readonly iteration: Value;
}

/** An op that has just been emitted, and what surrounds it. */
export interface InspectedOp {
  readonly op: Operation;
  readonly operands: readonly TrackedValue[];
  /** The composite or the custom function whose body it is in. */
  readonly inside?: string;
  readonly loops: readonly EnclosingLoop[];
  readonly lanes: readonly Value[];
  /** Whether a derivative of the op is computed too. */
  readonly differentiated: boolean;
}

/** Such as "the gradient of sqrt at fit.ts:12". */
function describe({ op, inside }: InspectedOp, location: Location | undefined): string {
  const gradientOf = location?.marks?.gradientOf;
  const name = gradientOf ? `the gradient of ${gradientOf}` : inside ? `${op.kind} in ${inside}` : op.kind;
  return escapeBraces(name) + atLocation(location);
}

const causesOf = (operands: readonly TrackedValue[]) => operands.map(({ cause }) => cause);

interface Findings {
  /** The position of the first NaN that the op made. */
  readonly nan: Value;
  readonly madeInfinity: Value;
  /** The elements that the NaN or else the infinity was made from, where there are such. */
  readonly elements?: readonly Value[];
  /** Where an infinity among those came from. */
  readonly cause?: InfinityCause;
}

function inspectElementwise(b: Emitter, { operands, lanes }: InspectedOp, result: Value): Findings {
  const floats = valuesOf(operands).filter(probe.canHoldNaN);
  const first = (masks: Value[]): Value => probe.firstOf(b, probe.inLanes(b, probe.all(b, masks), lanes));
  const nan = first([probe.nans(b, result), ...floats.map((x) => probe.not(b, probe.nans(b, x)))]);
  const infinity = first([probe.infinities(b, result), ...floats.map((x) => probe.finites(b, x))]);
  const position = b.select(probe.isFound(b, nan), nan, infinity);
  const elements = operands.map(({ value }) => probe.elementAt(b, value, result, position));
  const causes = operands.map(({ cause }, i) => cause && onlyIf(b, probe.infinities(b, elements[i]), cause));
  return { nan, madeInfinity: probe.isFound(b, infinity), elements, cause: firstCause(b, causes) };
}

/** For an op such as a reduction, where any element of an operand may affect any element of the result. */
function inspectWhole(b: Emitter, { operands, lanes }: InspectedOp, result: Value): Findings {
  const floats = valuesOf(operands).filter(probe.canHoldNaN);
  const aligned = lanes.filter((set) => probe.leads(set.type.shape, result.type.shape));
  const nowhere = (mask: Value): Value => probe.not(b, probe.anywhere(b, probe.inLanes(b, mask, aligned)));
  /** Returns the elements of the result that pass `test`, provided that no element of an operand does. */
  const newlyMade = (test: typeof probe.nans): Value => {
    const inResult = test(b, result);
    const inOperands = floats.map((x) => test(b, x));
    return probe.inLanes(b, probe.all(b, [inResult, ...inOperands.map(nowhere)]), lanes);
  };
  const nans = newlyMade(probe.nans);
  const infinities = newlyMade(probe.infinities);
  const cause = firstCause(b, causesOf(operands));
  return { nan: probe.firstOf(b, nans), madeInfinity: probe.anywhere(b, infinities), cause };
}

function reportOn(
  b: Emitter,
  sites: InfinitySites,
  subject: InspectedOp,
  result: Value,
  found: Findings,
): FailureMessage {
  const { op, operands, loops } = subject;
  const report = new FailureMessage();
  const range = (x: Value): string => {
    const [least, greatest] = probe.extremes(b, x);
    return `${escapeBraces(formatType(x.type))} from ${report.show(least)} to ${report.show(greatest)}`;
  };
  const inputs = found.elements
    ? report.show(...found.elements)
    : operands.flatMap(({ value }) => (probe.canHoldNaN(value) ? range(value) : [])).join(", ");
  const name = describe(subject, b.origin.location);
  report.say(`${name.replace(/^the /, "The ")} made a NaN: ${op.kind}(${inputs})`);
  if (result.type.shape.length > 0) report.say(` at index ${report.show(probe.indexAt(b, result, found.nan))}`);
  for (const loop of loops.toReversed()) report.say(`, in iteration ${report.show(loop.iteration)} of ${loop.name}`);
  report.say(".");
  if (found.cause) report.say(sites.explain(b, report, found.cause));
  if (subject.differentiated) {
    const gradient = `the gradient of ${op.kind}${atLocation(b.origin.location)}`;
    report.say(` It can spoil ${gradient} even where np.where discards it, so mask the operand as well.`);
  }
  return report;
}

/** Returns the cause of the infinities in one `result` of an op, and the failure to raise if the op made a NaN there. */
export function inspect(
  b: Emitter,
  sites: InfinitySites,
  subject: InspectedOp,
  result: Value,
): { cause?: InfinityCause; fault?: { failed: Value; report: FailureMessage } } {
  const { op, operands } = subject;
  const given = firstCause(b, causesOf(operands));
  if (op.traits.moves || op.traits.nonFinite === "keeps") return { cause: given };
  const inherited = given && onlyIf(b, probe.anywhere(b, probe.infinities(b, result)), given);
  const fromIntegers = op.kind === "convert" && !probe.canHoldNaN(op.inputs[0]) && result.type.dtype === "float32";
  if (op.traits.nonFinite === "absorbs" || fromIntegers) return { cause: inherited };
  const found = (op.traits.elementwise ? inspectElementwise : inspectWhole)(b, subject, result);
  const own = sites.cause(b, describe(subject, b.origin.location), op.kind, found.elements);
  return {
    cause: firstCause(b, [onlyIf(b, found.madeInfinity, own), inherited]),
    fault: { failed: probe.isFound(b, found.nan), report: reportOn(b, sites, subject, result, found) },
  };
}
