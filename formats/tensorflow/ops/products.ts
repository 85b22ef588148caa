import { workingDType } from "../../../compiler/ir/dtype.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import { np } from "../../../library/namespaces.ts";
import { einsum, matmul } from "../../imported/broadcasting.ts";
import type { TfOp, TfOps } from "./node.ts";

const transposed = (x: Tensor, wanted: boolean): Tensor => (wanted ? np.swapaxes(x, -1, -2) : x);
const adjoint = (x: Tensor, wanted: boolean): Tensor => (wanted ? np.conj(transposed(x, true)) : x);

const batchMatMul: TfOp = ([x, y], node) => {
  const [a, b] = [x, y].map((operand) => operand.astype(workingDType(node.dtype("Tout", x.dtype))));
  return matmul(adjoint(a, node.bool("adj_x", false)), adjoint(b, node.bool("adj_y", false)));
};

export const PRODUCTS: TfOps = {
  BatchMatMul: batchMatMul,
  BatchMatMulV2: batchMatMul,
  BatchMatMulV3: batchMatMul,
  Einsum: (operands, node) => einsum(node.string("equation"), operands),
  MatMul: ([a, b], node) =>
    transposed(a, node.bool("transpose_a", false)).matmul(transposed(b, node.bool("transpose_b", false))),
};
