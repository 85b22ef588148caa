import type { Dim } from "../../compiler/ir/dim.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { batchGraph } from "../../compiler/transforms/index.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { checkFunction, checkOptions, checkSize, describe } from "../core/arguments.ts";
import { markUsed } from "../core/bool-uses.ts";
import { isTypedArray } from "../core/data.ts";
import { apply } from "../core/dispatch.ts";
import { toTensor } from "../core/operands.ts";
import { replay } from "../core/replay.ts";
import { Tensor } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { flatten, unflatten, unflattenLike } from "../core/trees.ts";
import { moveAxis } from "../primitives/views.ts";
import type { Mapped } from "../tree.ts";
import { refuseBranchOnArguments, type Substitute } from "./argument-branches.ts";
import {
  type AnyFunction,
  argumentPaths,
  callSynchronously,
  flattenResult,
  functionName,
  resultPaths,
} from "./functions.ts";
import type { Transformed } from "./jit.ts";
import { wraps } from "./parameter-names.ts";
import { isStaticLeaf } from "./tracing.ts";
import { type Axes, axisOfLeaves, checkAxesTree } from "./vmap-axes.ts";

export interface VmapOptions {
  /**
   * The axis of the arguments to map over, or an array with an entry for each. `null` means not mapped. The default is
   * 0.
   */
  readonly inAxes?: Axes;
  /**
   * The position of the batch axis in the results. Use `null` for a result that is the same for every example. The
   * default is 0.
   */
  readonly outAxes?: Axes;
  /** The number of examples. It is needed only when no argument is mapped. */
  readonly axisSize?: Dim;
}

/** A leaf of the arguments that is mapped over. */
interface MappedLeaf {
  /** Its index among the leaves. */
  readonly leaf: number;
  readonly tensor: Tensor;
  readonly axis: number;
}

const hasAxis = (rank: number, axis: number): boolean => -rank <= axis && axis < rank;

function mappedLeaf(value: unknown, axis: number, leaf: number, nameOf: (leaf: number) => string): MappedLeaf {
  if (value instanceof Tensor && hasAxis(value.ndim, axis)) {
    return { leaf, tensor: value, axis: (axis + value.ndim) % value.ndim };
  }
  const advice =
    "Give it null in inAxes to pass it to every example; a JavaScript array is a tree, so stack it with np.array.";
  return fail(
    "invalid-axis",
    `vmap cannot map over axis ${axis} of ${nameOf(leaf)}, which is ${describe(value)}. ${advice}`,
  );
}

/** Returns the number of examples. If some mapped sizes are fixed and others symbolic, the fixed size wins. */
function commonSize(batches: readonly MappedLeaf[], axisSize: Dim | undefined, nameOf: (leaf: number) => string): Dim {
  const sizes = batches.map(({ tensor, axis }) => tensor.type.shape[axis]).concat(axisSize ?? []);
  if (sizes.length === 0) {
    fail("invalid-argument", "vmap has nothing to map over. Give some tensor an axis in inAxes, or set axisSize.");
  }
  const first = sizes.findIndex((size) => typeof size === "number");
  const other = sizes.findIndex((size) => typeof size === "number" && size !== sizes[first]);
  if (other < 0) return sizes[Math.max(first, 0)];
  const [one, another] = [first, other].map((i) => {
    if (i === batches.length) return `axisSize is ${axisSize}`;
    const { leaf, tensor, axis } = batches[i];
    return `${nameOf(leaf)} has ${sizes[i]} along axis ${axis} of ${formatShape(tensor.shape)}`;
  });
  const advice = "Choose other axes in inAxes, or null for an argument that all examples share.";
  return fail("shape-mismatch", `vmap needs one size along the mapped axes, but ${one} and ${another}. ${advice}`);
}

/**
 * Moves the batch axis to the front. If its symbolic size differs from `size`, their equality becomes a condition of
 * the graph.
 */
function batchAxisFirst({ tensor, axis }: MappedLeaf, size: Dim): Tensor {
  const x = moveAxis(tensor, axis, 0);
  return x.type.shape[0] === size ? x : apply("broadcast", [x], { shape: x.type.shape.with(0, size) });
}

