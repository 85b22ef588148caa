import { SymbolicDim } from "../../../compiler/ir/dim.ts";
import { isFloat } from "../../../compiler/ir/dtype.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { axesOf, sameShape } from "../../../compiler/ir/types.ts";
import { checkFlag, checkOptions } from "../../core/arguments.ts";
import { withTrace } from "../../core/dispatch.ts";
import { promote, toTensor } from "../../core/operands.ts";
import { Tensor, type TensorLike } from "../../core/tensor.ts";
import { filled, op, promoteOperands } from "../../primitives/pointwise.ts";
import { reduce } from "../../primitives/reduce.ts";
import { real } from "./complex.ts";

/** Returns `x == y`. */
export const equal = (x: TensorLike, y: TensorLike): Tensor => op("eq", ...promoteOperands("np.equal", [x, y]));

/** Returns `x != y`. */
export const notEqual = (x: TensorLike, y: TensorLike): Tensor => op("ne", ...promoteOperands("np.notEqual", [x, y]));

/** Returns `x < y`. */
export const less = (x: TensorLike, y: TensorLike): Tensor => op("lt", ...promoteOperands("np.less", [x, y]));

/** Returns `x <= y`. */
export const lessEqual = (x: TensorLike, y: TensorLike): Tensor => op("le", ...promoteOperands("np.lessEqual", [x, y]));

/** Returns `x > y`. */
export const greater = (x: TensorLike, y: TensorLike): Tensor => op("gt", ...promoteOperands("np.greater", [x, y]));

/** Returns `x >= y`. */
export const greaterEqual = (x: TensorLike, y: TensorLike): Tensor =>
  op("ge", ...promoteOperands("np.greaterEqual", [x, y]));

/** Applies `test` to floats and complex numbers. For any other dtype every element gives `otherwise`. */
function classify(caller: string, x: TensorLike, otherwise: boolean, test: (x: Tensor) => Tensor): Tensor {
  const a = toTensor(caller, x);
  if (a.dtype === "complex64") return op(otherwise ? "and" : "or", test(op("real", a)), test(op("imag", a)));
  return isFloat(a.dtype) ? test(a) : filled(a.type.shape, +otherwise, "bool");
}

/** Returns whether each element is NaN. */
export const isnan = (x: TensorLike): Tensor => classify("np.isnan", x, false, (a) => op("is_nan", a));

/** Returns whether each element is an infinity of either sign. */
export const isinf = (x: TensorLike): Tensor =>
  classify("np.isinf", x, false, (a) => op("not", op("or", op("is_finite", a), op("is_nan", a))));

/** Returns whether each element is neither NaN nor infinite. */
export const isfinite = (x: TensorLike): Tensor => classify("np.isfinite", x, true, (a) => op("is_finite", a));

export interface CloseOptions {
  /** The default is 1e-5. */
  readonly rtol?: TensorLike;
  /** The default is 1e-8. */
  readonly atol?: TensorLike;
  /** Whether NaN is close to NaN. The default is false. */
  readonly equalNan?: boolean;
}

/** Returns `same`, and also true where `a` and `b` are both NaN if `equalNan` says so. */
const withNans = (caller: string, equalNan: unknown, same: Tensor, a: Tensor, b: Tensor): Tensor =>
  checkFlag(caller, "equalNan", equalNan) ? op("or", same, op("and", isnan(a), isnan(b))) : same;

function closeness(caller: string, x: TensorLike, y: TensorLike, options?: CloseOptions): Tensor {
  const { rtol = 1e-5, atol = 1e-8, equalNan = false } = checkOptions(caller, options, ["rtol", "atol", "equalNan"]);
  const [a, b, relative, absolute] = promoteOperands(caller, [x, y, rtol, atol], "float");
  const distance = a.sub(b).abs();
  const near = distance.lessEqual(b.abs().mul(real(relative)).add(real(absolute)));
  return withNans(caller, equalNan, op("or", a.equal(b), op("and", near, isfinite(b))), a, b);
}

/**
 * Returns whether `compare()` is true everywhere, as a JavaScript boolean. Throws if the values of `operands` cannot be
 * read now.
 */
function everywhere(caller: string, instead: string, operands: readonly unknown[], compare: () => Tensor): boolean {
  const problem = `${caller} gives a JavaScript boolean, so it cannot take a value that is`;
  for (const operand of operands) {
    if (operand instanceof SymbolicDim || (operand instanceof Tensor && operand.traced)) {
      fail("traced-value", `${problem} traced. For a bool tensor, use ${instead}.`);
    }
    if (operand instanceof Tensor && operand.device !== "cpu") {
      fail("wrong-device", `${problem} on the GPU. Use await x.toCpu(), or for a bool tensor ${instead}.`);
    }
  }
  return withTrace(undefined, () => {
    const holds = compare();
    return reduce("min", holds, axesOf(holds.shape)).item<boolean>();
  });
}

/** Returns whether `|x - y| <= atol + rtol * |y|`. An infinity is close only to itself. */
export const isclose = (x: TensorLike, y: TensorLike, options?: CloseOptions): Tensor =>
  closeness("np.isclose", x, y, options);

/**
 * Returns whether `isclose` holds everywhere, as a JavaScript boolean. For traced or GPU values, use
 * `np.isclose(x, y).all()`.
 */
export const allclose = (x: TensorLike, y: TensorLike, options?: CloseOptions): boolean =>
  everywhere("np.allclose", "np.isclose(a, b).all()", [x, y, options?.rtol, options?.atol], () =>
    closeness("np.allclose", x, y, options),
  );

/**
 * Returns whether `x` and `y` have the same shape and elements, as a JavaScript boolean. For traced or GPU values, use
 * `np.equal(x, y).all()`.
 */
export function arrayEqual(x: TensorLike, y: TensorLike, options?: Pick<CloseOptions, "equalNan">): boolean {
  const { equalNan = false } = checkOptions("np.arrayEqual", options, ["equalNan"]);
  return everywhere("np.arrayEqual", "np.equal(a, b).all() or np.isclose(a, b).all()", [x, y], () => {
    const [a, b] = promote("np.arrayEqual", [x, y]);
    if (!sameShape(a.shape, b.shape)) return filled([], 0, "bool");
    return withNans("np.arrayEqual", equalNan, op("eq", a, b), a, b);
  });
}
