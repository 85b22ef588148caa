import { isFloat } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { jvpGraph } from "../../compiler/transforms/index.ts";
import { checkFunction, checkOptions, describe, type NoOptions } from "../core/arguments.ts";
import { replay } from "../core/replay.ts";
import type { Tensor } from "../core/tensor.ts";
import { unflatten } from "../core/trees.ts";
import type { Mapped } from "../tree.ts";
import { type AnyFunction, callSynchronously, functionName } from "./functions.ts";
import type { Transformed } from "./jit.ts";
import { linearize, readGradOptions, type TracedPoint, traceAt, withZeros } from "./linearize.ts";
import { wraps } from "./parameter-names.ts";
import { checkTangents } from "./tangents.ts";

/** Forward-mode differentiation. Returns `f(...primals)` and its derivative there in the direction `tangents`. */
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
  const point = traceAt("jvp", functionName(f), primals, (args) => [callSynchronously(f, args), null]);
  const types = point.inputs.map((input) => input.type);
  const inputTangents = checkTangents("The tangents of jvp", point.primals, tangents, types).filter(
    (seed) => seed !== undefined,
  );
  const { graph, active } = jvpGraph(point.graph, point.active);
  const computed = replay(graph, [...point.inputs, ...inputTangents]);
  const outputs = computed.slice(0, point.resultCount);
  const outputTangents = withZeros(computed.slice(point.resultCount), active, outputs);
  return [unflatten(point.result, outputs), unflatten(point.result, outputTangents)] as [ReturnType<F>, ReturnType<F>];
}

/**
 * Reverse-mode differentiation. Returns `f(...primals)` and its pullback: a function that maps a cotangent of the
 * result to an array of cotangents, one for each primal.
 */
export function vjp<F extends AnyFunction, Primals extends unknown[]>(
  f: F,
  ...primals: Primals
): [result: ReturnType<F>, pullback: (cotangent: unknown) => Mapped<Primals, Tensor>] {
  checkFunction("vjp", f);
  const point = traceAt("vjp", functionName(f), primals, (args) => [callSynchronously(f, args), null]);
  const { value, pullback } = linearize("vjp", point);
  return [value as ReturnType<F>, pullback as (cotangent: unknown) => Mapped<Primals, Tensor>];
}

export interface GradOptions {
  /** The argument to differentiate with respect to, or a list of them. The default is the first. */
  readonly argnums?: number | readonly number[];
  /** Set this if the function returns `[value, aux]`. `aux` is passed through without being differentiated. */
  readonly hasAux?: boolean;
}

type At<F extends AnyFunction, I> = Mapped<Parameters<F>[I & number], Tensor>;
export type Gradient<F extends AnyFunction, Options> = Options extends { argnums: infer Chosen }
  ? Chosen extends readonly number[]
    ? { -readonly [I in keyof Chosen]: At<F, Chosen[I]> }
    : At<F, Chosen>
  : At<F, 0>;

function checkScalarResult(caller: string, { graph, result }: TracedPoint): void {
  const type = typeof result === "number" ? graph.results[0].type : undefined;
  if (type && type.shape.length === 0 && isFloat(type.dtype)) return;
  const got = type ? `${type.dtype} ${formatShape(type.shape)}` : describe(result);
  const advice = type ? "Reduce it with sum() or mean(), or use vjp" : "To give more than the value, use hasAux";
  fail(
    "not-differentiable",
    `${caller} needs a function that gives one float scalar, but ${graph.name} gave ${got}. ${advice}.`,
  );
}

/** Returns a function that computes the value of `f`, its auxiliary data and its gradient. */
function makeValueAndGrad(caller: string, f: AnyFunction, options: GradOptions | undefined) {
  const { traceCall, hasAux, byArgnums } = readGradOptions(caller, f, options);
  return (args: readonly unknown[]) => {
    const point = traceCall(args);
    checkScalarResult(caller, point);
    const { value, aux, pullback } = linearize(caller, point);
    return { value, aux, hasAux, gradient: byArgnums(pullback(1)) };
  };
}

/**
 * Returns a function that computes the gradient of `f`, which must return a scalar. With `hasAux`, that function
 * returns `[gradient, aux]`.
 */
export function grad<F extends AnyFunction, const Options extends GradOptions = GradOptions>(
  f: F,
  options?: Options,
): Transformed<F, Options extends { hasAux: true } ? [Gradient<F, Options>, ReturnType<F>[1]] : Gradient<F, Options>> {
  const run = makeValueAndGrad("grad", f, options);
  return wraps(f, (...args: unknown[]) => {
    const { gradient, aux, hasAux } = run(args);
    return hasAux ? [gradient, aux] : gradient;
  }) as never;
}

/** Like `grad`, but the function returns `[value, gradient]`, or `[[value, aux], gradient]` with `hasAux`. */
export function valueAndGrad<F extends AnyFunction, const Options extends GradOptions = GradOptions>(
  f: F,
  options?: Options,
): Transformed<F, [ReturnType<F>, Gradient<F, Options>]> {
  const run = makeValueAndGrad("valueAndGrad", f, options);
  return wraps(f, (...args: unknown[]) => {
    const { value, gradient, aux, hasAux } = run(args);
    return [hasAux ? [value, aux] : value, gradient];
  }) as never;
}
