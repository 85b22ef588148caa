import type { TypedArray } from "../../runtime/arrays.ts";
import { type ConditionSchedule, scheduleConditions, sizesBoundBy, usesDataSizes } from "../ir/data-sizes.ts";
import type { Dim } from "../ir/dim.ts";
import type { Graph, Operation, Value } from "../ir/graph.ts";
import { hasEffect, isStandalone } from "../ir/operations.ts";
import { sizeOf } from "../ir/types.ts";
import { ExprBuilder } from "../loops/builder.ts";
import { type Buffer, newBuffer } from "../loops/expr.ts";
import { loopsOver } from "../loops/index-math.ts";
import { primitiveOf } from "../ops/index.ts";
import { literalOf, splatValueOf } from "../ops/primitives/constants.ts";
import type { TargetLimits } from "../target.ts";
import { bundleKernels } from "./fusion/bundles.ts";
import { formKernels } from "./fusion/form-kernels.ts";
import { Fusion } from "./fusion/groups.ts";
import { chooseNodes, isAvailableOnEntry } from "./fusion/nodes.ts";
import { auxiliaryMap, buffersOf, type Kernel, type ProgramStep, type StageStep } from "./kernel.ts";
import { linalgKernel } from "./linalg.ts";
import { handwrittenKernel } from "./routines/handwritten.ts";
import { isSmall, scalarize, scalarizeExamples } from "./routines/scalarize.ts";

// Turns a graph into the steps of a program. Ordinary ops are collected until an op comes that fusion cannot cross: a
// loop, a branch, a handwritten routine, a factorisation or a `bind_size`. The collected ops are then fused into
// kernels, and that op becomes a step of its own.

/** State that all blocks of one program share. */
export interface ProgramContext {
  readonly limits: TargetLimits;
  /** Whether kernels that do not depend on each other are made into bundles. */
  readonly bundles: boolean;
  /** The status word that checks write, followed by the log if there is one. */
  readonly status: Buffer;
  /** The checks, assertions and prints so far. The position of one in this list is its site number. */
  readonly checks: Operation[];
  readonly constants: Map<Buffer, TypedArray>;
  readonly values: Map<Buffer, Value>;
}

const bufferFor = ({ type }: Value): Buffer => newBuffer(type.dtype, sizeOf(type));

function copyKernel(from: Buffer, to: Buffer): Kernel {
  const { variables, index } = loopsOver([to.size]);
  const k = new ExprBuilder(variables);
  return auxiliaryMap(k, variables, [{ buffer: to, index: index[0], value: k.load(from, index[0]) }]);
}

/**
 * If `value` is a splat (one number everywhere), returns the ops that make it. They are repeated for each user, so a
 * splat is never stored across a loop.
 */
function splatOps(value: Value): Operation[] | undefined {
  if (splatValueOf(value) === undefined) return undefined;
  const producer = value.producer as Operation;
  return producer.traits.literal ? [producer] : [producer.inputs[0].producer as Operation, producer];
}

/** The context of a block, as far as it concerns sizes that depend on data. */
interface BlockScope {
  /** The loop or branch that it is a region of. */
  readonly owner?: Operation;
  /** The data sizes that are in scope. */
  readonly known: ReadonlySet<string>;
  /** The stage that follows `owner`, if that leaves sizes bound. */
  readonly exit?: StageStep;
}

/** Builds the steps of one graph or region. */
class BlockBuilder {
  readonly steps: ProgramStep[] = [];
  readonly #context: ProgramContext;
  readonly #buffers: Map<Value, Buffer>;
  /** The position of the last op that reads each value. */
  readonly #lastUse = new Map<Value, number>();
  /** The ops that have been collected and not yet fused. */
  readonly #pending = new Set<Operation>();
  /** The results of pending copies, which must be stored even though no later op reads them. */
  readonly #mustStore = new Set<Value>();
  /** The data sizes that are in scope. */
  #known: ReadonlySet<string>;
  readonly #due: ConditionSchedule;
  /** If this block is a branch, the stage after its `cond`. It is cleared once all of that stage's sizes are bound. */
  #exit: StageStep | undefined;

