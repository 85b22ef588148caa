import type { DType } from "../../compiler/ir/dtype.ts";
import { workingDType } from "../../compiler/ir/dtype.ts";
import { expectingNaN } from "../../compiler/ir/location.ts";
import { expandFormula, type FormulaName } from "../../compiler/ops/formulas/index.ts";
import { type Algebra, FormulaTerm } from "../../compiler/ops/formulas/term.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { composite } from "./composite.ts";
import { checkKind, promoteOperands } from "./pointwise.ts";
import { reshape, withRank } from "./views.ts";

// Applies the formulas of `compiler/ops/formulas/`, such as `arctan2` and `gammaln`, to tensors. Each becomes one
// composite op.

const tensorAlgebra = (dtype: DType): Algebra<Tensor> => ({
  dtype: workingDType(dtype),
  scalar: (value, type) => toTensor("np.full", value, type),
  op: apply,
  call: (name, operands) => formulaComposite(name as FormulaName, operands),
});

function formulaComposite(name: FormulaName, operands: readonly Tensor[]): Tensor {
  const { dtype } = operands[0];
  const algebra = tensorAlgebra(dtype);
  // Give the operands the same rank, so that their axes stay aligned when `vmap` adds one in front.
  const rank = Math.max(...operands.map((x) => x.ndim));
  const inputs = operands.map((x) => reshape(x, withRank(x.type.shape, rank)));
  return composite(name, inputs, {}, (...parameters) => {
    const wide = parameters.map((x) => cast(x, algebra.dtype));
    return cast(expandFormula(algebra, name, wide), dtype);
  });
}

/** Applies the elementwise formula `name` to `operands`, which are promoted to one real float dtype. */
export function formula(caller: string, name: FormulaName, ...operands: TensorLike[]): Tensor {
  const inputs = promoteOperands(caller, operands, "float");
  checkKind(caller, inputs[0], ["float"]);
  // A formula evaluates all of its branches, and those not taken may be NaN.
  return expectingNaN(() => formulaComposite(name, inputs));
}

/** Returns whether the sign bit of each element of the float tensor `x` is set. */
export function signBit(x: Tensor): Tensor {
  const algebra = tensorAlgebra(x.dtype);
  return new FormulaTerm(algebra, cast(x, algebra.dtype)).signBit().value as Tensor;
}
