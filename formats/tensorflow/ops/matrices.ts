import { maxDim } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { np, tf } from "../../../library/namespaces.ts";
import { numbersOf, scalarSizeOf } from "../../imported/known.ts";
import { requireRank } from "../../imported/required-inputs.ts";
import type { TfNode, TfOp, TfOps } from "./node.ts";

/** Refuses all diagonals but the main one. */
function checkMain(node: TfNode, offsets: Tensor | undefined): void {
  const given = offsets ? numbersOf(offsets) : [];
  if (given.some((k) => k !== 0)) {
    fail("unsupported", `${node.op} is imported only for k = 0, but got ${given.join(", ")}.`);
  }
}

const diag: TfOp = ([diagonal, k, ...given], node) => {
  checkMain(node, k);
  if (given.length === 0) return tf.MatrixDiag(diagonal);
  requireRank("diagonal", diagonal, 1, Infinity);
  const [rows, columns] = given
    .slice(0, 2)
    .map((count) => maxDim(scalarSizeOf(count, "a size"), diagonal.shape[diagonal.ndim - 1]));
  return tf.MatrixSetDiag(np.broadcastTo(given[2], [...diagonal.shape.slice(0, -1), rows, columns]), diagonal);
};

const diagPart: TfOp = ([x, k], node) => {
  checkMain(node, k);
  return tf.MatrixDiagPart(x);
};

const setDiag: TfOp = ([x, diagonal, k], node) => {
  checkMain(node, k);
  return tf.MatrixSetDiag(x, diagonal);
};

const bandPart: TfOp = ([x, lower, upper]) => tf.MatrixBandPart(x, lower, upper);

export const MATRICES: TfOps = {
  BatchMatrixBandPart: bandPart,
  BatchMatrixDiag: diag,
  BatchMatrixDiagPart: diagPart,
  BatchMatrixSetDiag: setDiag,
  Diag: ([x]) => np.diag(x.ravel()).reshape([...x.shape, ...x.shape]),
  MatrixBandPart: bandPart,
  MatrixDiag: diag,
  MatrixDiagPart: diagPart,
  MatrixDiagPartV2: diagPart,
  MatrixDiagPartV3: diagPart,
  MatrixDiagV2: diag,
  MatrixDiagV3: diag,
  MatrixSetDiag: setDiag,
  MatrixSetDiagV2: setDiag,
  MatrixSetDiagV3: setDiag,
};
