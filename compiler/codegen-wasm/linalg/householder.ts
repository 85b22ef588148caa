import { addDims, type Dim, minDim, mulDims } from "../../ir/dim.ts";
import { solveLower } from "./elimination.ts";
import { packingSize, subtractProduct } from "./multiply.ts";
import { type ProcedureWriter, procedure } from "./procedure.ts";
import { choose, chooseMatrix, chooseVector, type Matrix, type Term, termOf, type Vector } from "./terms.ts";
import {
  acrossLanes,
  divide,
  dot,
  fill,
  largestOf,
  limitsOf,
  setIdentity,
  subtractMultiple,
  tabulate,
  UNROLLED,
  unitFor,
} from "./vectors.ts";

// Reflections `I - scale v vᵀ`, in LAPACK's form and with its signs. They act on rows here, which are contiguous: row
// `j` of a matrix of reflections holds `v` after its diagonal, and `v` is 1 on the diagonal and 0 before it.

/** How many reflections are applied together, by products. */
const PANEL = 16;

// A longer sum is taken in blocks, so that its error does not grow with its length.
const SUM_BLOCK = 1024;

function longDot(p: ProcedureWriter, x: Vector, y: Vector, count: Term): Term {
  const total = p.let(termOf("f64", 0));
  p.blocks(count, SUM_BLOCK, (i, length) => p.add(total, dot(p, x.from(i), y.from(i), length)));
  return p.let(termOf(x.type, total));
}

/**
 * Replaces `x` by the one element that its reflection leaves, and then `v`. If only that one is not zero, the scale is
 * 0.
 */
const makeReflection = procedure("make_reflection", (p, x: Vector, length: Term, scale: Vector) => {
  const tail = x.from(1);
  const count = p.let(length.sub(1));
  const head = p.let(x.at(0));
  const squares = p.let(longDot(p, tail, tail, count));
  const unit = p.let(termOf(x.type, 1));
  const needed = p.let(count.gt(0));
  const safe = 2 ** (limitsOf(x.type).maxExponent / 2);
  const isOrdinary = squares.gt(1 / safe).and(squares.add(head.square()).lt(safe));
  p.if(needed.and(isOrdinary.not()), () => {
    const largest = largestOf(p, tail, count);
    p.set(needed, largest.ne(0));
    p.set(unit, unitFor(p, largest.max(head.abs())));
    p.set(head, head.div(unit));
    divide(p, tail, unit, count);
    p.set(squares, longDot(p, tail, tail, count));
  });
  p.set(scale.at(0), 0);
  p.if(needed, () => {
    const size = p.let(squares.add(head.square()).sqrt());
    const pivot = p.let(choose(head.lt(0), size, size.neg()));
    p.set(scale.at(0), pivot.sub(head).div(pivot));
    divide(p, tail, head.sub(pivot), count);
    p.set(x.at(0), pivot.mul(unit));
  });
});

// Rows up to this length are not worth setting up loops in SIMD vectors.
const SHORT_ROW = 12;

const reflectShortRows = procedure(
  "reflect_short_rows",
  (p, c: Matrix, rows: Term, v: Vector, length: Term, scale: Term) =>
    p.for(0, rows, (i) => {
      const row = p.view(c.row(i));
      const along = p.let(row.at(0));
      p.for(1, length, (j) => p.add(along, row.at(j).mul(v.at(j))));
      p.set(along, along.mul(scale));
      p.set(row.at(0), row.at(0).sub(along));
      p.for(1, length, (j) => p.set(row.at(j), row.at(j).sub(along.mul(v.at(j)))));
    }),
);

const reflectLongRows = procedure(
  "reflect_long_rows",
  (p, c: Matrix, rows: Term, v: Vector, length: Term, scale: Term) =>
    p.for(0, rows, (i) => {
      const row = p.view(c.row(i));
      const along = p.let(scale.mul(row.at(0).add(longDot(p, row.from(1), v.from(1), length.sub(1)))));
      p.set(row.at(0), row.at(0).sub(along));
      subtractMultiple(p, row.from(1), along, v.from(1), length.sub(1), UNROLLED);
    }),
);

/** Reflects the first `rows` rows of `c`. The first element of `v` is taken to be 1. */
function reflectRows(p: ProcedureWriter, c: Matrix, rows: Term, v: Vector, length: Term, scale: Term): void {
  p.if(scale.ne(0), () =>
    p.if(
      length.le(SHORT_ROW),
      () => reflectShortRows(p, c, rows, v, length, scale),
      () => reflectLongRows(p, c, rows, v, length, scale),
    ),
  );
}

