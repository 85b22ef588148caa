import { isFloat, isInexact } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { jvpGraph } from "../../compiler/transforms/jvp.ts";
import { vjpGraphs } from "../../compiler/transforms/vjp.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { checkFlag, checkFunction, checkOptions, describe, type NoOptions } from "../core/arguments.ts";
import { markUsed } from "../core/conditions.ts";
import { toTensor } from "../core/operands.ts";
import { replay } from "../core/replay.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { flatten, refill, unflatten } from "../core/trees.ts";
import type { Mapped } from "../tree.ts";
import { directions, zerosOf } from "./directions.ts";
import { type AnyFunction, callSynchronously, checkArgnums, functionName, wraps } from "./functions.ts";
import type { Transformed } from "./jit.ts";

/** A function recorded at a point, ready to be differentiated there. */
export interface Recording {
  readonly graph: Graph;
  /** The leaves of the primals, and then what the function captured. */
  readonly inputs: readonly Tensor[];
  readonly active: readonly boolean[];
  readonly primals: Structure;
  readonly primalCount: number;
  readonly result: Structure;
  /** How many results of the graph are leaves of `result`. The rest belong to the auxiliary data. */
  readonly resultCount: number;
  /** The auxiliary data, given the results of the graph. */
  aux(outputs: readonly Tensor[]): unknown;
}

/** `f` gives its result and its auxiliary data, in which anything but tensors passes through untouched. */
function record(
  caller: string,
  name: string,
  primals: readonly unknown[],
  f: (primals: unknown[]) => [unknown, unknown],
): Recording {
  const leaves: unknown[] = [];
  const structure = flatten(primals, leaves);
  const actuals = leaves.map((leaf) => toTensor(caller, leaf as TensorLike));
  const trace = new Trace("derivative", name);
  const outputs: unknown[] = [];
  const extras: unknown[] = [];
  let [result, auxStructure, auxTree]: [Structure, Structure, unknown] = [null, null, null];
  const isTraced = (leaf: unknown): leaf is Tensor => leaf instanceof Tensor && leaf.traced;
  const graph = trace.record(() => {
    const standIns = actuals.map((actual) => trace.parameterFor(actual));
    const [value, aux] = f(refill(primals, structure, standIns) as unknown[]);
    [result, auxStructure, auxTree] = [flatten(value, outputs), flatten(aux, extras), aux];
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
      return refill(
        auxTree,
        auxStructure,
        extras.map((leaf) => (isTraced(leaf) ? computed[next++] : leaf)),
      );
    },
  };
}

/** One of `values` where `present` says so, and zeros elsewhere. */
function withZeros(values: readonly Tensor[], present: readonly boolean[], like: readonly Tensor[]): Tensor[] {
  let next = 0;
  return like.map(({ type }, i) => (present[i] ? values[next++] : zerosOf(type)));
}

/** `f(...primals)`, and its derivative there in the direction `tangents`. */
export function jvp<F extends AnyFunction>(
  f: F,
  primals: readonly unknown[],
  tangents: readonly unknown[],
  options?: NoOptions,
): [result: ReturnType<F>, tangent: ReturnType<F>] {
  checkFunction("jvp", f);
  checkOptions("jvp", options, []);
  if (!Array.isArray(primals) || !Array.isArray(tangents)) {
    fail("invalid-argument", "jvp takes its primals and its tangents as arrays, with one entry for each argument.");
  }
  const point = record("jvp", functionName(f), primals, (args) => [callSynchronously(f, args), null]);
  const types = point.inputs.map((input) => input.type);
  const seeds = directions("The tangents of jvp", point.primals, tangents, types).filter((seed) => seed !== undefined);
  const { graph, active } = jvpGraph(point.graph, point.active);
  const computed = replay(graph, [...point.inputs, ...seeds]);
  const outputs = computed.slice(0, point.resultCount);
  const slopes = withZeros(computed.slice(point.resultCount), active, outputs);
  return [unflatten(point.result, outputs), unflatten(point.result, slopes)] as [ReturnType<F>, ReturnType<F>];
}

/** Runs a recording forwards, and gives what takes a cotangent of its result back to its primals. */
export function linearize(caller: string, point: Recording) {
  const { graph, inputs, active, resultCount } = point;
  const wanted = graph.results.map((_, i) => i < resultCount);
  const { forward, backward, seeded } = vjpGraphs(graph, active, wanted);
  const computed = replay(forward, inputs);
  const residuals = computed.slice(graph.results.length);
  // The pullback may never be called.
  markUsed(residuals);
  const outputs = computed.slice(0, resultCount);
  const pullback = (cotangent: unknown): unknown[] => {
    const types = outputs.map((output) => output.type);
    const seeds = directions(`The cotangent of ${caller}`, point.result, cotangent, types).filter((_, i) => seeded[i]);
    const gradients = replay(backward, [...residuals, ...(seeds as Tensor[])]);
    return unflatten(point.primals, withZeros(gradients, active, inputs.slice(0, point.primalCount))) as unknown[];
  };
  return { value: unflatten(point.result, outputs), aux: point.aux(computed), pullback };
}

