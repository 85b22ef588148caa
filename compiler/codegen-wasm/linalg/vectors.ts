import { range } from "../../ir/types.ts";
import { VECTOR_BYTES } from "../instructions.ts";
import { type ProcedureWriter, procedure } from "./procedure.ts";
import {
  bytesOf,
  choose,
  int,
  lanesOf,
  type Matrix,
  memoryAt,
  type Place,
  Term,
  type TermLike,
  termOf,
  type Vector,
  vectorOf,
} from "./terms.ts";

// Loops over vectors. Those that use SIMD need neighbouring elements to be contiguous.

/** How many SIMD vectors one trip of a long loop takes. */
export const UNROLLED = 4;

/**
 * Calls `body` with corresponding elements of `vectors`, a SIMD vector of each while that fits and then one by one.
 * It gets `scalars` in the same form. If it returns a term, the sum of those is returned.
 */
export function acrossLanes(
  p: ProcedureWriter,
  vectors: readonly Vector[],
  count: TermLike,
  { scalars = [], unroll = 1 }: { scalars?: readonly Term[]; unroll?: number },
  body: (elements: Place[], scalars: Term[]) => Term | undefined,
): Term {
  const { type } = vectors[0];
  const addresses = vectors.map(({ address }) => p.let(address));
  const singles = scalars.map((scalar) => p.let(termOf(type, scalar)));
  const splats = singles.map((single) => p.let(termOf(vectorOf(type), single)));
  const sums = range(0, unroll).map(() => p.let(termOf(vectorOf(type), 0)));
  const left = p.let(int(count));
  const loop = (totals: readonly Place[], uniforms: Term[], lanes: number): void =>
    p.while(left.ge(totals.length * lanes), () => {
      for (const [i, total] of totals.entries()) {
        const elements = addresses.map((address) => memoryAt(total.type, address, i * VECTOR_BYTES));
        const term = body(elements, uniforms);
        if (term) p.add(total, term);
      }
      for (const address of addresses) p.add(address, totals.length * lanes * bytesOf(type));
      p.add(left, -totals.length * lanes);
    });
  if (unroll > 1) loop(sums, splats, lanesOf(type));
  loop(sums.slice(0, 1), splats, lanesOf(type));
  const tail = p.let(termOf(type, 0));
  loop([tail], singles, 1);
  const all = p.let((sums as Term[]).reduce((x, y) => x.add(y)));
  const lane = (i: number): Term => new Term(type, (w) => w.op(`${vectorOf(type)}.extract_lane`, all.code(w), i));
  return range(0, lanesOf(type)).reduce((sum: Term, i) => sum.add(lane(i)), tail);
}

export const dot = (p: ProcedureWriter, x: Vector, y: Vector, count: TermLike): Term =>
  acrossLanes(p, [x, y], count, { unroll: UNROLLED }, ([a, b]) => a.mul(b));

/** `y -= factor x`. */
export function subtractMultiple(
  p: ProcedureWriter,
  y: Vector,
  factor: Term,
  x: Vector,
  count: TermLike,
  unroll = 1,
): void {
  acrossLanes(p, [y, x], count, { scalars: [factor], unroll }, ([a, b], [f]) => void p.set(a, a.sub(f.mul(b))));
}

/** `y = (y - Σ factors[k] rows[k]) / divisor`, over the first `count` rows. Each sum stays in a register. */
export function subtractRows(
  p: ProcedureWriter,
  y: Vector,
  factors: Vector,
  rows: Matrix,
  count: Term,
  length: Term,
  divisor: Term,
): void {
  const done = p.let(int(0));
  const vector = vectorOf(y.type);
  const lanes = lanesOf(y.type);
  for (const [type, parts, step] of [
    [vector, UNROLLED, UNROLLED * lanes],
    [vector, 1, lanes],
    [y.type, 1, 1],
  ] as const) {
    const partsAt = (address: Term): Place[] => range(0, parts).map((i) => memoryAt(type, address, i * VECTOR_BYTES));
    p.while(done.add(step).le(length), () => {
      const sums = range(0, parts).map(() => p.let(termOf(type, 0)));
      const row = p.let(rows.row(0).from(done).address);
      p.for(0, count, (k) => {
        const factor = p.let(termOf(type, factors.at(k)));
        for (const [i, part] of partsAt(row).entries()) p.add(sums[i], factor.mul(part));
        p.add(row, rows.rowStep);
      });
      for (const [i, part] of partsAt(p.let(y.from(done).address)).entries())
        p.set(part, part.sub(sums[i]).div(divisor));
      p.add(done, step);
    });
  }
}

