// Factorisations and triangular solves, by LAPACK's algorithms. There is only one candidate.
//
//   for each matrix of the batch
//     call the procedure for the op, with views of its operands and results
//
//   elimination.ts    recursive Cholesky, LU and substitution
//   householder.ts    blocked QR, and the reductions to a band
//   spectra.ts        `eigh` and `svd`, by the QR iteration on that band (qr-iteration.ts)
//
// A procedure is a wasm function that takes sizes and strided views as arguments, so one copy serves every shape.
// Procedures are written in a small embedded language (`terms.ts`, `procedure.ts`). They beat the op's portable body,
// a loop over masked whole matrices, because most of their work is one tiled product that updates part of a matrix in
// place (`multiply.ts`).

import { type Dim, maxDim, minDim, mulDims, productOf } from "../../ir/dim.ts";
import type { Operation } from "../../ir/graph.ts";
import type { Shape } from "../../ir/types.ts";
import type { LinalgKernel } from "../../kernels/kernel.ts";
import { type Buffer, scalarTypeOf } from "../../loops/expr.ts";
import { ZERO } from "../../loops/index-math.ts";
import { type LinalgName, solveFormOf } from "../../ops/primitives/composite/linalg.ts";
import type { WasmFamily } from "../family.ts";
import { cholesky, lu, solveLower } from "./elimination.ts";
import { factorRows, multiplyByQ, reflectionWorkSize } from "./householder.ts";
import { packingSize } from "./multiply.ts";
import { ProcedureWriter } from "./procedure.ts";
import { eigh, svd } from "./spectra.ts";
import { int, type Matrix, type NumberType, type Term, Vector } from "./terms.ts";
import { copy, setIdentity } from "./vectors.ts";
import { MatrixWorkSpace } from "./work-space.ts";

/** One matrix of a batch. */
interface BatchMatrix {
  readonly matrix: Matrix;
  readonly height: Dim;
  readonly width: Dim;
  /** False for a result that nothing reads, which need not be written. */
  readonly wanted: boolean;
}

type LinalgAlgorithm = (
  p: ProcedureWriter,
  space: MatrixWorkSpace,
  operands: BatchMatrix[],
  results: BatchMatrix[],
  op: Operation,
) => void;

const sizesOf = (space: MatrixWorkSpace, { height, width }: BatchMatrix): [Term, Term] => [
  space.size(height),
  space.size(width),
];
const longerSide = ({ height, width }: BatchMatrix): Dim => maxDim(height, width);
const packingFor = (space: MatrixWorkSpace, x: BatchMatrix): Vector =>
  space.vector(x.matrix.type, packingSize(longerSide(x)));
const reflectionWorkFor = (space: MatrixWorkSpace, x: BatchMatrix): Vector =>
  space.vector(x.matrix.type, reflectionWorkSize(longerSide(x), minDim(x.height, x.width)));

/** The columns of `x` as the rows of a matrix in the work space. */
function columnsOf(p: ProcedureWriter, space: MatrixWorkSpace, x: BatchMatrix): Matrix {
  const columns = space.matrix(x.matrix.type, x.width, x.height);
  copy(p, columns.transposed(), x.matrix, ...sizesOf(space, x));
  return columns;
}

