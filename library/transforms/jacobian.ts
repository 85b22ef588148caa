import { addDims, type Dim } from "../../compiler/ir/dim.ts";
import { isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { sizeOf, type TensorType } from "../../compiler/ir/types.ts";
import { batchGraph, jvpGraph } from "../../compiler/transforms/index.ts";
import { describe } from "../core/arguments.ts";
import { apply } from "../core/dispatch.ts";
import { cast, toTensor } from "../core/operands.ts";
import { replay } from "../core/replay.ts";
import type { Tensor } from "../core/tensor.ts";
import { flatten, unflatten } from "../core/trees.ts";
import { iota, moveAxis } from "../primitives/views.ts";
import type { Mapped } from "../tree.ts";
import type { Gradient, GradOptions } from "./autodiff.ts";
import type { AnyFunction } from "./functions.ts";
import type { Transformed } from "./jit.ts";
import { linearize, readGradOptions, type TracedPoint } from "./linearize.ts";
import { wraps } from "./parameter-names.ts";
import { zerosOf } from "./tangents.ts";
import { vmap } from "./vmap.ts";

/** Computes the blocks of a Jacobian, where `blocks[i][j]` is the derivative of result leaf `i` by primal leaf `j`. */
type JacobianBlocks = (point: TracedPoint) => { blocks: Tensor[][]; aux: unknown };

/**
 * Builds the standard basis of the space that tensors of `types` span together. `vectors[i]` is tensor `i`'s part of
 * every basis vector, stacked along axis 0.
 */
function standardBasis(caller: string, types: readonly TensorType[]) {
  const starts: Dim[] = [0];
  for (const [i, type] of types.entries()) starts.push(addDims(starts[i], sizeOf(type)));
  const size = starts[types.length];
  const vectors = types.map((type, i) => {
    const shape = [size, sizeOf(type)];
    const row = iota(shape, 0);
    const column = iota(shape, 1);
    const ones = apply("eq", [row, apply("add", [column, toTensor(caller, starts[i], "int32")])]);
    return reshape(cast(ones, type.dtype), [size, ...type.shape]);
  });
  /** Slices out the entries of `batch` that belong to the basis vectors of tensor `i`. */
  const part = (batch: Tensor, i: number): Tensor => {
    const { shape } = batch.type;
    const start = shape.map((_, axis) => (axis === 0 ? starts[i] : 0));
    return apply("slice", [batch], { start, shape: shape.with(0, sizeOf(types[i])), step: shape.map(() => 1) });
  };
  return { size, vectors, part };
}

const reshape = (x: Tensor, shape: readonly Dim[]): Tensor => apply("reshape", [x], { shape });

const primalTypes = ({ inputs, primalCount }: TracedPoint): TensorType[] =>
  inputs.slice(0, primalCount).map(({ type }) => type);
const resultTypes = ({ graph, resultCount }: TracedPoint): TensorType[] =>
  graph.results.slice(0, resultCount).map(({ type }) => type);

/** Forward mode: one JVP for each element of the primals, batched. */
const byColumns: JacobianBlocks = (point) => {
  const primals = primalTypes(point);
  const { size, vectors, part } = standardBasis("jacfwd", primals);
  const { graph, active } = jvpGraph(point.graph, point.active);
  const inputCount = point.inputs.length;
  const outputCount = point.graph.results.length;
  const maskFrom = (first: number, values: readonly unknown[]): boolean[] => values.map((_, i) => i >= first);
  const batch = batchGraph(graph, maskFrom(inputCount, graph.parameters), size, maskFrom(outputCount, graph.results));
  const computed = replay(batch.graph, [...point.inputs, ...vectors]);
  let next = outputCount;
  const blocks = resultTypes(point).map(({ dtype, shape }, i) => {
    const columns = active[i] ? computed[next++] : undefined;
    return primals.map((primal, j) => {
      const both = [...shape, ...primal.shape];
      return columns ? reshape(moveAxis(part(columns, j), 0, shape.length), both) : zerosOf({ dtype, shape: both });
    });
  });
  return { blocks, aux: point.aux(computed) };
};

/** Reverse mode: one VJP for each element of the results, batched. */
const byRows: JacobianBlocks = (point) => {
  const results = resultTypes(point);
  const integer = results.find(({ dtype }) => !isFloat(dtype));
  if (integer) {
    const advice = "Pass it out with hasAux, or use astype.";
    fail(
      "not-differentiable",
      `jacrev needs results that are floats, but one is ${describe(integer.dtype)}. ${advice}`,
    );
  }
  const { size, vectors, part } = standardBasis("jacrev", results);
  const { aux, pullback } = linearize("jacrev", point);
  const rows: Tensor[] = [];
  flatten(vmap(pullback, { axisSize: size })(unflatten(point.result, vectors)), rows);
  const blocks = results.map(({ shape }, i) =>
    rows.map((all) => reshape(part(all, i), [...shape, ...all.type.shape.slice(1)])),
  );
  return { blocks, aux };
};

function jacobian(
  caller: string,
  blocksAt: JacobianBlocks,
  f: AnyFunction,
  options: GradOptions | undefined,
): AnyFunction {
  const { traceCall, hasAux, byArgnums } = readGradOptions(caller, f, options);
  return wraps(f, (...args: unknown[]) => {
    const point = traceCall(args);
    const { blocks, aux } = blocksAt(point);
    const tree = unflatten(
      point.result,
      blocks.map((row) => byArgnums(unflatten(point.primals, row) as unknown[])),
    );
    return hasAux ? [tree, aux] : tree;
  });
}

/** A function with the parameters of `F`, whose result has the tree of `F`'s result with `Leaf` at each leaf. */
type Derived<F extends AnyFunction, Options, Leaf> = Transformed<
  F,
  Options extends { hasAux: true } ? [Mapped<ReturnType<F>[0], Leaf>, ReturnType<F>[1]] : Mapped<ReturnType<F>, Leaf>
>;

/**
 * Returns a function that computes the Jacobian of `f` in forward mode, which suits few inputs. The Jacobian has the
 * tree of the result, with the tree of the argument at each leaf.
 */
export function jacfwd<F extends AnyFunction, const Options extends GradOptions = GradOptions>(
  f: F,
  options?: Options,
): Derived<F, Options, Gradient<F, Options>> {
  return jacobian("jacfwd", byColumns, f, options) as never;
}

/**
 * Returns a function that computes the Jacobian of `f` in reverse mode, which suits few outputs. The Jacobian has the
 * tree of the result, with the tree of the argument at each leaf.
 */
export function jacrev<F extends AnyFunction, const Options extends GradOptions = GradOptions>(
  f: F,
  options?: Options,
): Derived<F, Options, Gradient<F, Options>> {
  return jacobian("jacrev", byRows, f, options) as never;
}

/** Returns a function that computes the second derivatives of `f`, as `jacfwd(jacrev(f))`. */
export function hessian<F extends AnyFunction, const Options extends GradOptions = GradOptions>(
  f: F,
  options?: Options,
): Derived<F, Options, Mapped<Gradient<F, Options>, Gradient<F, Options>>> {
  return jacobian("hessian", byColumns, jacobian("hessian", byRows, f, options), options) as never;
}
