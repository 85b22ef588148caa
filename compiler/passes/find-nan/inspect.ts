import type { Operation, Value } from "../../ir/graph.ts";
import type { Location } from "../../ir/location.ts";
import { formatType } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import { type Cause, firstCause, onlyIf, type Sites, type Tracked } from "./causes.ts";
import * as probe from "./probes.ts";
import { place, plain, Report } from "./report.ts";

export interface Loop {
  /** Such as "the scan at fit.ts:9". */
  readonly name: string;
  readonly iteration: Value;
}

/** An op that has just been emitted, and what surrounds it. */
export interface Subject {
  readonly op: Operation;
  readonly operands: readonly Tracked[];
  /** The composite or the custom function whose body it is in. */
  readonly inside?: string;
  readonly loops: readonly Loop[];
  readonly lanes: readonly Value[];
  /** Whether a derivative of the op is computed too. */
  readonly differentiated: boolean;
}

/** Such as "the gradient of sqrt at fit.ts:12". */
function describe({ op, inside }: Subject, location: Location | undefined): string {
  const gradientOf = location?.marks?.gradientOf;
  const name = gradientOf ? `the gradient of ${gradientOf}` : inside ? `${op.kind} in ${inside}` : op.kind;
  return plain(name) + place(location);
}

interface Findings {
  /** The position of the first NaN that the op made. */
  readonly nan: Value;
  readonly madeInfinity: Value;
  /** The elements that the NaN or else the infinity was made from, where there are such. */
  readonly elements?: readonly Value[];
  /** Where an infinity among those came from. */
  readonly cause?: Cause;
}

function elementwise(b: Emitter, { operands, lanes }: Subject, result: Value): Findings {
  const floats = operands.map(({ value }) => value).filter(probe.canHoldNaN);
  const first = (masks: Value[]): Value => probe.firstOf(b, probe.inLanes(b, probe.all(b, masks), lanes));
  const nan = first([probe.nans(b, result), ...floats.map((x) => probe.not(b, probe.nans(b, x)))]);
  const infinity = first([probe.infinities(b, result), ...floats.map((x) => probe.finites(b, x))]);
  const position = b.select(probe.isFound(b, nan), nan, infinity);
  const elements = operands.map(({ value }) => probe.elementAt(b, value, result, position));
  const causes = operands.map(({ cause }, i) => cause && onlyIf(b, probe.infinities(b, elements[i]), cause));
  return { nan, madeInfinity: probe.isFound(b, infinity), elements, cause: firstCause(b, causes) };
}

/** Any element of an operand may have gone into any element of the result. */
function whole(b: Emitter, { operands, lanes }: Subject, result: Value): Findings {
  const floats = operands.map(({ value }) => value).filter(probe.canHoldNaN);
  const kept = lanes.filter((set) => probe.leads(set.type.shape, result.type.shape));
  const nowhere = (mask: Value): Value => probe.not(b, probe.anywhere(b, probe.inLanes(b, mask, kept)));
  const made = (found: Value, given: Value[]): Value =>
    probe.inLanes(b, probe.all(b, [found, ...given.map(nowhere)]), lanes);
  const nans = made(
    probe.nans(b, result),
    floats.map((x) => probe.nans(b, x)),
  );
  const infinities = made(
    probe.infinities(b, result),
    floats.map((x) => probe.infinities(b, x)),
  );
  const cause = firstCause(
    b,
    operands.map((operand) => operand.cause),
  );
  return { nan: probe.firstOf(b, nans), madeInfinity: probe.anywhere(b, infinities), cause };
}

function reportOn(b: Emitter, sites: Sites, subject: Subject, result: Value, found: Findings): Report {
  const { op, operands, loops } = subject;
  const report = new Report();
  const range = (x: Value): string =>
    `${plain(formatType(x.type))} from ${probe
      .extremes(b, x)
      .map((end) => report.show(end))
      .join(" to ")}`;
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
    const gradient = `the gradient of ${op.kind}${place(b.origin.location)}`;
    report.say(` It can spoil ${gradient} even where np.where discards it, so mask the operand as well.`);
  }
  return report;
}

/** The cause of the infinities in one `result` of an op, and the failure to raise if the op made a NaN there. */
export function inspect(
  b: Emitter,
  sites: Sites,
  subject: Subject,
  result: Value,
): { cause?: Cause; fault?: { failed: Value; report: Report } } {
  const { op, operands } = subject;
  const given = firstCause(
    b,
    operands.map(({ cause }) => cause),
  );
  if (op.traits.moves || op.traits.nonFinite === "keeps") return { cause: given };
  const inherited = given && onlyIf(b, probe.anywhere(b, probe.infinities(b, result)), given);
  const fromIntegers = op.kind === "convert" && !probe.canHoldNaN(op.inputs[0]) && result.type.dtype === "float32";
  if (op.traits.nonFinite === "absorbs" || fromIntegers) return { cause: inherited };
  const found = (op.traits.elementwise ? elementwise : whole)(b, subject, result);
  const own = sites.cause(b, describe(subject, b.origin.location), op.kind, found.elements);
  return {
    cause: firstCause(b, [onlyIf(b, found.madeInfinity, own), inherited]),
    fault: { failed: probe.isFound(b, found.nan), report: reportOn(b, sites, subject, result, found) },
  };
}