  constructor(
    context: ProgramContext,
    graph: Graph,
    given: ReadonlyMap<Value, Buffer>,
    targets: readonly Buffer[],
    { owner, known, exit }: BlockScope,
  ) {
    this.#context = context;
    this.#buffers = new Map(given);
    this.#known = known;
    this.#due = scheduleConditions(graph, known);
    this.#exit = exit;
    // A branch that is not taken must neither check its conditions nor take memory.
    const isStaged = owner?.kind === "cond" && known.size > 0 && graph.operations.some(usesDataSizes);
    if (owner && (isStaged || this.#due.onEntry.length > 0)) {
      this.steps.push(this.#newStage(owner, [], this.#due.onEntry));
    }
    this.#build(graph, targets);
  }

  #build({ operations, results }: Graph, targets: readonly Buffer[]): void {
    for (const [position, op] of operations.entries()) {
      for (const input of op.inputs) this.#lastUse.set(input, position);
    }
    // A result is computed straight into its target. It needs a copy if no kernel computes it, or if it is returned twice.
    const copied: number[] = [];
    for (const [i, result] of results.entries()) {
      this.#lastUse.set(result, operations.length);
      if (isAvailableOnEntry(result) || splatOps(result) || this.#buffers.has(result)) copied.push(i);
      else this.#buffers.set(result, targets[i]);
    }
    for (const [position, op] of operations.entries()) {
      if (op.traits.control) this.#addControl(op, position);
      else if (!isStandalone(op)) this.#addPending(op);
      else if (op.traits.handwritten) this.#addHandwritten(op, position);
      else if (op.kind === "composite") this.#addLinalg(op, position);
      else this.#addBindSize(op, position);
    }
    for (const i of copied) this.#addCopy(results[i], targets[i]);
    this.#fusePending(operations.length);
  }

  readonly #bufferOf = (value: Value): Buffer => {
    const buffer = this.#buffers.get(value) ?? bufferFor(value);
    this.#buffers.set(value, buffer);
    if (!this.#context.values.has(buffer)) this.#context.values.set(buffer, value);
    const literal = isAvailableOnEntry(value) && literalOf(value);
    if (literal) this.#context.constants.set(buffer, literal.data);
    return buffer;
  };

  #addPending(op: Operation): void {
    if (splatOps(op.results[0])) return;
    for (const input of op.inputs) for (const fill of splatOps(input) ?? []) this.#pending.add(fill);
    this.#pending.add(op);
  }

  /** Copies `value` to `target`. The copy is a reshape to the same shape, so it can fuse with the producer of `value`. */
  #addCopy(value: Value, target: Buffer): void {
    const results: Value[] = [];
    const producer: Operation = {
      kind: "reshape",
      traits: primitiveOf("reshape"),
      inputs: [value],
      attributes: { shape: value.type.shape },
      regions: [],
      results,
    };
    results.push({ type: value.type, producer });
    this.#buffers.set(results[0], target);
    this.#mustStore.add(results[0]);
    this.#addPending(producer);
  }

