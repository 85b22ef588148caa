import { isInexact } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { mergeByMask } from "../../compiler/ops/masks.ts";
import { vjpGraphs } from "../../compiler/transforms/vjp.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { checkFlag, checkFunction, checkOptions, describe } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import { replay } from "../core/replay.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { flatten, unflatten, unflattenLike } from "../core/trees.ts";
import type { GradOptions } from "./autodiff.ts";
import { type AnyFunction, callSynchronously, checkArgnums, functionName } from "./functions.ts";
import { checkTangents, zerosOf } from "./tangents.ts";

// Tracing and linearization, shared by `jvp`, `vjp`, `grad` and the Jacobians.

/** A function traced at a point, ready to be differentiated there. */
export interface TracedPoint {
  readonly graph: Graph;
  /** The leaves of the primals, followed by the tensors that the function captured. */
  readonly inputs: readonly Tensor[];
  /** For each input, whether it is differentiated. */
  readonly active: readonly boolean[];
  readonly primals: Structure;
  readonly primalCount: number;
  readonly result: Structure;
  /** How many results of the graph are leaves of `result`. The rest belong to the auxiliary data. */
  readonly resultCount: number;
  /** Rebuilds the auxiliary data from the results of the graph. */
  aux(outputs: readonly Tensor[]): unknown;
}

/** Traces `f` at `primals`. `f` returns its result and its auxiliary data, in which only tensors are traced. */
export function traceAt(
  caller: string,
  name: string,
  primals: readonly unknown[],
  f: (primals: unknown[]) => [unknown, unknown],
): TracedPoint {
  const leaves: unknown[] = [];
  const structure = flatten(primals, leaves);
  const actuals = leaves.map((leaf) => toTensor(caller, leaf as TensorLike));
  const trace = new Trace("derivative", name);
  const outputs: unknown[] = [];
  const extras: unknown[] = [];
  let result: Structure = null;
  let auxStructure: Structure = null;
  let auxTree: unknown = null;
  const isTraced = (leaf: unknown): leaf is Tensor => leaf instanceof Tensor && leaf.traced;
  const graph = trace.record(() => {
    const standIns = actuals.map((actual) => trace.parameterFor(actual));
    const [value, aux] = f(unflattenLike(primals, structure, standIns) as unknown[]);
    result = flatten(value, outputs);
    auxStructure = flatten(aux, extras);
    auxTree = aux;
    const results = outputs.map((output) => toTensor(`The result of ${name}`, output as TensorLike));
    return { results: [...results, ...extras.filter(isTraced)] };
  });
  const inputs = [...actuals, ...trace.captures];
  return {
    graph,
    inputs,
    active: inputs.map((input, i) => i < actuals.length && isInexact(input.dtype)),
    primals: structure,
    primalCount: actuals.length,
    result,
    resultCount: outputs.length,
    aux: (computed) => {
      let next = outputs.length;
      return unflattenLike(
        auxTree,
        auxStructure,
        extras.map((leaf) => (isTraced(leaf) ? computed[next++] : leaf)),
      );
    },
  };
}

/** Places `values` where `present` is true, and zeros with the types of `like` elsewhere. */
export function withZeros(values: readonly Tensor[], present: readonly boolean[], like: readonly Tensor[]): Tensor[] {
  const placed = mergeByMask(present, values);
  return like.map(({ type }, i) => placed[i] ?? zerosOf(type));
}

/** Runs the forward pass of a traced function. Returns its value and its pullback, which runs the backward pass. */
export function linearize(caller: string, point: TracedPoint) {
  const { graph, inputs, active, resultCount } = point;
  const isDifferentiated = graph.results.map((_, i) => i < resultCount);
  const { forward, backward, seeded } = vjpGraphs(graph, active, isDifferentiated);
  const computed = replay(forward, inputs);
  const residuals = computed.slice(graph.results.length);
  const outputs = computed.slice(0, resultCount);
  const pullback = (cotangent: unknown): unknown[] => {
    const types = outputs.map((output) => output.type);
    const seeds = checkTangents(`The cotangent of ${caller}`, point.result, cotangent, types).filter(
      (_, i) => seeded[i],
    );
    const gradients = replay(backward, [...residuals, ...(seeds as Tensor[])]);
    return unflatten(point.primals, withZeros(gradients, active, inputs.slice(0, point.primalCount))) as unknown[];
  };
  return { value: unflatten(point.result, outputs), aux: point.aux(computed), pullback };
}

/**
 * Reads the options of `grad` and the Jacobians. `traceCall` traces one call of `f`. `byArgnums` takes one derivative
 * for each primal, and unwraps the list if `argnums` is a single number.
 */
export function readGradOptions(caller: string, f: AnyFunction, options: GradOptions | undefined) {
  checkFunction(caller, f);
  const { argnums = 0, hasAux = false } = checkOptions(caller, options, ["argnums", "hasAux"]);
  checkFlag(caller, "hasAux", hasAux);
  const requested = checkArgnums(caller, "argnums", argnums);
  const traceCall = (args: readonly unknown[]): TracedPoint => {
    const positions = requested.map((position) => (position < 0 ? position + args.length : position));
    if (positions.some((position, i) => position < 0 || position >= args.length || positions.indexOf(position) < i)) {
      fail(
        "invalid-argument",
        `The argnums of ${caller} are [${requested}], but the call has ${args.length} arguments.`,
      );
    }
    const primals = positions.map((position) => args[position]);
    const point = traceAt(caller, functionName(f), primals, (standIns) => {
      const passed = args.map((arg, i) => (positions.includes(i) ? standIns[positions.indexOf(i)] : arg));
      const result = callSynchronously(f, passed);
      if (!hasAux) return [result, null];
      if (Array.isArray(result) && result.length === 2) return [result[0], result[1]];
      return fail("tree-mismatch", `With hasAux the function must give [value, aux], but it gave ${describe(result)}.`);
    });
    const integer = point.inputs.slice(0, point.primalCount).find((input) => !isInexact(input.dtype));
    if (integer) {
      fail(
        "not-differentiable",
        `${caller} differentiates with respect to floats, but got ${describe(integer)}. Use astype, or argnums.`,
      );
    }
    return point;
  };
  const byArgnums = (derivatives: unknown[]): unknown => (Array.isArray(argnums) ? derivatives : derivatives[0]);
  return { traceCall, hasAux, byArgnums };
}