/** The elements of work space for applying up to `count` reflections to a matrix whose sides are at most `side`. */
export const reflectionWorkSize = (side: Dim, count: Dim): Dim =>
  addDims(mulDims(minDim(count, PANEL), addDims(mulDims(side, 3), PANEL)), packingSize(side));

/**
 * Applies `count` reflections to the rows of `c`, the last first if `backward`. A row loses `wⱼ vⱼ` for each, where
 * `wⱼ = scaleⱼ (row·vⱼ - Σᵢ wᵢ vᵢ·vⱼ)` over the earlier ones: two products, and a triangular system between them.
 */
const reflectByPanel = procedure(
  "reflect_by_panel",
  (
    p,
    c: Matrix,
    rows: Term,
    panel: Matrix,
    scales: Vector,
    count: Term,
    length: Term,
    backward: Term,
    isIdentity: Term,
    work: Vector,
  ) => {
    const ordered = (m: Matrix): Matrix => p.view(chooseMatrix(backward, m.upFrom(count.sub(1)), m));
    const scale = p.view(chooseVector(backward, scales.backFrom(count.sub(1)), scales));
    const oneByOne = (): void =>
      p.for(0, count, (step) => {
        const j = p.let(choose(backward, count.sub(step).sub(1), step));
        const top = p.let(choose(isIdentity, j, 0));
        reflectRows(p, c.from(top, j), rows.sub(top), panel.row(j).from(j), length.sub(j), scales.at(j));
      });
    const together = (): void => {
      let free = work;
      const take = (height: Term, width: Term): Matrix => {
        const taken = p.view(free.asMatrix(width));
        free = free.from(height.mul(width));
        return taken;
      };
      const v = take(count, length);
      const overlaps = take(count, count);
      const dots = take(rows, count);
      const weights = take(count, rows);
      const packing = p.view(free);
      tabulate(p, ordered(v), count, length, (j, i) => choose(i.gt(j), panel.at(j, i), i.eq(j)));
      fill(p, overlaps, count.add(rows), count, 0);
      subtractProduct(p, overlaps, v, v.transposed(), count, count, length, packing);
      subtractProduct(p, dots, c, v.transposed(), rows, count, length, packing);
      tabulate(p, overlaps, count, count, (j, i) => overlaps.at(j, i).mul(scale.at(j).neg()));
      tabulate(p, weights, count, rows, (j, i) => dots.at(i, j).mul(scale.at(j).neg()));
      solveLower(p, overlaps, weights, count, rows, 1, packing);
      subtractProduct(p, c, weights.transposed(), v, rows, length, count, packing);
    };
    p.if(rows.min(length).gt(2 * PANEL), together, oneByOne);
  },
);

/**
 * The QR factorisation of the transpose of `a`, in place: Rᵀ on and below the diagonal, and the reflections after it.
 */
export const factorRows = procedure(
  "factor_rows",
  (p, a: Matrix, rows: Term, length: Term, scales: Vector, work: Vector) =>
    p.blocks(rows.min(length), PANEL, (first, count) => {
      const end = p.let(first.add(count));
      p.for(first, end, (j) => {
        const v = a.row(j).from(j);
        makeReflection(p, v, length.sub(j), scales.from(j));
        reflectRows(p, a.from(j.add(1), j), end.sub(j).sub(1), v, length.sub(j), scales.at(j));
      });
      const panel = a.from(first, first);
      reflectByPanel(
        p,
        a.from(end, first),
        rows.sub(end),
        panel,
        scales.from(first),
        count,
        length.sub(first),
        0,
        0,
        work,
      );
    }),
);

/**
 * Multiplies each row of `c`, as a column, by Q. If `c` is an identity, a reflection leaves the rows before its own
 * alone.
 */
export const multiplyByQ = procedure(
  "multiply_by_q",
  (p, c: Matrix, rows: Term, a: Matrix, scales: Vector, count: Term, length: Term, isIdentity: Term, work: Vector) =>
    p.blocks(count, PANEL, (done, size) => {
      const first = p.let(count.sub(done).sub(size));
      const top = p.let(choose(isIdentity, first, 0));
      const panel = a.from(first, first);
      reflectByPanel(
        p,
        c.from(top, first),
        rows.sub(top),
        panel,
        scales.from(first),
        size,
        length.sub(first),
        1,
        isIdentity,
        work,
      );
    }),
);

/** Qᵀ of `n` columns, where reflection `j` begins at column `j + 1`, as it does in a reduction to a band. */
export function formShiftedQ(p: ProcedureWriter, q: Matrix, a: Matrix, scales: Vector, n: Term, work: Vector): void {
  const rest = p.let(n.sub(1));
  setIdentity(p, q, n, n);
  multiplyByQ(p, q.from(1, 1), rest, a.from(0, 1), scales, rest, rest, 1, work);
}