/** `f(...primals)`, and a function from a cotangent of that result to an array of cotangents, one for each primal. */
export function vjp<F extends AnyFunction, Primals extends unknown[]>(
  f: F,
  ...primals: Primals
): [result: ReturnType<F>, pullback: (cotangent: unknown) => Mapped<Primals, Tensor>] {
  checkFunction("vjp", f);
  const point = record("vjp", functionName(f), primals, (args) => [callSynchronously(f, args), null]);
  const { value, pullback } = linearize("vjp", point);
  return [value as ReturnType<F>, pullback as (cotangent: unknown) => Mapped<Primals, Tensor>];
}

export interface GradOptions {
  /** The argument to differentiate with respect to, or a list of them. The default is the first. */
  readonly argnums?: number | readonly number[];
  /** Says that the function gives `[value, aux]`, where `aux` is passed on without being differentiated. */
  readonly hasAux?: boolean;
}

type At<F extends AnyFunction, I> = Mapped<Parameters<F>[I & number], Tensor>;
export type Gradient<F extends AnyFunction, Options> = Options extends { argnums: infer Chosen }
  ? Chosen extends readonly number[]
    ? { -readonly [I in keyof Chosen]: At<F, Chosen[I]> }
    : At<F, Chosen>
  : At<F, 0>;

function checkScalarResult(caller: string, { graph, result }: Recording): void {
  const type = typeof result === "number" ? graph.results[0].type : undefined;
  if (type && type.shape.length === 0 && isFloat(type.dtype)) return;
  const got = type ? `${type.dtype} ${formatShape(type.shape)}` : describe(result);
  const advice = type ? "Reduce it with sum() or mean(), or use vjp" : "To give more than the value, use hasAux";
  fail(
    "not-differentiable",
    `${caller} needs a function that gives one float scalar, but ${graph.name} gave ${got}. ${advice}.`,
  );
}

/** Reads the options of `grad` and its kin. `at` records a call; `select` shapes what is found for its primals. */
export function recorder(caller: string, f: AnyFunction, options: GradOptions | undefined) {
  checkFunction(caller, f);
  const { argnums = 0, hasAux = false } = checkOptions(caller, options, ["argnums", "hasAux"]);
  checkFlag(caller, "hasAux", hasAux);
  const requested = checkArgnums(caller, "argnums", argnums);
  const at = (args: readonly unknown[]): Recording => {
    const positions = requested.map((position) => (position < 0 ? position + args.length : position));
    if (positions.some((position, i) => position < 0 || position >= args.length || positions.indexOf(position) < i)) {
      fail(
        "invalid-argument",
        `The argnums of ${caller} are [${requested}], but the call has ${args.length} arguments.`,
      );
    }
    const primals = positions.map((position) => args[position]);
    const point = record(caller, functionName(f), primals, (standIns) => {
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
  return { at, hasAux, select: (found: unknown[]): unknown => (Array.isArray(argnums) ? found : found[0]) };
}

/** A function from the arguments of `f` to its value, its auxiliary data and its gradient. */
function differentiated(caller: string, f: AnyFunction, options: GradOptions | undefined) {
  const { at, hasAux, select } = recorder(caller, f, options);
  return (args: readonly unknown[]) => {
    const point = at(args);
    checkScalarResult(caller, point);
    const { value, aux, pullback } = linearize(caller, point);
    return { value, aux, hasAux, gradient: select(pullback(1)) };
  };
}

/** The gradient of a function that gives a scalar. With `hasAux` it gives `[gradient, aux]`. */
export function grad<F extends AnyFunction, const Options extends GradOptions = GradOptions>(
  f: F,
  options?: Options,
): Transformed<F, Options extends { hasAux: true } ? [Gradient<F, Options>, ReturnType<F>[1]] : Gradient<F, Options>> {
  const run = differentiated("grad", f, options);
  return wraps(f, (...args: unknown[]) => {
    const { gradient, aux, hasAux } = run(args);
    return hasAux ? [gradient, aux] : gradient;
  }) as never;
}

/** Like `grad`, but gives `[value, gradient]`; with `hasAux`, `[[value, aux], gradient]`. */
export function valueAndGrad<F extends AnyFunction, const Options extends GradOptions = GradOptions>(
  f: F,
  options?: Options,
): Transformed<F, [ReturnType<F>, Gradient<F, Options>]> {
  const run = differentiated("valueAndGrad", f, options);
  return wraps(f, (...args: unknown[]) => {
    const { value, gradient, aux, hasAux } = run(args);
    return [hasAux ? [value, aux] : value, gradient];
  }) as never;
}
