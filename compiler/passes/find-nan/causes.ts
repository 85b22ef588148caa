import type { Value } from "../../ir/graph.ts";
import type { TensorType } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import type { Report } from "./report.ts";

// Most NaNs come from an infinity, as in `Infinity * 0`, and the fault lies where that was made. So each tensor has a
// record beside it: the site that made its infinities, or 0 if it has none, and then two operands of that site.

export const RECORD: TensorType = { dtype: "float32", shape: [3] };

// Every message spells out each site that it may name, so a long chain of ops keeps only the nearest.
const NEAREST_SITES = 48;

/** Where the infinities of a tensor came from. */
export interface Cause {
  readonly record: Value;
  /** The sites that the record may hold, nearest first. */
  readonly sites: readonly number[];
}

/** A value of the instrumented graph. Without a cause, it is not known to hold an infinity. */
export interface Tracked {
  readonly value: Value;
  readonly cause?: Cause;
}

/** The sites of several causes as one list, which takes from each in turn. */
export function nearestSites(given: readonly (readonly number[])[]): number[] {
  const ranked = given.flatMap((sites) => sites.map((site, rank) => ({ site, rank })));
  return [...new Set(ranked.sort((x, y) => x.rank - y.rank).map(({ site }) => site))].slice(0, NEAREST_SITES);
}

const field = (b: Emitter, record: Value, i: number): Value => b.reshape(b.narrow(record, 0, i, 1), []);

export const recordOf = (b: Emitter, cause: Cause | undefined): Value => cause?.record ?? b.zeros(RECORD);

/** `cause` where the scalar `holds` is set, and otherwise none. */
export const onlyIf = (b: Emitter, holds: Value, cause: Cause | undefined): Cause | undefined =>
  cause && { record: b.select(holds, cause.record, 0), sites: cause.sites };

/** The first of `causes` that names a site. */
export function firstCause(b: Emitter, causes: readonly (Cause | undefined)[]): Cause | undefined {
  const known = [...new Set(causes)].filter((cause) => cause !== undefined);
  if (known.length < 2) return known[0];
  const record = known.map((cause) => cause.record).reduce((x, y) => b.select(b.eq(field(b, x, 0), 0), y, x));
  return { record, sites: nearestSites(known.map((cause) => cause.sites)) };
}

/** The places that may make an infinity. Those that read the same are one. */
export class Sites {
  readonly #numbers = new Map<string, number>();
  readonly #sites: { subject: string; kind: string; operands: number }[] = [];

  /** The cause that is `subject`, which may be an op of some `kind` on scalar `operands`. */
  cause(b: Emitter, subject: string, kind = "", operands: readonly Value[] = []): Cause {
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
  explain(b: Emitter, report: Report, { record, sites }: Cause): string {
    const [found, ...values] = [0, 1, 2].map((i) => field(b, record, i));
    const sentences = sites.map((site) => {
      const { subject, kind, operands } = this.#sites[site - 1];
      const call = operands > 0 ? `, in ${kind}(${report.show(...values.slice(0, operands))})` : "";
      return report.when(found, site, ` The infinity came from ${subject}${call}.`);
    });
    return sentences.join("");
  }
}
