import { subtractProduct } from "./multiply.ts";
import { type Procedure, type ProcedureWriter, procedure } from "./procedure.ts";
import { choose, int, type Matrix, type Term, termOf, type Vector } from "./terms.ts";
import { acrossLanes, fill, subtractMultiple, subtractRows, tabulate } from "./vectors.ts";

// Substitution, Cholesky and LU. Each splits its matrix in two and calls itself, so nearly all the work is in products.

// A split is at a multiple of this, which is whole tiles. Up to this many columns of LU, or twice as many rows of a
// triangle, a product would not repay its packing.
const LEAF = 8;

const halfOf = (p: ProcedureWriter, n: Term): Term =>
  p.let(
    n
      .add(2 * LEAF - 1)
      .div(2 * LEAF)
      .mul(LEAF),
  );

/** Replaces `x` by the solution of `l y = x`. It reads the lower triangle of `l`, which may have any steps. */
export const solveLower: Procedure<
  [l: Matrix, x: Matrix, n: Term, columns: Term, unitDiagonal: Term, packing: Vector]
> = procedure("solve_lower", (p, l, x, n, columns, unitDiagonal, packing) =>
  p.if(
    n.le(2 * LEAF),
    () =>
      p.for(0, n, (i) => {
        const divisor = p.let(choose(unitDiagonal.not(), l.at(i, i), 1));
        subtractRows(p, p.view(x.row(i)), p.view(l.row(i)), x, i, columns, divisor);
      }),
    () => {
      const half = halfOf(p, n);
      solveLower(p, l, x, half, columns, unitDiagonal, packing);
      subtractProduct(p, x.from(half, 0), l.from(half, 0), x, n.sub(half), columns, half, packing);
      solveLower(p, l.from(half, half), x.from(half, 0), n.sub(half), columns, unitDiagonal, packing);
    },
  ),
);

// The update of a symmetric matrix is taken in strips of this many columns, each down to the diagonal.
const STRIP = 32;

/** Replaces the upper triangle of `u` by the factor with `uᵀ u = a`. It spoils the lower triangle. */
export const factorUpper: Procedure<[u: Matrix, n: Term, packing: Vector]> = procedure(
  "factor_upper",
  (p, u, n, packing) =>
    p.if(
      n.le(2 * LEAF),
      () =>
        p.for(0, n, (i) => {
          const above = p.view(u.column(i));
          const squares = p.let(termOf(u.type, 0));
          p.for(0, i, (k) => p.add(squares, above.at(k).square()));
          const root = p.let(above.at(i).sub(squares).sqrt());
          p.set(above.at(i), root);
          const next = p.let(i.add(1));
          subtractRows(p, p.view(u.row(i).from(next)), above, p.view(u.from(0, next)), i, p.let(n.sub(next)), root);
        }),
      () => {
        const half = halfOf(p, n);
        const right = u.from(0, half);
        const corner = u.from(half, half);
        factorUpper(p, u, half, packing);
        solveLower(p, u.transposed(), right, half, n.sub(half), 0, packing);
        p.blocks(n.sub(half), STRIP, (j, count) =>
          subtractProduct(
            p,
            corner.from(0, j),
            right.transposed(),
            right.from(0, j),
            j.add(count),
            count,
            half,
            packing,
          ),
        );
        factorUpper(p, corner, n.sub(half), packing);
      },
    ),
);

