import { numberedDataSize } from "../../compiler/ir/data-sizes.ts";
import { namedDim, symbolsOf } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { fail } from "../../compiler/ir/location.ts";
import { inputNames } from "../../compiler/ir/signature.ts";
import type { Shape, TensorType } from "../../compiler/ir/types.ts";
import { renameDataSizes } from "../../compiler/ops/specialize.ts";
import { type FlagReader, Variants } from "../../compiler/tracing/variants.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { unflatten } from "../../runtime/structure.ts";
import { checkDType, checkFunction, checkShape, describe } from "../core/arguments.ts";
import { dtypeOfArray, isTypedArray } from "../core/data.ts";
import { currentTrace } from "../core/dispatch.ts";
import { registerFlag } from "../core/flags.ts";
import { isWeak, isWhole } from "../core/operands.ts";
import { withoutTapes } from "../core/tape-recording.ts";
import { Tensor, type TensorLike } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { flatten, unflattenLike } from "../core/trees.ts";
import { refuseBranchOnArguments, type Substitute } from "./argument-branches.ts";
import { type AnyFunction, callSynchronously, flattenResult, functionName } from "./functions.ts";
import { parameterNames } from "./parameter-names.ts";

// Traces a whole function into a graph, for `jit`, `trace` and `compile`.

/** The dtype and shape of an argument. */
export class Spec implements TensorType {
  readonly dtype: DType;
  readonly shape: Shape;

  /** @internal */
  constructor(dtype: DType, shape: Shape) {
    this.dtype = dtype;
    this.shape = shape;
  }
}

/** Describes an argument for `trace` and `compile`. A string in `shape` names a size that may differ at each call. */
export function spec(dtype: DType, shape: readonly (number | string)[]): Spec {
  if (!Array.isArray(shape) || shape.includes("")) {
    fail("invalid-argument", `spec needs a shape such as ["batch", 784], but got ${describe(shape)}.`);
  }
  const sizes = shape.map((size) => (typeof size === "string" ? namedDim(size) : size));
  return new Spec(checkDType("spec", dtype), checkShape("spec", sizes));
}

/** Booleans and strings are static: the function is traced with their values, and they are not inputs of the graph. */
export const isStaticLeaf = (leaf: unknown): boolean => typeof leaf === "boolean" || typeof leaf === "string";

export function typeOfLeaf(leaf: unknown, name: string): TensorType {
  if (leaf instanceof Tensor) return leaf.type;
  if (leaf instanceof Spec) return leaf;
  if (typeof leaf === "bigint") return { dtype: "int64", shape: [] };
  if (isTypedArray(leaf)) return { dtype: checkDType(name, dtypeOfArray(leaf)), shape: [leaf.length] };
  const accepted =
    "tensors, typed arrays, numbers, booleans and strings, in arrays, plain objects and classes given to tree.registerDataclass";
  return fail(
    "invalid-argument",
    `${name} is ${describe(leaf)}. A traced function takes ${accepted}; list others in staticArgnums.`,
  );
}

export interface TraceSettings {
  readonly name?: string;
  readonly parameterNames?: readonly string[];
  /** Which arguments are static, and so are passed to the function unchanged. */
  readonly isStatic?: (position: number) => boolean;
  /** Returns the value of a flag (`core/flags.ts`) when the trace asks for it. */
  readonly flagAt?: FlagReader;
}

export interface TracedFunction {
  /** Its parameters are the leaves of the arguments that are not static, and then the captures. */
  readonly graph: Graph;
  readonly result: Structure;
  /** The values of enclosing traces, and the tensors on the GPU, that the function closed over. */
  readonly captures: readonly Tensor[];
  /**
   * For each number parameter, by position, whether it was whole. Only numbers for which the trace asked are listed.
   */
  readonly wholeness: ReadonlyMap<number, boolean>;
  /** The value of each flag that the trace has read, by its position among the parameters. */
  readonly flags: ReadonlyMap<number, boolean>;
}

/** Returns `structure` with each leaf renumbered, or dropped if its new number is null. */
function renumber(structure: Structure, numbers: readonly (number | null)[]): Structure {
  return unflatten(structure, numbers) as Structure;
}

/** Adds the parameters of a function to its trace, and notes what the trace asks about their values. */
class ParameterFactory {
  readonly wholeness = new Map<number, boolean>();
  readonly flags = new Map<number, boolean>();
  readonly #functionName: string;
  readonly #names: readonly string[];
  readonly #flagAt: FlagReader | undefined;

