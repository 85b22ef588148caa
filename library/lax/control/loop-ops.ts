import type { Dim } from "../../../compiler/ir/dim.ts";
import { fail } from "../../../compiler/ir/location.ts";
import { entryType } from "../../../compiler/ops/primitives/control/scan-form.ts";
import type { Structure } from "../../../runtime/manifest.ts";
import { checkFlag, checkSize, describe } from "../../core/arguments.ts";
import { currentContext } from "../../core/dispatch.ts";
import { toTensor } from "../../core/operands.ts";
import { Tensor, type TensorLike } from "../../core/tensor.ts";
import { flatten, unflatten } from "../../core/trees.ts";
import { mayEqual } from "../../primitives/views.ts";
import { type AnyFunction, callSynchronously } from "../../transforms/functions.ts";
import { accessPaths } from "./agreement.ts";
import { applyScan, unrollFactor } from "./chunks.ts";
import { traceLoop } from "./loop-state.ts";
import type { ScanOptions } from "./loops.ts";
import { closeRegions, traceRegion } from "./region.ts";

// Traces the user's functions and trees into the ops `while` and `scan`.

/** A loop's name and initial state. `foriLoop` also has a `counter`, which is carried next to the user's state. */
interface LoopStart {
  readonly caller: string;
  readonly init: unknown;
  readonly counter?: Tensor;
}

export function runWhile({ caller, init, counter }: LoopStart, condition: AnyFunction, body: AnyFunction): unknown {
  const counters = counter ? [counter] : [];
  const { regions, initial, structure } = traceLoop(caller, init, (state) => {
    const slots = [...state.slots, ...counters.map(({ type }) => type)];
    const count = (parameters: Tensor[]): Tensor[] => parameters.slice(state.slots.length);
    const call = (f: AnyFunction, parameters: Tensor[]): unknown =>
      callSynchronously(f, [...count(parameters), state.tree(parameters)]);
    return [
      traceRegion("condition", slots, (parameters) => [toCondition(caller, call(condition, parameters))]),
      traceRegion("body", slots, (parameters) => [
        ...state.next(call(body, parameters)),
        ...count(parameters).map((i) => i.add(1)),
      ]),
    ];
  });
  const { captures, graphs } = closeRegions(caller, regions);
  const options = { attributes: { constants: captures.length }, regions: graphs };
  return unflatten(structure, currentContext().apply("while", [...captures, ...initial, ...counters], options));
}

function toCondition(caller: string, result: unknown): Tensor {
  if (typeof result === "boolean") return toTensor(caller, result);
  if (result instanceof Tensor && result.dtype === "bool" && result.ndim === 0) return result;
  return fail(
    result instanceof Tensor && result.dtype === "bool" ? "shape-mismatch" : "dtype-mismatch",
    `The condition of ${caller} must give a scalar bool, but gave ${describe(result)}. Compare, as in i.less(10), and reduce with np.any or np.all.`,
  );
}

/** Returns the leaves of `xs` and their common length, which must agree with the option `length` if that is given. */
export function checkSequences(caller: string, xs: unknown, stated: unknown) {
  const given: TensorLike[] = [];
  const structure = flatten(xs, given);
  const leaves = given.map((leaf) => toTensor(`The xs of ${caller}`, leaf));
  const paths = accessPaths(structure);
  const lengths = leaves.map((leaf, i): [string, Dim] => {
    if (leaf.ndim > 0) return [`xs${paths[i]} has ${leaf.type.shape[0]}`, leaf.type.shape[0]];
    const advice = "A JavaScript array is a tree here: make a tensor of it with np.array.";
    return fail(
      "shape-mismatch",
      `${caller} runs along the first axis of xs, but xs${paths[i]} is a scalar. ${advice}`,
    );
  });
  if (stated !== undefined && stated !== null)
    lengths.unshift([`length is ${stated}`, checkSize(caller, "length", stated)]);
  if (lengths.length === 0) fail("invalid-argument", `${caller} needs a tensor in xs, or the option length.`);
  const [first, length] = lengths.find(([, size]) => typeof size === "number") ?? lengths[0];
  const other = lengths.find(([, size]) => !mayEqual(size, length));
  if (other) fail("shape-mismatch", `${caller} needs xs of one length, but ${first} and ${other[0]}.`);
  return { leaves, structure, length };
}

export function runScan(
  { caller, init, counter }: LoopStart,
  f: AnyFunction,
  xs: unknown,
  options: ScanOptions,
): [unknown, unknown] {
  const entries = checkSequences(caller, xs, options.length);
  const counters = counter ? [counter] : [];
  let outputs: Structure = null;
  const { regions, initial, structure } = traceLoop(caller, init, (state) => {
    const body = (parameters: Tensor[]): Tensor[] => {
      const x = parameters.slice(state.slots.length);
      const count = x.splice(0, counters.length);
      const pair = callSynchronously(f, [...count, state.tree(parameters), unflatten(entries.structure, x)]);
      if (!Array.isArray(pair) || pair.length !== 2) {
        fail(
          "tree-mismatch",
          `The body of ${caller} must give [state, y], but gave ${describe(pair)}. With no y, give [state, null].`,
        );
      }
      const ys: TensorLike[] = [];
      outputs = flatten(pair[1], ys);
      return [
        ...state.next(pair[0]),
        ...count.map((i) => i.add(1)),
        ...ys.map((y) => toTensor(`The body of ${caller}`, y)),
      ];
    };
    const entryTypes = entries.leaves.map(({ type }) => entryType(type));
    return [traceRegion("body", [...state.slots, ...counters.map(({ type }) => type), ...entryTypes], body)];
  });
  const { captures, graphs } = closeRegions(caller, regions);
  const carries = initial.length + counters.length;
  const reverse = checkFlag(caller, "reverse", options.reverse ?? false);
  const { leaves, length } = entries;
  const call = { body: graphs[0], constants: captures, state: [...initial, ...counters], xs: leaves, length, reverse };
  const results = applyScan(call, unrollFactor(caller, options.unroll, length));
  return [unflatten(structure, results), unflatten(outputs, results.slice(carries))];
}