/** `y += a v`, where `a` is symmetric, and given by its upper triangle. */
const addSymmetricProduct = procedure("add_symmetric_product", (p, y: Vector, a: Matrix, v: Vector, n: Term) =>
  p.for(0, n, (i) => {
    const next = p.let(i.add(1));
    const vectors = [a.row(i), v, y].map((x) => x.from(next));
    const options = { scalars: [v.at(i)], unroll: UNROLLED };
    const sum = acrossLanes(p, vectors, n.sub(next), options, ([place, vj, yj], [vi]) => {
      const entry = p.let(place);
      p.add(yj, entry.mul(vi));
      return entry.mul(vj);
    });
    p.add(y.at(i), sum.add(a.at(i, i).mul(v.at(i))));
  }),
);

/** `a -= v yᵀ + y vᵀ`, in the upper triangle. */
const subtractRankTwo = procedure("subtract_rank_two", (p, a: Matrix, v: Vector, y: Vector, n: Term) =>
  p.for(0, n, (i) => {
    const vectors = [a.row(i), v, y].map((x) => x.from(i));
    const options = { scalars: [v.at(i), y.at(i)], unroll: UNROLLED };
    acrossLanes(p, vectors, n.sub(i), options, ([entry, vj, yj], [vi, yi]) => {
      p.set(entry, entry.sub(vi.mul(yj).add(yi.mul(vj))));
      return undefined;
    });
  }),
);

/**
 * Reduces the upper triangle of a symmetric `a` to the diagonal `d` and the superdiagonal `e`, and leaves the
 * reflections in it.
 */
export const tridiagonalize = procedure(
  "tridiagonalize",
  (p, a: Matrix, n: Term, d: Vector, e: Vector, scales: Vector, y: Vector) => {
    p.for(1, n, (next) => {
      const j = p.let(next.sub(1));
      const length = p.let(n.sub(next));
      const v = p.view(a.row(j).from(next));
      makeReflection(p, v, length, scales.from(j));
      p.set(e.at(j), v.at(0));
      const scale = p.let(scales.at(j));
      p.if(scale.ne(0), () => {
        p.set(v.at(0), 1);
        p.for(0, length, (i) => p.set(y.at(i), 0));
        addSymmetricProduct(p, y, a.from(next, next), v, length);
        p.for(0, length, (i) => p.set(y.at(i), y.at(i).mul(scale)));
        subtractMultiple(p, y, dot(p, y, v, length).mul(scale).mul(0.5), v, length);
        subtractRankTwo(p, a.from(next, next), v, y, length);
      });
    });
    p.for(0, n, (i) => p.set(d.at(i), a.at(i, i)));
  },
);

/** Reflects the first `columns` columns of `c`. `y` is work space. */
const reflectColumns = procedure(
  "reflect_columns",
  (p, c: Matrix, columns: Term, v: Vector, length: Term, scale: Term, y: Vector) => {
    p.for(0, columns, (j) => p.set(y.at(j), 0));
    p.for(0, length, (i) => subtractMultiple(p, y, v.at(i).neg(), c.row(i), columns, UNROLLED));
    p.for(0, length, (i) => subtractMultiple(p, c.row(i), v.at(i).mul(scale), y, columns, UNROLLED));
  },
);

/**
 * Reduces a square `a` to the diagonal `d` and the superdiagonal `e`. The reflections from the right are left in it.
 */
export const bidiagonalize = procedure(
  "bidiagonalize",
  (p, a: Matrix, n: Term, d: Vector, e: Vector, left: Matrix, leftScales: Vector, rightScales: Vector, y: Vector) =>
    p.for(0, n, (j) => {
      const next = p.let(j.add(1));
      const rest = p.let(n.sub(next));
      const u = p.view(left.row(j).from(j));
      p.for(j, n, (i) => p.set(left.at(j, i), a.at(i, j)));
      makeReflection(p, u, n.sub(j), leftScales.from(j));
      p.set(d.at(j), u.at(0));
      p.set(u.at(0), 1);
      p.if(rest.gt(0), () => {
        const v = p.view(a.row(j).from(next));
        p.if(leftScales.at(j).ne(0), () => reflectColumns(p, a.from(j, next), rest, u, n.sub(j), leftScales.at(j), y));
        makeReflection(p, v, rest, rightScales.from(j));
        p.set(e.at(j), v.at(0));
        reflectRows(p, a.from(next, next), rest, v, rest, rightScales.at(j));
      });
    }),
);