export function divide(p: ProcedureWriter, x: Vector, divisor: Term, count: TermLike): void {
  acrossLanes(p, [x], count, { scalars: [divisor] }, ([a], [d]) => void p.set(a, a.div(d)));
}

/** Turns `x` and `y` in their plane, into `c x + s y` and `c y - s x`. */
export const rotate = procedure("rotate", (p, x: Vector, y: Vector, count: Term, cosine: Term, sine: Term) => {
  acrossLanes(p, [x, y], count, { scalars: [cosine, sine], unroll: UNROLLED }, (places, [c, s]) => {
    const [a, b] = places.map((place) => p.let(place));
    p.set(places[0], c.mul(a).add(s.mul(b)));
    p.set(places[1], c.mul(b).sub(s.mul(a)));
    return undefined;
  });
});

/** The largest magnitude in `x`, which may have any step. It is NaN if an element is. */
export function largestOf(p: ProcedureWriter, x: Vector, count: TermLike): Term {
  const elements = p.view(x);
  const largest = p.let(termOf(x.type, 0));
  p.for(0, count, (i) => {
    const size = p.let(elements.at(i).abs());
    p.if(size.le(largest).not(), () => p.set(largest, largest.max(size)));
  });
  return largest;
}

const LIMITS = {
  f32: { epsilon: 2 ** -23, maxExponent: 128 },
  f64: { epsilon: 2 ** -52, maxExponent: 1024 },
};

export const limitsOf = (type: Term["type"]) => LIMITS[type === "f32" ? "f32" : "f64"];

/** A power of two to divide by, so that sums of squares of values up to `largest` neither overflow nor vanish. */
export function unitFor(p: ProcedureWriter, largest: Term): Term {
  const unit = p.let(termOf(largest.type, 1));
  for (const part of [2, 4, 8]) {
    const step = 2 ** (limitsOf(largest.type).maxExponent / part);
    const scaled = p.let(largest.div(unit));
    p.set(unit, choose(scaled.gt(step), unit.mul(step), choose(scaled.lt(1 / step), unit.mul(1 / step), unit)));
  }
  return unit;
}

/** Sets each element of `target`, which may have any steps. */
export function tabulate(
  p: ProcedureWriter,
  target: Matrix,
  rows: TermLike,
  columns: TermLike,
  valueAt: (i: Term, j: Term) => TermLike,
): void {
  p.for(0, rows, (i) => {
    const row = p.view(target.row(i));
    p.for(0, columns, (j) => p.set(row.at(j), valueAt(i, j)));
  });
}

export const copy = procedure("copy_matrix", (p, target: Matrix, source: Matrix, rows: Term, columns: Term) =>
  tabulate(p, target, rows, columns, (i, j) => source.at(i, j)),
);

const fillWith = procedure("fill_matrix", (p, target: Matrix, rows: Term, columns: Term, value: Term) =>
  tabulate(p, target, rows, columns, () => value),
);

export function fill(p: ProcedureWriter, target: Matrix, rows: TermLike, columns: TermLike, value: number): void {
  fillWith(p, target, rows, columns, termOf(target.type, value));
}

export function setIdentity(p: ProcedureWriter, target: Matrix, rows: Term, columns: Term): void {
  fill(p, target, rows, columns, 0);
  p.for(0, rows.min(columns), (i) => p.set(target.at(i, i), 1));
}

/**
 * Selection sort: moves the `count` largest of `total` keys to the front, falling. `order` gets where each key came
 * from.
 */
export const sortLargest = procedure("sort_largest", (p, keys: Vector, order: Vector, total: Term, count: Term) => {
  p.for(0, total, (i) => p.set(order.at(i), i));
  p.for(0, count, (i) => {
    const best = p.let(i);
    const largest = p.let(keys.at(i));
    p.for(i.add(1), total, (j) =>
      p.if(keys.at(j).gt(largest), () => {
        p.set(best, j);
        p.set(largest, keys.at(j));
      }),
    );
    p.swap(keys.at(i), keys.at(best));
    p.swap(order.at(i), order.at(best));
  });
});
