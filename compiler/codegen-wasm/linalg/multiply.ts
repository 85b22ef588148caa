import { addDims, type Dim, minDim, mulDims } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import { VECTOR_BYTES } from "../instructions.ts";
import { type ProcedureWriter, procedure } from "./procedure.ts";
import {
  bytesOf,
  lanesOf,
  type Matrix,
  memoryAt,
  type NumberType,
  Term,
  termOf,
  type Vector,
  vectorOf,
} from "./terms.ts";
import { copy, fill } from "./vectors.ts";

// The product that the blocked algorithms spend their time in. Unlike a matmul it updates part of a matrix in place,
// from other parts, and its sizes change from one call to the next.

// 8 accumulators and their operands fit V8's 15 vector registers on x64.
const TILE = { rows: 4, vectors: 2 };

// The right factor is packed a block at a time, which stays in L2. Sums are taken in blocks of the same depth.
const BLOCK = { depth: 128, columns: 128 };

const tileColumns = (type: NumberType): number => TILE.vectors * lanesOf(type);

/** The elements of work space that `subtractProduct` needs for a right factor whose sides are at most `side`. */
export function packingSize(side: Dim): Dim {
  const widest = tileColumns("f32");
  const panels = mulDims(minDim(side, BLOCK.depth), addDims(minDim(side, BLOCK.columns), widest));
  return addDims(panels, TILE.rows * widest);
}

const multiplyAdd = (a: Term, b: Term, sum: Term): Term =>
  new Term(sum.type, (w) => w.multiplyAdd(a.code(w), b.code(w), sum.code(w), sum.type as "f32x4" | "f64x2"));

/**
 * The sums of one tile: the first `rows` rows of `a`, times a packed panel. The last row stands in for any that are
 * missing.
 */
function sumTile(p: ProcedureWriter, a: Matrix, rows: Term, panel: Vector, depth: Term): Term[][] {
  const type = vectorOf(a.type);
  const splat = a.type === "f64" ? "v128.load64_splat" : "v128.load32_splat";
  const starts = range(0, TILE.rows).map((i) => p.let(a.row(rows.sub(1).min(i)).address));
  const sums = starts.map(() => range(0, TILE.vectors).map(() => p.let(termOf(type, 0))));
  const step = p.let(panel.address);
  const end = p.let(step.add(depth.mul(TILE.vectors * VECTOR_BYTES)));
  p.while(step.ne(end), () => {
    const vectors = range(0, TILE.vectors).map((j) => p.let(memoryAt(type, step, j * VECTOR_BYTES)));
    for (const [i, start] of starts.entries()) {
      const factor = p.let(new Term(type, (w) => w.access(splat, start.code(w), 0)));
      for (const [j, vector] of vectors.entries()) p.set(sums[i][j], multiplyAdd(factor, vector, sums[i][j]));
      p.add(start, a.columnStep);
    }
    p.add(step, TILE.vectors * VECTOR_BYTES);
  });
  return sums;
}

/** One row of tiles. A tile at an edge of `c` goes through `spare`. */
const subtractTiles = procedure(
  "subtract_tiles",
  (p, c: Matrix, a: Matrix, panels: Vector, spare: Vector, rows: Term, columns: Term, depth: Term) => {
    const width = tileColumns(c.type);
    p.blocks(columns, width, (first, count) => {
      const sums = sumTile(p, a, rows, panels.from(first.mul(depth)), depth);
      const eachVector = (tile: Matrix, value: (old: Term, sum: Term) => Term): void => {
        for (const [i, line] of sums.entries()) {
          const address = p.let(tile.row(i).address);
          const places = line.map((sum, j) => memoryAt(sum.type, address, j * VECTOR_BYTES));
          for (const [j, place] of places.entries()) p.set(place, value(place, line[j]));
        }
      };
      const tile = c.from(0, first);
      const edge = spare.asMatrix(width);
      p.if(
        rows.eq(TILE.rows).and(count.eq(width)),
        () => eachVector(tile, (old, sum) => old.sub(sum)),
        () => {
          eachVector(edge, (_, sum) => sum);
          p.for(0, rows, (i) => p.for(0, count, (j) => p.set(tile.at(i, j), tile.at(i, j).sub(edge.at(i, j)))));
        },
      );
    });
  },
);

/** Copies `count` columns of `b` into one panel, whose other columns are zero. */
const packPanel = procedure("pack_panel", (p, panel: Vector, b: Matrix, depth: Term, count: Term) => {
  const width = tileColumns(b.type);
  const packed = panel.asMatrix(width);
  p.if(
    count.eq(width),
    () =>
      p.for(0, depth, (i) => {
        const source = p.view(b.row(i));
        const target = p.let(packed.row(i).address);
        for (const j of range(0, width)) p.set(memoryAt(b.type, target, j * bytesOf(b.type)), source.at(j));
      }),
    () => {
      fill(p, packed, depth, width, 0);
      copy(p, packed, b, depth, count);
    },
  );
});

/** `c -= a b`. The rows of `c` are contiguous, and the factors may have any steps. */
export const subtractProduct = procedure(
  "subtract_product",
  (p, c: Matrix, a: Matrix, b: Matrix, rows: Term, columns: Term, depth: Term, packing: Vector) => {
    const width = tileColumns(c.type);
    const panels = packing.from(TILE.rows * width);
    p.blocks(depth, BLOCK.depth, (term, terms) =>
      p.blocks(columns, BLOCK.columns, (column, span) => {
        p.blocks(span, width, (j, count) =>
          packPanel(p, panels.from(j.mul(terms)), b.from(term, column.add(j)), terms, count),
        );
        p.blocks(rows, TILE.rows, (row, count) =>
          subtractTiles(p, c.from(row, column), a.from(row, term), panels, packing, count, span, terms),
        );
      }),
    );
  },
);
