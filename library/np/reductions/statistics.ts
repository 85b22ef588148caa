import { workingDType } from "../../../compiler/ir/dtype.ts";
import { NUMBERS } from "../../../compiler/ops/rules/operands.ts";
import { checkAxes, checkFlag } from "../../core/arguments.ts";
import { cast, promote, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { boolToInt32, checkKind, op, toBool } from "../../primitives/pointwise.ts";
import { reduce } from "../../primitives/reduce.ts";
import { broadcast } from "../../primitives/views.ts";
import type { ReduceArguments, ReduceOptions } from "./basic.ts";
import { computeMean, minOrMax } from "./implementations.ts";
import { broadcastWeights, planReduction, readReduceOptions } from "./plan.ts";

export type AlongAxesOptions = Omit<ReduceOptions, "where">;

/** Returns the number of elements that are not zero, as int32. */
export function countNonzero(x: TensorLike, ...options: ReduceArguments<AlongAxesOptions>): Tensor {
  const caller = "np.countNonzero";
  const counted = boolToInt32(toBool(caller, x));
  const { axes, finish } = planReduction(caller, counted, readReduceOptions(caller, options, []));
  return finish(reduce("sum", counted, axes));
}

/** Returns the maximum minus the minimum ("peak to peak"). */
export function ptp(x: TensorLike, ...options: ReduceArguments<AlongAxesOptions>): Tensor {
  const a = checkKind("np.ptp", toTensor("np.ptp", x), NUMBERS);
  const settings = readReduceOptions("np.ptp", options, []);
  return op("sub", minOrMax("np.ptp", "max", a, settings), minOrMax("np.ptp", "min", a, settings));
}

export interface AverageOptions extends AlongAxesOptions {
  /** A weight for each element, or for each entry of the axes that are reduced. */
  readonly weights?: TensorLike;
  /** Returns `[average, sum of the weights]`. */
  readonly returned?: boolean;
}

/** Returns the weighted mean. */
export function average(x: TensorLike, ...options: ReduceArguments<AverageOptions & { returned?: false }>): Tensor;
export function average(
  x: TensorLike,
  ...options: ReduceArguments<AverageOptions & { returned: true }>
): [average: Tensor, totalWeight: Tensor];
export function average(x: TensorLike, ...options: ReduceArguments<AverageOptions>): Tensor | Tensor[];
export function average(x: TensorLike, ...options: ReduceArguments<AverageOptions>): Tensor | Tensor[] {
  const caller = "np.average";
  const {
    weights,
    returned = false,
    ...settings
  } = readReduceOptions<AverageOptions>(caller, options, ["weights", "returned"]);
  const withTotal = checkFlag(caller, "returned", returned);
  const operands = promote(caller, weights === undefined ? [x] : [x, weights], "float");
  const [a, given] = operands.map((operand) => cast(operand, workingDType(operand.dtype)));
  const { axes, count, finish } = planReduction(caller, a, settings);
  const named = settings.axis == null ? undefined : checkAxes(caller, settings.axis, a.ndim);
  const w = given && broadcastWeights(caller, given, a, named);
  const total = (): Tensor => (w ? finish(reduce("sum", w, axes)) : count(a.dtype));
  const mean = w ? finish(reduce("sum", a.mul(w), axes)).div(total()) : computeMean(caller, a, settings);
  const { dtype } = operands[0];
  return withTotal ? [cast(mean, dtype), cast(broadcast(total(), mean.type.shape), dtype)] : cast(mean, dtype);
}
