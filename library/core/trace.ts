import { type Condition, Conditions } from "../../compiler/ir/conditions.ts";
import { type DType, isInexact, NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import { partOf } from "../../compiler/ir/elements.ts";
import { Graph, type Operation, type OperationOptions, type Value, withConditions } from "../../compiler/ir/graph.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import { fail, type Location } from "../../compiler/ir/location.ts";
import { INLINE_LIMIT } from "../../compiler/ir/text/printer.ts";
import type { TensorType } from "../../compiler/ir/types.ts";
import { primitiveOf } from "../../compiler/ops/index.ts";
import { withoutPrints } from "../../compiler/ops/primitives/control/prints.ts";
import type { Context } from "../../compiler/tracing/context.ts";
import { createDefaultEngine, graphEngine, type TracingEngine } from "../../compiler/tracing/engines.ts";
import { inScope, scopePath } from "../../compiler/tracing/scopes.ts";
import { warnOfUnrolling } from "../../compiler/tracing/warnings.ts";
import type { Signature } from "../../runtime/manifest.ts";
import { Storage } from "../../runtime/storage.ts";
import { eager } from "../execution/eager.ts";
import { BoolUseTracker } from "./bool-uses.ts";
import { currentTrace, withTrace } from "./dispatch.ts";
import { constantSources, isFollowed } from "./tape-recording.ts";
import { dataOf, Tensor, type TracedSource } from "./tensor.ts";
import { countTracedOp, locationForOp, withTraceLimits } from "./trace-limits.ts";

/**
 * What a trace records.
 * - `function`: a whole function, for `jit` or `trace`. Tensors that it closes over become constants, unless they are
 *   on the GPU.
 * - `derivative`: a function about to be differentiated. Its values can be read, unless another kind of trace encloses
 *   it.
 * - `region`: the body of a loop, a branch or a `vmap`. Whatever it closes over becomes a parameter.
 * - `rule`: a custom derivative. Tensors that it closes over become constants, as for a function.
 * - `composite`: the body of a composite. Its ops have no source location of their own, and use the composite's.
 */
export type TraceKind = "function" | "derivative" | "region" | "rule" | "composite";

/**
 * The state with which a `derivative` trace evaluates its ops on demand, so that the function can branch on a bool
 * without its forward pass running twice. Other traces must not point to the enclosing context, since a cache would
 * keep it alive.
 */
interface LazyEvaluation {
  readonly outer: Context<Tensor>;
  /** The concrete tensor for each value that has been evaluated so far. */
  readonly known: Map<Value, Tensor>;
  /** The ops that have not been run yet. */
  readonly pending: Operation[];
}

interface TraceOutputs {
  readonly results: readonly Tensor[];
  readonly signature?: Signature;
}

const FLOAT_SCALAR: TensorType = { dtype: "float32", shape: [] };

/** Records the ops of one function into a graph. */
export class Trace implements Context<Tensor> {
  /** The tensors that the function closed over and that became extra parameters, after its own. */
  readonly captures: Tensor[] = [];
  readonly boolUses = new BoolUseTracker();
  readonly #required = new Conditions();
  readonly #kind: TraceKind;
  readonly #engine: TracingEngine;
  readonly #lifted = new Map<Tensor, Value>();
  readonly #casts = new Map<Value, Map<DType, Tensor>>();
  readonly #lazy: LazyEvaluation | undefined;
  #open = true;

  constructor(kind: TraceKind, name: string) {
    this.#kind = kind;
    this.#engine = kind === "function" ? createDefaultEngine(name) : graphEngine(name);
    const parent = currentTrace();
    const evaluates = kind === "derivative" && (!parent || parent.#lazy);
    this.#lazy = evaluates ? { outer: parent ?? eager, known: new Map(), pending: [] } : undefined;
  }

  /** Whether `concretize` can evaluate values, as it can under `grad` without `jit`. */
  get evaluates(): boolean {
    return this.#lazy !== undefined;
  }

  parameter(type: TensorType, name?: string): Tensor {
    return this.#wrap(this.#engine.addParameter(type, name));
  }

  /** Adds a parameter with the type of `actual`, which is the tensor that will be passed for it. */
  parameterFor(actual: Tensor): Tensor {
    const value = this.#engine.addParameter(actual.type);
    this.#lazy?.known.set(value, actual);
    return this.#wrap(value);
  }

  /** Adds a parameter for a JavaScript number. Those of loops and branches have no `name`. */
  numberParameter(name: string | undefined, isWhole: () => boolean): Tensor {
    const value = this.#engine.addParameter({ dtype: NUMBER_DTYPE, shape: [] }, name ?? "number");
    return new Tensor(FLOAT_SCALAR, { trace: this, value, number: { name, isWhole } });
  }

  /**
   * Makes `tensors` the first captures, and calls `f`, which may use them even if their traces have ended. This lets a
   * rule be traced long after the call whose values it closes over.
   */
  closingOver<T>(tensors: readonly Tensor[], f: () => T): T {
    for (const tensor of tensors) this.#lifted.set(tensor, this.#capture(tensor));
    const ended = tensors.flatMap(({ source }) =>
      source instanceof Storage || source.trace.#open ? [] : source.trace,
    );
    for (const trace of ended) trace.#open = true;
    try {
      return f();
    } finally {
      for (const trace of ended) trace.#open = false;
    }
  }

  /**
   * Converts a number parameter of this trace to `dtype`. The conversion is recorded here, so no other op or inner
   * trace ever has a number as an operand.
   */
  cast({ value }: TracedSource, dtype: DType): Tensor {
    this.#checkOpen();
    this.boolUses.read(value);
    const casts = this.#casts.get(value) ?? new Map<DType, Tensor>();
    const cast = casts.get(dtype) ?? this.#wrap(this.#record("convert", [value], { attributes: { dtype } })[0]);
    this.#casts.set(value, casts.set(dtype, cast));
    return cast;
  }

  apply(kind: OpKind, inputs: readonly Tensor[], options: OperationOptions): Tensor[] {
    // Under `grad` alone, an op that uses no value of this trace goes straight to the enclosing context. An op that
    // prints is recorded anyway, so that it stays in order with the recorded ops, any of which may fail before it.
    if (this.#lazy && !primitiveOf(kind).logs && !inputs.some((input) => this.#owns(input))) {
      return this.#lazy.outer.apply(kind, inputs, options);
    }
    // Constant operands share the op's location, so that the stack is captured only once.
    const site = this.#kind === "composite" || options.location ? undefined : locationForOp(kind);
    const values = inputs.map((input) => this.#lift(input, site));
    return this.#record(kind, values, options, site).map((value) => this.#wrap(value));
  }

  /**
   * Adds a condition on sizes that the graph checks on entry, even if no op needs it. Returns false if it can never
   * hold.
   */
  require(condition: Condition): boolean {
    return this.#required.assume(condition);
  }

  /** Calls `f`, which adds its parameters and returns its results. Then closes the trace and returns the graph. */
  record(f: () => TraceOutputs): Graph {
    try {
      // Unlike arrow functions, bound functions add no stack frames. Traces nested up to the limit have to fit on the
      // stack.
      const unscoped = (inScope<TraceOutputs>).bind(null, undefined, f);
      const { results, signature } = withTraceLimits((withTrace<TraceOutputs>).bind(null, this, unscoped));
      const values = results.map((result) => this.#lift(result));
      const graph = this.#engine.finalize(values, this.captures.length === 0 ? signature : undefined);
      if (!(graph instanceof Graph))
        fail("tracing-engine", "The finalize method of a tracing engine must give a Graph.");
      this.boolUses.check();
      warnOfUnrolling(graph);
      return withConditions(graph, this.#required.all);
    } finally {
      this.#open = false;
    }
  }

  /**
   * Evaluates a value of this trace, so that user code can read it. Throws if that is impossible or would lose a
   * derivative.
   */
  concretize({ value }: TracedSource): Tensor {
    this.#checkOpen();
    if (!this.#lazy) {
      const advice = "Compute with tensor ops such as np.where, or pass the value through staticArgnums.";
      fail("traced-value", `A traced tensor has no values to read: they exist only when the function runs. ${advice}`);
    }
    if (isInexact(value.type.dtype)) {
      const advice = "Compare it first, as in x.greater(0).item(), or return it with hasAux.";
      fail("traced-value", `Reading a float that is being differentiated would lose its derivative. ${advice}`);
    }
    this.boolUses.read(value);
    return this.#evaluate(value);
  }

  /** Returns the outer tensor that the parameter `value` stands for, if it is a capture. */
  captured(value: Value): Tensor | undefined {
    return this.captures.find((tensor) => this.#lifted.get(tensor) === value);
  }

  #evaluate(value: Value): Tensor {
    const { known, pending } = this.#lazy as LazyEvaluation;
    const actual = (input: Value): Tensor => {
      const { source } = known.get(input) as Tensor;
      return source instanceof Storage ? (known.get(input) as Tensor) : source.trace.#evaluate(source.value);
    };
    for (const op of pending.splice(0)) {
      // Skip prints: they happen later, when the whole graph runs.
      if (op.kind === "print") continue;
      const results = eager.apply(op.kind, op.inputs.map(actual), { ...op, regions: op.regions.map(withoutPrints) });
      for (const [i, result] of results.entries()) known.set(op.results[i], result);
    }
    return actual(value);
  }

  #record(kind: OpKind, inputs: readonly Value[], options: OperationOptions, site?: Location): Value[] {
    const { attributes, regions, location = site, scope } = options;
    if (!options.location && this.#kind !== "composite") countTracedOp();
    const results = this.#engine.addOperation(
      kind,
      inputs,
      this.#kind === "composite"
        ? { attributes, regions }
        : { attributes, regions, location: location ?? locationForOp(kind), scope: scopePath(scope) },
    );
    if (!Array.isArray(results))
      fail("tracing-engine", "The addOperation method of a tracing engine must give an array.");
    if (results.length > 0) this.#lazy?.pending.push(results[0].producer as Operation);
    return results;
  }

  #wrap(value: Value): Tensor {
    return new Tensor(value.type, { trace: this, value });
  }

  #owns({ source }: Tensor): boolean {
    return !(source instanceof Storage) && source.trace === this;
  }

  #checkOpen(): void {
    if (this.#open) return;
    const advice = "Return it from the traced function instead of keeping it in an outer variable.";
    fail("leaked-tracer", `A traced tensor was used after its trace had ended. ${advice}`);
  }

  /** Returns the value that stands for `tensor` in this graph. A tensor from outside is imported on its first use. */
  #lift(tensor: Tensor, site?: Location): Value {
    const { source } = tensor;
    if (!(source instanceof Storage)) {
      source.trace.#checkOpen();
      source.trace.boolUses.read(source.value);
      if (source.number) return this.#lift(source.trace.cast(source, tensor.dtype));
      if (source.trace === this) return source.value;
    }
    const value = this.#lifted.get(tensor) ?? this.#import(tensor, site);
    this.#lifted.set(tensor, value);
    return value;
  }

  /** Brings an outer tensor into the graph, as a constant or as a capture. */
  #import(tensor: Tensor, site?: Location): Value {
    const embeds = this.#kind === "function" || this.#kind === "rule" || tensor.size === 1;
    if (embeds && !tensor.traced && tensor.device === "cpu" && !isFollowed(tensor)) {
      const kind = tensor.size > INLINE_LIMIT ? "const" : "arith.constant";
      if (tensor.dtype === "complex64") {
        const parts = [0, 1].flatMap((part) =>
          this.#record(kind, [], { attributes: { ...partOf(dataOf(tensor), part) } }),
        );
        return this.#record("complex", parts, {})[0];
      }
      const attributes = { ...dataOf(tensor) };
      constantSources.set(attributes, tensor);
      return this.#record(kind, [], { attributes }, site)[0];
    }
    return this.#capture(tensor);
  }

  #capture(tensor: Tensor): Value {
    this.captures.push(tensor);
    return (this.parameterFor(tensor).source as TracedSource).value;
  }
}