const METHODS: Record<LinalgName, LinalgAlgorithm> = {
  "linalg.cholesky": (p, space, [a], [l]) =>
    cholesky(p, a.matrix, l.matrix, space.size(a.height), packingFor(space, a)),

  "linalg.lu": (p, space, [a], [packed, order, parity]) => {
    copy(p, packed.matrix, a.matrix, ...sizesOf(space, a));
    lu(p, packed.matrix, order.matrix.column(0), parity.matrix.column(0), ...sizesOf(space, a), packingFor(space, a));
  },

  "linalg.triangular_solve": (p, space, [a, b], [x], op) => {
    const { unitDiagonal, transposed } = solveFormOf(op.attributes);
    const [n, columns] = sizesOf(space, x);
    copy(p, x.matrix, b.matrix, n, columns);
    // With its rows and its columns in reverse, the transpose is a lower triangle too.
    const last = n.sub(1);
    const lower = transposed ? a.matrix.upFrom(last).transposed().upFrom(last) : a.matrix;
    const unknowns = transposed ? x.matrix.upFrom(last) : x.matrix;
    solveLower(p, lower, unknowns, n, columns, Number(unitDiagonal), packingFor(space, x));
  },

  "linalg.householder": (p, space, [a], [packed, scales]) => {
    const [m, n] = sizesOf(space, a);
    const columns = columnsOf(p, space, a);
    factorRows(p, columns, n, m, scales.matrix.column(0), reflectionWorkFor(space, a));
    copy(p, packed.matrix, columns.transposed(), m, n);
  },

  "linalg.householder_product": (p, space, [packed, scales], [q]) => {
    const [m, width] = sizesOf(space, q);
    const reflections = columnsOf(p, space, packed);
    const columns = space.matrix(q.matrix.type, q.width, q.height);
    const count = space.size(scales.height);
    setIdentity(p, columns, width, m);
    multiplyByQ(p, columns, width, reflections, scales.matrix.column(0), count, m, 1, reflectionWorkFor(space, packed));
    copy(p, q.matrix, columns.transposed(), m, width);
  },

  "linalg.eigh": (p, space, [a], [values, vectors]) =>
    eigh(p, space, a.height, a.matrix, values.matrix.column(0), vectors?.wanted ? vectors.matrix : undefined),

  "linalg.svd": (p, space, [a], [values, ...sides]) => {
    const [u, v] = sides.map((side) => (side.wanted ? { target: side.matrix, count: side.width } : undefined));
    svd(p, space, [a.height, a.width], a.matrix, values.matrix.column(0), u, v);
  },
};

/**
 * Which matrix of an operand belongs to the example `number`. Its batch has the sizes `own`, along the `axes` of
 * `batch`.
 */
function positionIn(space: MatrixWorkSpace, number: Term, batch: Shape, own: Shape, axes: readonly number[]): Term {
  return axes.reduce((position, axis, i) => {
    const index = number.div(space.size(productOf(batch.slice(axis + 1))));
    return position.mul(space.size(own[i])).add(index.rem(space.size(own[i])));
  }, int(0));
}

export const linalg: WasmFamily<LinalgKernel, object> = {
  name: "linalg",
  kinds: ["linalg"],
  candidates: () => [{}],
  cost: () => 0,
  describe: () => "blocked procedures, one matrix at a time",
  emit(_, { name, ops: [op], operands, results, isResultUsed: wanted }, { e, work }) {
    const p = new ProcedureWriter(e.w, e.local);
    const space = new MatrixWorkSpace(e, work);
    const batchMatrixOf = (buffer: Buffer, shape: Shape, position: Term, isWanted: boolean): BatchMatrix => {
      const [height, width] = shape.slice(-2);
      const all = new Vector(scalarTypeOf(buffer.dtype) as NumberType, space.term(e.address(buffer, ZERO, "first")));
      const start = p.let(all.from(position.mul(space.size(mulDims(height, width)))).address);
      return { matrix: new Vector(all.type, start).asMatrix(space.size(width)), height, width, wanted: isWanted };
    };
    const batch = op.results[0].type.shape.slice(0, -2);
    p.for(0, space.size(productOf(batch)), (number) => {
      const inputs = op.inputs.map(({ type: { shape } }, i) => {
        const axes = name === "linalg.triangular_solve" && i === 0 && solveFormOf(op.attributes).batchAxes;
        const position = axes ? positionIn(space, number, batch, shape, axes) : number;
        return batchMatrixOf(operands[i], shape, position, true);
      });
      const outputs = op.results.map(({ type }, i) => batchMatrixOf(results[i], type.shape, number, wanted[i]));
      METHODS[name](p, space, inputs, outputs, op);
    });
    e.push(...p.statements);
    return space.bytes;
  },
};