  constructor(name: string, names: readonly string[], flagAt: FlagReader | undefined) {
    this.#functionName = name;
    this.#names = names;
    this.#flagAt = flagAt;
  }

  /** Adds the parameter that stands for `leaf`. */
  add(trace: Trace, leaf: unknown, position: number): Tensor {
    const name = this.#names[position];
    if (isWeak(leaf)) return trace.numberParameter(name, () => this.#readWholeness(leaf as TensorLike, position));
    const parameter = trace.parameter(typeOfLeaf(leaf, `The argument ${name} of ${this.#functionName}`), name);
    registerFlag(parameter, () => this.#readFlag(position));
    return parameter;
  }

  #readWholeness(number: TensorLike, position: number): boolean {
    const whole = isWhole(this.#functionName, number);
    this.wholeness.set(position, whole);
    return whole;
  }

  #readFlag(position: number): boolean | undefined {
    const value = this.#flagAt?.(position);
    if (value !== undefined) this.flags.set(position, value);
    return value;
  }
}

/** Traces `f` on arguments like `args`. */
export function traceFunction(f: AnyFunction, args: readonly unknown[], settings: TraceSettings = {}): TracedFunction {
  const { name = functionName(f), isStatic = () => false, flagAt } = settings;
  const leaves: unknown[] = [];
  const structures = args.map((arg, i) => (isStatic(i) ? null : flatten(arg, leaves)));
  let count = 0;
  const positions = leaves.map((leaf) => (isStaticLeaf(leaf) ? null : count++));
  const parameters = (settings.parameterNames ?? parameterNames(f, args.length)).map((parameter, i) => ({
    name: parameter,
    structure: renumber(structures[i], positions),
  }));
  const names = inputNames({ parameters, result: null });

  const factory = new ParameterFactory(name, names, flagAt);

  function argumentsIn(trace: Trace, substitute: Substitute): unknown[] {
    const standIns = leaves.map((leaf, i) => {
      const position = positions[i];
      return position === null ? leaf : substitute(factory.add(trace, leaf, position), position);
    });
    return args.map((arg, i) => (isStatic(i) ? arg : unflattenLike(arg, structures[i], standIns)));
  }

  function record(trace: Trace, substitute: Substitute): { graph: Graph; result: Structure } {
    let result: Structure = null;
    const graph = trace.record(() => {
      const [structure, results] = flattenResult(name, callSynchronously(f, argumentsIn(trace, substitute)));
      result = structure;
      return { results, signature: { parameters, result } };
    });
    // Renumber the data sizes, so that the IR text does not depend on what was traced before. Do not do so inside
    // another trace, which may already use those names.
    return { graph: currentTrace() ? graph : renameDataSizes(graph, numberedDataSize), result };
  }

  const trace = new Trace("function", name);
  const { graph, result } = record(trace, (parameter) => parameter);
  refuseBranchOnArguments(
    trace,
    graph,
    (position) => names[position],
    (substitute) => record(new Trace("function", name), substitute).graph,
  );
  return { graph, result, captures: trace.captures, wholeness: factory.wholeness, flags: factory.flags };
}

/** Traces `f` for all values of the named sizes in `args`, which may take several variants of the graph. */
export function traceVariants(f: AnyFunction, args: readonly unknown[], settings?: TraceSettings): Variants {
  checkFunction("trace", f);
  if (!Array.isArray(args)) fail("invalid-argument", `trace needs an array of arguments, but got ${describe(args)}.`);
  const leaves: unknown[] = [];
  flatten(args, leaves);
  const sizes = leaves.flatMap((leaf) => (leaf instanceof Spec || leaf instanceof Tensor ? leaf.shape : []));
  return new Variants([...new Set(sizes.flatMap(symbolsOf))], (flagAt) => {
    const { graph, captures } = withoutTapes(() => traceFunction(f, args, { ...settings, flagAt }));
    if (captures.length === 0) return graph;
    return fail(
      "traced-value",
      `${graph.name} uses a value of an enclosing trace or on the GPU, so it cannot stand alone. Pass it as an argument.`,
    );
  });
}

/** Traces `f` and returns its graph. `args` is an array of trees of specs, example tensors and numbers. */
export const trace = (f: AnyFunction, args: readonly unknown[]): Graph => traceVariants(f, args).standalone();
