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

// In the library, only an axis of the literal size 1 broadcasts. In an imported model, a symbolic size that turns out to
// be 1 broadcasts too: Add of [n] and [m] is valid if n == m, n == 1 or m == 1. These functions resolve that for each
// axis, and return operands that the library's rule accepts. The usual variant requires n == m. One other variant handles
// every case in which a symbolic size broadcasts, by stretching the operands with a gather.

const equality = (left: Dim, right: Dim): Condition => ({ left, relation: "==", right });

/** 0 if `size` is 1, and otherwise 1. */
const differsFromOne = (size: Dim): Dim => minDim(distanceBetween(size, 1), 1);

/** The sizes that each result of `commonSize` came from, so that broadcasting it with one of them again returns it. */
const sources = new WeakMap<SymbolicDim, readonly Dim[]>();

/** The size that `sizes` broadcast to, whichever of them are 1: the greatest, or 0 if any is 0. */
function commonSize(sizes: readonly Dim[]): Dim {
  const fixed = sizes.find((size) => typeof size === "number");
  if (fixed !== undefined) return fixed;
  const parts = [...new Set(sizes.flatMap((size) => sources.get(size as SymbolicDim) ?? size))].sort();
  const common = mulDims(parts.reduce(maxDim), parts.reduce(minDim, 1));
  if (typeof common !== "number" && !parts.includes(common)) sources.set(common, parts);
  return common;
}

/** Takes the operands' sizes along one axis, and returns the size to resize each to. A `target` size cannot stretch. */
function broadcastSizes(sizes: readonly Dim[], target?: Dim): readonly Dim[] {
  const distinct = [...new Set(target === undefined ? sizes : [target, ...sizes])].filter(
    (size) => size !== 1 || size === target,
  );
  if (distinct.length < 2 || distinct.every((size) => typeof size === "number")) return sizes;

  // A size such as that of x[:, :1] is 1 unless x is empty. Any other size is expected to equal the other operands'.
  const longest =
    target ??
    distinct.find((size) => typeof size === "number") ??
    distinct.find((size) => typicalValue(size) !== 1) ??
    distinct[0];
  const expected = (size: Dim): Dim => {
    if (typeof size === "number" || size === longest) return size;
    return !mayEqual(size, longest) || (typicalValue(size) === 1 && typicalValue(longest) !== 1) ? 1 : longest;
  };
  const unproven = distinct.filter((size) => expected(size) !== size);
  const isUsual = unproven.every((size) => {
    if (expected(size) === 1) return assumesNoBroadcast(equality(size, 1));
    return assumesNoBroadcast(equality(differsFromOne(size), differsFromOne(longest)));
  });
  if (isUsual) {
    for (const size of unproven) currentTrace()?.require(equality(size, expected(size)));
    return sizes.map((size) => (expected(size) === 1 ? 1 : size));
  }

  // This variant lets any size broadcast, so each must be either 1 or the common size.
  const common = target ?? commonSize(distinct);
  for (const size of distinct.filter((size) => typeof size !== "number")) {
    currentTrace()?.require(equality(mulDims(subDims(size, 1), subDims(size, common)), 0));
  }
  return sizes.map((size) => (typeof size === "number" ? size : common));
}

/** Resizes `axis` of `x` to `size`. At run time the axis has either that size already or size 1. */
function resizeAxis(x: Tensor, axis: number, size: Dim): Tensor {
  if (x.type.shape[axis] === size) return x;
  if (size === 1) return broadcast(x, x.type.shape.with(axis, 1));
  // A gather clamps its indices, so on an axis of size 1 it repeats the only element.
  return gather("broadcast", x, [axis], [iota([size], 0)], axis);
}

/** Prepares `operands` for broadcasting. `labels` labels each axis of each operand, and equal labels broadcast together. */
function broadcastByLabel<Label>(operands: readonly Tensor[], labels: readonly (readonly Label[])[]): Tensor[] {
  const results = [...operands];
  if (!currentTrace() || operands.every(({ type }) => isStatic(type.shape))) return results;
  for (const label of new Set(labels.flat())) {
    const places = labels.flatMap((own, operand) =>
      own.flatMap((each, axis) => (each === label ? { operand, axis } : [])),
    );
    const targets = broadcastSizes(places.map(({ operand, axis }) => operands[operand].type.shape[axis]));
    for (const [i, { operand, axis }] of places.entries()) {
      results[operand] = resizeAxis(results[operand], axis, targets[i]);
    }
  }
  return results;
}

/** Prepares `operands` for NumPy's broadcasting. The last `coreRank` axes of each take no part, as in a matmul. */
export const broadcastOperands = (operands: readonly Tensor[], coreRank = 0): Tensor[] =>
  broadcastByLabel(
    operands,
    operands.map(({ ndim }) => range(-ndim, -coreRank)),
  );

/** Wraps a binary function of the library so that symbolic sizes broadcast too. */
export const broadcasting =
  (f: (x: Tensor, y: Tensor) => Tensor, coreRank = 0) =>
  (x: Tensor, y: Tensor): Tensor => {
    const [left, right] = broadcastOperands([x, y], coreRank);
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

/** Prepares `x` for one-way broadcasting to `shape`. */
export function broadcastInto(x: Tensor, shape: Shape): Tensor {
  if (x.ndim > shape.length) return x;
  return x.type.shape.reduce(
    (result: Tensor, size, axis) => resizeAxis(result, axis, broadcastSizes([size], shape.at(axis - x.ndim))[0]),
    x,
  );
}

/** Broadcasts `x` with `shape` in both directions, as ONNX's Expand does. */
export function expand(caller: string, x: Tensor, shape: Shape): Tensor {
  let result = x;
  const target = [...checkShape(caller, shape)];
  for (let axis = -Math.min(x.ndim, shape.length); axis < 0; axis++) {
    const [own, other] = broadcastSizes([x.type.shape[x.ndim + axis], shape[shape.length + axis]]);
    result = resizeAxis(result, x.ndim + axis, own);
    target[shape.length + axis] = other;
  }
  return broadcast(result, commonShape(caller, [result.type.shape, target]));
}