  /** Fuses the pending ops into kernels, which store every value that an op from `position` on reads. */
  #fusePending(position: number): void {
    const { limits, status, checks } = this.#context;
    const operations = [...this.#pending];
    const outlives = (value: Value): boolean => !splatOps(value) && (this.#lastUse.get(value) ?? -1) >= position;
    const results: Value[] = [];
    for (const op of operations)
      for (const value of op.results) if (this.#mustStore.has(value) || outlives(value)) results.push(value);

    const inlining = chooseNodes({ operations, results }, limits);
    const fusion = new Fusion({ results }, inlining, limits);
    const order = new Map(operations.map((op, i) => [op, i]));
    const context = {
      fusion,
      inlined: inlining.inlined,
      status,
      checks,
      bufferOf: this.#bufferOf,
      orderOf: (op: Operation) => order.get(op) as number,
    };
    const kernels: Kernel[] = [];
    for (const group of fusion.groups) {
      const blockers = new Map([...fusion.blockersOf(group)].map(([value, why]) => [this.#bufferOf(value), why]));
      for (const kernel of formKernels(context, group)) kernels.push(Object.assign(kernel, { blockers }));
    }
    const launched = this.#context.bundles
      ? bundleKernels(kernels, new Set(results.map(this.#bufferOf)), limits)
      : kernels;
    for (const kernel of launched) this.steps.push(kernel);
    this.#pending.clear();
    this.#mustStore.clear();
  }

  /** Returns a buffer that will hold `value` once the pending ops are fused. */
  #operandBuffer(value: Value): Buffer {
    if (!splatOps(value)) return this.#bufferOf(value);
    const buffer = bufferFor(value);
    this.#addCopy(value, buffer);
    return buffer;
  }

  #addHandwritten(op: Operation, position: number): void {
    const operands = op.inputs.map((input) => this.#operandBuffer(input));
    this.#fusePending(position);
    this.steps.push(handwrittenKernel(op, operands, this.#bufferOf(op.results[0])));
  }

  #addLinalg(op: Operation, position: number): void {
    const operands = op.inputs.map((input) => this.#operandBuffer(input));
    this.#fusePending(position);
    const wanted = op.results.map((result) => this.#lastUse.has(result));
    this.steps.push(linalgKernel(op, operands, op.results.map(this.#bufferOf), wanted));
  }

  /** Returns a stage that begins here, and in which `sizes` become known. */
  #newStage(op: Operation, sizes: readonly string[], conditions = this.#due.after.get(op) ?? []): StageStep {
    const known = new Set([...this.#known, ...sizes]);
    const repeated = op.kind === "bind_size" ? sizes.filter((name) => this.#known.has(name)) : [];
    const closes = this.#exit?.sizes.every((name) => known.has(name));
    const exit = closes ? this.#exit : undefined;
    if (closes) this.#exit = undefined;
    return { control: "stage", op, sizes, values: [], repeated, known, conditions, exit };
  }

  #beginStage(stage: StageStep): void {
    this.steps.push(stage);
    this.#known = stage.known;
  }

  #addBindSize(op: Operation, position: number): void {
    const values = op.inputs.map((input) => this.#operandBuffer(input));
    if (this.#lastUse.has(op.results[0])) this.#addCopy(op.inputs[0], this.#bufferOf(op.results[0]));
    this.#fusePending(position);
    this.#beginStage({ ...this.#newStage(op, sizesBoundBy(op)), values });
  }

  /** Returns the loop or branch `op` as one kernel of scalar code, if it is small enough and fits the target. */
  #tryAsRoutine(op: Operation): Kernel | undefined {
    const { limits, status, checks } = this.#context;
    const earlier = checks.length;
    const context = { status, checks, bufferOf: this.#bufferOf };
    const needed = (result: Value): boolean => this.#lastUse.has(result);
    const kernel =
      scalarize(op, context, needed) ?? (limits.loopsByExample ? scalarizeExamples(op, context, needed) : undefined);
    if (kernel && buffersOf(kernel).length <= limits.buffers) return kernel;
    checks.length = earlier;
    return undefined;
  }

  /** Adds a loop or a branch. A loop's state lives in the buffers of its results, so the initial values are copied there. */
  #addControl(op: Operation, position: number): void {
    const firstState = op.kind === "cond" ? op.inputs.length : (op.attributes.constants as number);
    const routine = this.#tryAsRoutine(op);
    const fixed = routine ? [] : op.inputs.slice(0, firstState).map((input) => this.#operandBuffer(input));
    const results = op.results.map(this.#bufferOf);
    for (const [i, initial] of op.inputs.slice(firstState).entries()) {
      const isInLocals = routine && (isSmall(initial) || routine.outer.length > 0);
      if (!isInLocals) this.#addCopy(initial, results[i]);
    }
    this.#fusePending(position);
    const bound = sizesBoundBy(op).filter((name) => !this.#known.has(name));
    const exit = bound.length > 0 ? this.#newStage(op, bound) : undefined;
    this.steps.push(routine ?? this.#loopOrBranchStep(op, fixed, results, exit));
    if (exit) this.#beginStage(exit);
  }

  #loopOrBranchStep(
    op: Operation,
    fixed: readonly Buffer[],
    results: readonly Buffer[],
    exit?: StageStep,
  ): ProgramStep {
    const scope = { owner: op, known: this.#known, exit };
    const build = (region: Graph, inputs: readonly Buffer[], targets: readonly Buffer[]): ProgramStep[] =>
      stepsOf(
        this.#context,
        region,
        new Map(region.parameters.map((parameter, i) => [parameter, inputs[i]])),
        targets,
        scope,
      );
    if (op.kind === "cond") {
      return {
        control: "branch",
        index: fixed[0],
        branches: op.regions.map((region) => build(region, fixed.slice(1), results)),
      };
    }
    const inputs = [...fixed, ...results];
    const flag = newBuffer("bool", 1);
    const condition =
      op.kind === "while" ? { steps: build(op.regions[0], inputs, [flag]), flag, checked: hasEffect(op) } : undefined;
    // The body writes the next state to fresh buffers, since it may still read the old state, and then copies it back.
    // The buffer plan drops each copy that is not needed.
    const next = op.results.map(bufferFor);
    const copies = next.flatMap((buffer, i) => (buffer.size === 0 ? [] : copyKernel(buffer, results[i])));
    const body = [...build(op.regions[op.regions.length - 1], inputs, next), ...copies];
    return {
      control: "loop",
      location: op.location,
      state: results,
      repeats: condition ?? (op.attributes.trips as Dim),
      body,
    };
  }
}

/** Returns the steps that compute `graph`. `given` has the buffers of its parameters, and its results go to `targets`. */
export const stepsOf = (
  context: ProgramContext,
  graph: Graph,
  given: ReadonlyMap<Value, Buffer>,
  targets: readonly Buffer[],
  scope: BlockScope = { known: new Set() },
): ProgramStep[] => new BlockBuilder(context, graph, given, targets, scope).steps;
