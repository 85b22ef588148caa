import type { Condition } from "../../compiler/ir/conditions.ts";
import {
  type Dim,
  distanceBetween,
  maxDim,
  minDim,
  mulDims,
  type SymbolicDim,
  subDims,
} from "../../compiler/ir/dim.ts";
import { isStatic, range, type Shape } from "../../compiler/ir/types.ts";
import { assumesNoBroadcast, typicalValue } from "../../compiler/tracing/guards.ts";
import { checkShape } from "../../library/core/arguments.ts";
import { currentTrace } from "../../library/core/dispatch.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { gather } from "../../library/indexing/gather.ts";
import { np } from "../../library/namespaces.ts";
import { parseSubscripts, resolveSubscripts } from "../../library/np/einsum/subscripts.ts";
import { broadcast, commonShape, iota, mayEqual } from "../../library/primitives/views.ts";

// In the library only a literal 1 broadcasts. In an imported model so does a symbolic size that is 1 at the call. These
// functions settle that question for each axis, and give operands that the library's rule handles.

const equality = (left: Dim, right: Dim): Condition => ({ left, relation: "==", right });

/** 0 if `size` is 1, and otherwise 1. */
const differsFromOne = (size: Dim): Dim => minDim(distanceBetween(size, 1), 1);

/** The sizes that each result of `commonSize` was made of. Broadcasting it with one of them again changes nothing. */
const sources = new WeakMap<SymbolicDim, readonly Dim[]>();

/** What `sizes` broadcast to, whichever of them are 1: the greatest, or 0 if any is 0. */
function commonSize(sizes: readonly Dim[]): Dim {
  const fixed = sizes.find((size) => typeof size === "number");
  if (fixed !== undefined) return fixed;
  const parts = [...new Set(sizes.flatMap((size) => sources.get(size as SymbolicDim) ?? size))].sort();
  const common = mulDims(parts.reduce(maxDim), parts.reduce(minDim, 1));
  if (typeof common !== "number" && !parts.includes(common)) sources.set(common, parts);
  return common;
}

/** The size that each of `sizes`, which meet along one axis, is to have. With a `target`, only they may stretch. */
function settleSizes(sizes: readonly Dim[], target?: Dim): readonly Dim[] {
  const open = [...new Set(target === undefined ? sizes : [target, ...sizes])].filter(
    (size) => size !== 1 || size === target,
  );
  if (open.length < 2 || open.every((size) => typeof size === "number")) return sizes;

  // A size such as that of x[:, :1] is 1 unless x is empty. Any other is expected to equal those that it meets.
  const longest =
    target ?? open.find((size) => typeof size === "number") ?? open.find((size) => typicalValue(size) !== 1) ?? open[0];
  const expected = (size: Dim): Dim => {
    if (typeof size === "number" || size === longest) return size;
    return !mayEqual(size, longest) || (typicalValue(size) === 1 && typicalValue(longest) !== 1) ? 1 : longest;
  };
  const moving = open.filter((size) => expected(size) !== size);
  const isUsual = moving.every((size) => {
    if (expected(size) === 1) return assumesNoBroadcast(equality(size, 1));
    return assumesNoBroadcast(equality(differsFromOne(size), differsFromOne(longest)));
  });
  if (isUsual) {
    for (const size of moving) currentTrace()?.require(equality(size, expected(size)));
    return sizes.map((size) => (expected(size) === 1 ? 1 : size));
  }

  const common = target ?? commonSize(open);
  for (const size of open.filter((size) => typeof size !== "number")) {
    currentTrace()?.require(equality(mulDims(subDims(size, 1), subDims(size, common)), 0));
  }
  return sizes.map((size) => (typeof size === "number" ? size : common));
}

/** `x` with `size` entries along `axis`, where it has either that many or one. */
function resized(x: Tensor, axis: number, size: Dim): Tensor {
  if (x.type.shape[axis] === size) return x;
  if (size === 1) return broadcast(x, x.type.shape.with(axis, 1));
  // A gather clamps its positions, so it repeats a lone entry.
  return gather("broadcast", x, [axis], [iota([size], 0)], axis);
}

/** `operands`, fit to be broadcast. `labels` has a list for each, and axes with the same label meet. */
function broadcastByLabel<Label>(operands: readonly Tensor[], labels: readonly (readonly Label[])[]): Tensor[] {
  const results = [...operands];
  if (!currentTrace() || operands.every(({ type }) => isStatic(type.shape))) return results;
  for (const label of new Set(labels.flat())) {
    const places = labels.flatMap((own, operand) =>
      own.flatMap((each, axis) => (each === label ? { operand, axis } : [])),
    );
    const settled = settleSizes(places.map(({ operand, axis }) => operands[operand].type.shape[axis]));
    for (const [i, { operand, axis }] of places.entries())
      results[operand] = resized(results[operand], axis, settled[i]);
  }
  return results;
}

/** `operands`, fit to be broadcast by NumPy's rule. The last `kept` axes of each take no part, as in a matmul. */
export const broadcastOperands = (operands: readonly Tensor[], kept = 0): Tensor[] =>
  broadcastByLabel(
    operands,
    operands.map(({ ndim }) => range(-ndim, -kept)),
  );

/** `f`, for operands that broadcast. */
export const broadcasting =
  (f: (x: Tensor, y: Tensor) => Tensor, kept = 0) =>
  (x: Tensor, y: Tensor): Tensor => {
    const [left, right] = broadcastOperands([x, y], kept);
    return f(left, right);
  };

export const add = broadcasting(np.add);

export const matmul = broadcasting(np.matmul, 2);

export function where(condition: Tensor, x: Tensor, y: Tensor): Tensor {
  const [mask, chosen, otherwise] = broadcastOperands([condition, x, y]);
  return np.where(mask, chosen, otherwise);
}

export function einsum(equation: string, operands: readonly Tensor[]): Tensor {
  const { inputs } = resolveSubscripts(
    parseSubscripts(equation),
    operands.map(({ ndim }) => ndim),
  );
  return np.einsum(equation, ...broadcastByLabel(operands, inputs));
}

/** `x`, fit to be broadcast to `shape`, which does not stretch itself. */
export function broadcastInto(x: Tensor, shape: Shape): Tensor {
  if (x.ndim > shape.length) return x;
  return x.type.shape.reduce(
    (result: Tensor, size, axis) => resized(result, axis, settleSizes([size], shape.at(axis - x.ndim))[0]),
    x,
  );
}

/** `x` broadcast with `shape`, either of which may stretch. */
export function expand(caller: string, x: Tensor, shape: Shape): Tensor {
  let result = x;
  const wanted = [...checkShape(caller, shape)];
  for (let axis = -Math.min(x.ndim, shape.length); axis < 0; axis++) {
    const [own, other] = settleSizes([x.type.shape[x.ndim + axis], shape[shape.length + axis]]);
    result = resized(result, x.ndim + axis, own);
    wanted[shape.length + axis] = other;
  }
  return broadcast(result, commonShape(caller, [result.type.shape, wanted]));
}
