import { isFloat } from "../../../../compiler/ir/dtype.ts";
import { fail } from "../../../../compiler/ir/location.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { linalg, np } from "../../../../library/namespaces.ts";
import { checkBroadcastable } from "../../../../library/primitives/views.ts";
import { add, broadcastInto, einsum, matmul } from "../../../imported/broadcasting.ts";
import type { OnnxNode, OnnxOps } from "../node.ts";

export const transposedIf = (x: Tensor, wanted: number): Tensor => (wanted && x.ndim > 1 ? np.swapaxes(x, -1, -2) : x);

/** `x * factor`. Integers are converted to float64 if the factor is fractional. */
export function scaled(x: Tensor, factor: number): Tensor {
  if (factor === 1) return x;
  return isFloat(x.dtype) || Number.isInteger(factor) ? x.mul(factor) : x.astype("float64").mul(factor);
}

export function gemm([a, b, c]: readonly Tensor[], node: OnnxNode): Tensor {
  if (a.ndim !== 2 || b.ndim !== 2) {
    fail("shape-mismatch", `It multiplies matrices, but got ${a.ndim} and ${b.ndim} axes.`);
  }
  const product = transposedIf(a, node.int("transA", 0)).matmul(transposedIf(b, node.int("transB", 0)));
  const y = scaled(product, node.float("alpha", 1));
  const beta = node.float("beta", 1);
  if (!c || beta === 0) return y.astype(a.dtype);
  return y.add(scaled(checkBroadcastable("Gemm", "C", broadcastInto(c, y.shape), y.shape), beta)).astype(a.dtype);
}

/** `x` with a bias added, if there is one. */
export const addBias = (x: Tensor, bias: Tensor | undefined): Tensor => (bias ? add(x, bias) : x);

export const PRODUCTS: OnnxOps = {
  Det: { opsets: [11, 29], run: ([x]) => linalg.det(x) },
  Einsum: {
    opsets: [12, 27],
    attributes: ["equation"],
    requiredInputs: "all",
    run: (operands, node) => einsum(node.string("equation"), operands).astype(operands[0].dtype),
  },
  Gemm: {
    opsets: [1, 28],
    attributes: ["alpha", "beta", "transA", "transB"],
    // The bias is always broadcast.
    ignoredAttributes: ["broadcast"],
    requiredInputs: [0, 1],
    run: gemm,
  },
  MatMul: { opsets: [1, 29], requiredInputs: [0, 1], run: ([a, b]) => matmul(a, b) },
};
