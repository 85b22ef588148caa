import type { Value } from "../../ir/graph.ts";
import type { TensorType } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import type { FailureMessage } from "./report.ts";

// Most NaNs come from an infinity, as in `Infinity * 0`, and the real fault is where that infinity was made. So each
// tensor gets a record of three numbers at run time: the site that made its infinities (0 if it has none), and two
// operands of that site.

export const RECORD: TensorType = { dtype: "float32", shape: [3] };

// Every message spells out each site that it may name, so a long chain of ops keeps only the nearest.
const MAX_SITES = 48;

/** Where the infinities of a tensor came from. */
export interface InfinityCause {
  readonly record: Value;
  /** The sites that the record may hold, nearest first. */
  readonly sites: readonly number[];
}

/** A value of the instrumented graph. Without a cause, it is not known to hold an infinity. */
export interface TrackedValue {
  readonly value: Value;
  readonly cause?: InfinityCause;
}

export const valuesOf = (items: readonly TrackedValue[]): Value[] => items.map(({ value }) => value);

/** Merges lists of sites by taking from each in turn, so that the nearest sites of all are kept. */
export function nearestSites(given: readonly (readonly number[])[]): number[] {
  const ranked = given.flatMap((sites) => sites.map((site, rank) => ({ site, rank })));
  return [...new Set(ranked.sort((x, y) => x.rank - y.rank).map(({ site }) => site))].slice(0, MAX_SITES);
}

const field = (b: Emitter, record: Value, i: number): Value => b.reshape(b.narrow(record, 0, i, 1), []);

export const recordOf = (b: Emitter, cause: InfinityCause | undefined): Value => cause?.record ?? b.zeros(RECORD);

/** `cause` where the scalar `holds` is set, and otherwise none. */
export const onlyIf = (b: Emitter, holds: Value, cause: InfinityCause | undefined): InfinityCause | undefined =>
  cause && { record: b.select(holds, cause.record, 0), sites: cause.sites };

/** The first of `causes` that names a site. */
export function firstCause(b: Emitter, causes: readonly (InfinityCause | undefined)[]): InfinityCause | undefined {
  const known = [...new Set(causes)].filter((cause) => cause !== undefined);
  if (known.length < 2) return known[0];
  const record = known.map((cause) => cause.record).reduce((x, y) => b.select(b.eq(field(b, x, 0), 0), y, x));
  return { record, sites: nearestSites(known.map((cause) => cause.sites)) };
}

/** Numbers the places that may make an infinity. Places with the same description share a number. */
export class InfinitySites {
  readonly #numbers = new Map<string, number>();
  readonly #sites: { subject: string; kind: string; operands: number }[] = [];

  /** Returns a cause that names `subject`. If that is an op, the record also holds its scalar `operands`. */
  cause(b: Emitter, subject: string, kind = "", operands: readonly Value[] = []): InfinityCause {
    const fits = operands.length <= 2 && operands.every(({ type }) => type.dtype !== "complex64");
    const shown = fits ? operands.map((operand) => b.convert(operand, RECORD.dtype)) : [];
    const key = `${kind} ${subject}`;
    const site = this.#numbers.get(key) ?? this.#sites.push({ subject, kind, operands: shown.length });
    this.#numbers.set(key, site);
    const record = shown.reduce(
      (fields, operand, i) => b.select(b.eq(b.iota(RECORD.shape, 0), i + 1), operand, fields),
      b.full(RECORD, site),
    );
    return { record, sites: [site] };
  }

  /** The sentence of `report` that names `cause`. */
  explain(b: Emitter, report: FailureMessage, { record, sites }: InfinityCause): string {
    const [found, ...values] = [0, 1, 2].map((i) => field(b, record, i));
    const sentences = sites.map((site) => {
      const { subject, kind, operands } = this.#sites[site - 1];
      const call = operands > 0 ? `, in ${kind}(${report.show(...values.slice(0, operands))})` : "";
      return report.when(found, site, ` The infinity came from ${subject}${call}.`);
    });
    return sentences.join("");
  }
}