/** Moves the batch axis of a result from the front to `axis`. */
function placeBatchAxis(output: Tensor, batched: boolean, axis: number | null, name: () => string): Tensor {
  if (axis === null) {
    if (!batched) return output;
    fail("invalid-axis", `outAxes of vmap is null for ${name()}, which depends on a mapped argument. Give it an axis.`);
  }
  if (!hasAxis(output.ndim, axis)) {
    fail("invalid-axis", `outAxes of vmap is ${axis} for ${name()}, which has ${output.ndim} axes with the batch.`);
  }
  return moveAxis(output, 0, (axis + output.ndim) % output.ndim);
}

/** Traces `call` on one example of each of `inputs`, whose batch axes come first. */
function traceExample(
  name: string,
  inputs: readonly Tensor[],
  call: (examples: readonly unknown[]) => unknown,
  inputName: (position: number) => string,
): { example: Graph; result: Structure; captures: readonly Tensor[] } {
  const types = inputs.map(({ dtype, type }) => ({ dtype, shape: type.shape.slice(1) }));

  function record(trace: Trace, substitute: Substitute): { example: Graph; result: Structure } {
    let result: Structure = null;
    const example = trace.record(() => {
      const examples = types.map((type, i) => substitute(trace.parameter(type), i));
      const [structure, results] = flattenResult(name, call(examples));
      result = structure;
      return { results };
    });
    return { example, result };
  }

  const trace = new Trace("region", name);
  const { example, result } = record(trace, (parameter) => parameter);
  const retrace = (substitute: Substitute): Graph => record(new Trace("region", name), substitute).example;
  refuseBranchOnArguments(trace, example, inputName, retrace);
  return { example, result, captures: trace.captures };
}

/** Vectorizes `f`, which is written for one example, over a batch. The result runs batched ops, not a loop. */
export function vmap<F extends AnyFunction>(
  f: F,
  options?: VmapOptions,
): Transformed<F, Mapped<ReturnType<F>, Tensor>> {
  checkFunction("vmap", f);
  const { inAxes = 0, outAxes = 0, axisSize } = checkOptions("vmap", options, ["inAxes", "outAxes", "axisSize"]);
  checkAxesTree("inAxes", inAxes);
  checkAxesTree("outAxes", outAxes);
  if (axisSize !== undefined) checkSize("vmap", "option axisSize", axisSize);
  const name = functionName(f);

  return wraps(f, (...args: unknown[]) => {
    const given: unknown[] = [];
    const structure = flatten(args, given) as Structure[];
    markUsed(given);
    const nameOf = (leaf: number): string => argumentPaths(f, structure)[leaf];
    const leaves = given.map((leaf) => (isTypedArray(leaf) ? toTensor("vmap", leaf) : leaf));
    const batches = axisOfLeaves(inAxes, structure, "inAxes", "the arguments").flatMap((axis, i) =>
      axis === null || isStaticLeaf(leaves[i]) ? [] : mappedLeaf(leaves[i], axis, i, nameOf),
    );
    const size = commonSize(batches, axisSize, nameOf);
    const inputs = batches.map((batch) => batchAxisFirst(batch, size));

    const callWith = (examples: readonly unknown[]): unknown => {
      for (const [i, { leaf }] of batches.entries()) leaves[leaf] = examples[i];
      return callSynchronously(f, unflattenLike(args, structure, leaves) as unknown[]);
    };
    const { example, result, captures } = traceExample(name, inputs, callWith, (i) => nameOf(batches[i].leaf));

    const axes = axisOfLeaves(outAxes, result, "outAxes", "the result");
    const mapped = example.parameters.map((_, i) => i < inputs.length);
    const forced = axes.map((axis) => axis !== null);
    const { graph, batched } = batchGraph(example, mapped, size, forced);
    const outputs = replay(graph, [...inputs, ...captures]);
    return unflatten(
      result,
      outputs.map((output, i) => placeBatchAxis(output, batched[i], axes[i], () => resultPaths(result)[i])),
    );
  }) as never;
}