/** The lower factor of the lower triangle of `a`. It is NaN unless `a` is positive definite. */
export const cholesky = procedure("cholesky", (p, a: Matrix, l: Matrix, n: Term, packing: Vector) => {
  // The update of a strip also reads below the diagonal, where stale bytes could be slow subnormals.
  p.if(n.gt(2 * LEAF), () => fill(p, l, n, n, 0));
  p.for(0, n, (i) => {
    const row = p.view(l.row(i));
    const column = p.view(a.column(i));
    p.for(i, n, (j) => p.set(row.at(j), column.at(j)));
  });
  factorUpper(p, l, n, packing);
  const valid = p.let(int(1));
  p.for(0, n, (i) => p.set(valid, valid.and(l.at(i, i).gt(0))));
  p.for(0, n, (i) => {
    const row = p.view(l.row(i));
    const column = p.view(l.column(i));
    p.for(i.add(1), n, (j) => {
      p.set(column.at(j), row.at(j));
      p.set(row.at(j), 0);
    });
  });
  p.if(valid.not(), () => tabulate(p, l, n, n, (i, j) => choose(j.gt(i), l.at(i, j), Number.NaN)));
});

/**
 * Eliminates the columns from `first` to before `end`, one at a time. Whole rows are swapped, but only those columns
 * updated.
 */
const eliminatePanel = procedure(
  "eliminate_panel",
  (p, a: Matrix, order: Vector, parity: Vector, rows: Term, columns: Term, first: Term, end: Term) =>
    p.for(first, end, (j) => {
      const column = p.view(a.column(j));
      const best = p.let(j);
      const largest = p.let(column.at(j).abs());
      // As in `argmax`, the first NaN wins.
      p.for(j.add(1), rows, (i) =>
        p.if(column.at(i).abs().le(largest).not().and(largest.eq(largest)), () => {
          p.set(best, i);
          p.set(largest, column.at(i).abs());
        }),
      );
      p.if(best.ne(j), () => {
        acrossLanes(p, [a.row(j), a.row(best)], columns, {}, ([x, y]) => void p.swap(x, y));
        p.swap(order.at(j), order.at(best));
        p.set(parity.at(0), parity.at(0).neg());
      });
      const pivot = p.let(choose(largest.ne(0), column.at(j), 1));
      const pivotRow = p.view(a.row(j).from(j.add(1)));
      p.for(j.add(1), rows, (i) => {
        const multiplier = p.let(column.at(i).div(pivot));
        p.set(column.at(i), multiplier);
        subtractMultiple(p, a.row(i).from(j.add(1)), multiplier, pivotRow, end.sub(j).sub(1));
      });
    }),
);

/**
 * Brings the columns from `middle` to before `end` up to date with the elimination of those from `first` to before
 * `middle`.
 */
function updateRight(p: ProcedureWriter, a: Matrix, rows: Term, [first, middle, end]: Term[], packing: Vector): void {
  const upper = a.from(first, middle);
  const depth = middle.sub(first);
  const columns = end.sub(middle);
  solveLower(p, a.from(first, first), upper, depth, columns, 1, packing);
  subtractProduct(p, a.from(middle, middle), a.from(middle, first), upper, rows.sub(middle), columns, depth, packing);
}

const eliminate: Procedure<
  [a: Matrix, order: Vector, parity: Vector, rows: Term, columns: Term, first: Term, end: Term, packing: Vector]
> = procedure("eliminate", (p, a, order, parity, rows, columns, first, end, packing) =>
  p.if(
    end.sub(first).le(LEAF),
    () => eliminatePanel(p, a, order, parity, rows, columns, first, end),
    () => {
      const middle = p.let(first.add(halfOf(p, end.sub(first))));
      eliminate(p, a, order, parity, rows, columns, first, middle, packing);
      updateRight(p, a, rows, [first, middle, end], packing);
      eliminate(p, a, order, parity, rows, columns, middle, end, packing);
    },
  ),
);

/** LU with partial pivoting, in place. A column with no pivot is passed over, and leaves a zero in U. */
export const lu = procedure(
  "lu",
  (p, a: Matrix, order: Vector, parity: Vector, rows: Term, columns: Term, packing: Vector) => {
    p.for(0, rows, (i) => p.set(order.at(i), i));
    p.set(parity.at(0), 1);
    eliminate(p, a, order, parity, rows, columns, 0, rows.min(columns), packing);
    p.if(columns.gt(rows), () => updateRight(p, a, rows, [int(0), rows, columns], packing));
  },
);
