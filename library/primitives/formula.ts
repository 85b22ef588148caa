import type { DType } from "../../compiler/ir/dtype.ts";
import { workingDType } from "../../compiler/ir/dtype.ts";
import { expectingNaN } from "../../compiler/ir/location.ts";
import { type FormulaName, spellOut } from "../../compiler/ops/formulas/index.ts";
import { type Algebra, Term } from "../../compiler/ops/formulas/term.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { composite } from "./composite.ts";
import { aligned, checkKind } from "./pointwise.ts";
import { reshape, withRank } from "./views.ts";

const onTensors = (dtype: DType): Algebra<Tensor> => ({
  dtype: workingDType(dtype),
  scalar: (value, type) => toTensor("np.full", value, type),
  op: apply,
  call: (name, operands) => named(name as FormulaName, operands),
});

function named(name: FormulaName, operands: readonly Tensor[]): Tensor {
  const { dtype } = operands[0];
  const algebra = onTensors(dtype);
  // Under vmap, operands of one rank stay aligned.
  const rank = Math.max(...operands.map((x) => x.ndim));
  const inputs = operands.map((x) => reshape(x, withRank(x.type.shape, rank)));
  return composite(name, inputs, {}, (...parameters) => {
    const wide = parameters.map((x) => cast(x, algebra.dtype));
    return cast(spellOut(algebra, name, wide), dtype);
  });
}

/** The elementwise function `name` of `operands`, which are promoted to one real float dtype. */
export function formula(caller: string, name: FormulaName, ...operands: TensorLike[]): Tensor {
  const inputs = aligned(caller, operands, "float");
  checkKind(caller, inputs[0], ["float"]);
  // A formula works out every branch, and those not taken may be NaN.
  return expectingNaN(() => named(name, inputs));
}

/** Whether the sign bit of each element of the float tensor `x` is set. */
export function signBit(x: Tensor): Tensor {
  const algebra = onTensors(x.dtype);
  return new Term(algebra, cast(x, algebra.dtype)).signBit().value as Tensor;
}
