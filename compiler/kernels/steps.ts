import type { TypedArray } from "../../runtime/arrays.ts";
import { type DueConditions, dueConditions, sizesBoundBy, usesDataSizes } from "../ir/data-sizes.ts";
import type { Dim } from "../ir/dim.ts";
import type { Graph, Operation, Value } from "../ir/graph.ts";
import { hasEffect, isStandalone } from "../ir/operations.ts";
import { sizeOf } from "../ir/types.ts";
import { ExprBuilder } from "../loops/builder.ts";
import { type Buffer, newBuffer } from "../loops/expr.ts";
import { loopsOver } from "../loops/index-math.ts";
import { primitiveOf } from "../ops/index.ts";
import { fillOf, literalOf } from "../ops/primitives/constants.ts";
import type { TargetLimits } from "../target.ts";
import { bundleKernels } from "./fusion/bundles.ts";
import { formKernels } from "./fusion/form-kernels.ts";
import { Fusion } from "./fusion/groups.ts";
import { chooseNodes, isGiven } from "./fusion/nodes.ts";
import { buffersOf, type Kernel, type ProgramStep, type StageStep } from "./kernel.ts";
import { linalgKernel } from "./linalg.ts";
import { handwrittenKernel } from "./routines/handwritten.ts";
import { isSmall, scalarize, scalarizeExamples } from "./routines/scalarize.ts";

// From a graph to kernels, loops and branches. The ops between two ops with regions are fused on their own.

/** What the blocks of one program share. */
export interface ProgramContext {
  readonly limits: TargetLimits;
  /** Whether kernels that do not depend on each other are made into bundles. */
  readonly bundles: boolean;
  readonly status: Buffer;
  /** The ops that check, in order. */
  readonly checks: Operation[];
  readonly constants: Map<Buffer, TypedArray>;
  readonly values: Map<Buffer, Value>;
}

const bufferFor = ({ type }: Value): Buffer => newBuffer(type.dtype, sizeOf(type));

function copyKernel(from: Buffer, to: Buffer): Kernel {
  const { variables, index } = loopsOver([to.size]);
  const k = new ExprBuilder(variables);
  return {
    kind: "map",
    ops: [],
    builder: k,
    outer: variables,
    inner: [],
    stores: [{ buffer: to, index: index[0], value: k.load(from, index[0]) }],
  };
}

/** The ops that make `value`, if it is one number everywhere: those are repeated after a loop, not stored across it. */
function fillingOps(value: Value): Operation[] | undefined {
  if (fillOf(value) === undefined) return undefined;
  const producer = value.producer as Operation;
  return producer.traits.literal ? [producer] : [producer.inputs[0].producer as Operation, producer];
}

/** Where a block stands among the stages of its program. */
interface Surroundings {
  /** The loop or branch that it is a region of. */
  readonly owner?: Operation;
  /** The data sizes that are in scope. */
  readonly known: ReadonlySet<string>;
  /** The stage that follows `owner`, if that leaves sizes bound. */
  readonly exit?: StageStep;
}

/** The steps of one graph or region. */
class BlockBuilder {
  readonly steps: ProgramStep[] = [];
  readonly #context: ProgramContext;
  readonly #buffers: Map<Value, Buffer>;
  /** The place of the last op that reads each value. */
  readonly #lastUse = new Map<Value, number>();
  /** The ops that have no kernel yet, and their values that must be stored even if no later op reads them. */
  #pending = new Set<Operation>();
  #wanted = new Set<Value>();
  /** The data sizes that are in scope. */
  #known: ReadonlySet<string>;
  readonly #due: DueConditions;
  /** The stage after the branch that this block is, until the op that binds the last of its sizes. */
  #exit: StageStep | undefined;

  /** `given` has the buffers of the parameters. The results go to `targets`. */
  constructor(
    context: ProgramContext,
    graph: Graph,
    given: ReadonlyMap<Value, Buffer>,
    targets: readonly Buffer[],
    { owner, known, exit }: Surroundings,
  ) {
    this.#context = context;
    this.#buffers = new Map(given);
    this.#known = known;
    this.#due = dueConditions(graph, known);
    this.#exit = exit;
    // A branch that is not taken must neither check its conditions nor take memory.
    const isStaged = owner?.kind === "cond" && known.size > 0 && graph.operations.some(usesDataSizes);
    if (owner && (isStaged || this.#due.onEntry.length > 0)) {
      this.steps.push(this.#stage(owner, [], this.#due.onEntry));
    }
    const { operations, results } = graph;
    for (const [position, op] of operations.entries())
      for (const input of op.inputs) this.#lastUse.set(input, position);
    // A result that no kernel would write, or that is given twice, is copied.
    const copied = results.flatMap((result, i) => {
      this.#lastUse.set(result, operations.length);
      if (isGiven(result) || fillingOps(result) || this.#buffers.has(result)) return i;
      this.#buffers.set(result, targets[i]);
      return [];
    });
    for (const [position, op] of operations.entries()) {
      if (op.traits.control) this.#control(op, position);
      else if (!isStandalone(op)) this.#add(op);
      else if (op.traits.handwritten) this.#handwritten(op, position);
      else if (op.kind === "composite") this.#linalg(op, position);
      else this.#bind(op, position);
    }
    for (const i of copied) this.#copy(results[i], targets[i]);
    this.#flush(operations.length);
  }

  readonly #bufferOf = (value: Value): Buffer => {
    const buffer = this.#buffers.get(value) ?? bufferFor(value);
    this.#buffers.set(value, buffer);
    if (!this.#context.values.has(buffer)) this.#context.values.set(buffer, value);
    const literal = isGiven(value) && literalOf(value);
    if (literal) this.#context.constants.set(buffer, literal.data);
    return buffer;
  };

  #add(op: Operation): void {
    if (fillingOps(op.results[0])) return;
    for (const input of op.inputs) for (const fill of fillingOps(input) ?? []) this.#pending.add(fill);
    this.#pending.add(op);
  }

  #copy(value: Value, target: Buffer): void {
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
    this.#wanted.add(results[0]);
    this.#add(producer);
  }

  /** Makes kernels of the pending ops, storing what the ops from `position` on will read. */
  #flush(position: number): void {
    const { limits, status, checks } = this.#context;
    const operations = [...this.#pending];
    const outlives = (value: Value): boolean => !fillingOps(value) && (this.#lastUse.get(value) ?? -1) >= position;
    const results: Value[] = [];
    for (const op of operations)
      for (const value of op.results) if (this.#wanted.has(value) || outlives(value)) results.push(value);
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
    const launches = this.#context.bundles
      ? bundleKernels(kernels, new Set(results.map(this.#bufferOf)), limits)
      : kernels;
    for (const kernel of launches) this.steps.push(kernel);
    [this.#pending, this.#wanted] = [new Set(), new Set()];
  }

  /** The buffer of an operand of a loop or a branch, which the pending ops will have filled. */
  #operand(value: Value): Buffer {
    if (!fillingOps(value)) return this.#bufferOf(value);
    const buffer = bufferFor(value);
    this.#copy(value, buffer);
    return buffer;
  }

  #handwritten(op: Operation, position: number): void {
    const operands = op.inputs.map((input) => this.#operand(input));
    this.#flush(position);
    this.steps.push(handwrittenKernel(op, operands, this.#bufferOf(op.results[0])));
  }

  #linalg(op: Operation, position: number): void {
    const operands = op.inputs.map((input) => this.#operand(input));
    this.#flush(position);
    const wanted = op.results.map((result) => this.#lastUse.has(result));
    this.steps.push(linalgKernel(op, operands, op.results.map(this.#bufferOf), wanted));
  }

  /** A stage at this point, in which `sizes` become known. */
  #stage(op: Operation, sizes: readonly string[], conditions = this.#due.after.get(op) ?? []): StageStep {
    const known = new Set([...this.#known, ...sizes]);
    const repeated = op.kind === "bind_size" ? sizes.filter((name) => this.#known.has(name)) : [];
    const closes = this.#exit?.sizes.every((name) => known.has(name));
    const exit = closes ? this.#exit : undefined;
    if (closes) this.#exit = undefined;
    return { control: "stage", op, sizes, values: [], repeated, known, conditions, exit };
  }

  #begin(stage: StageStep): void {
    this.steps.push(stage);
    this.#known = stage.known;
  }

  #bind(op: Operation, position: number): void {
    const values = op.inputs.map((input) => this.#operand(input));
    if (this.#lastUse.has(op.results[0])) this.#copy(op.inputs[0], this.#bufferOf(op.results[0]));
    this.#flush(position);
    this.#begin({ ...this.#stage(op, sizesBoundBy(op)), values });
  }

  /** `op` as one kernel of scalar code, if it suits that and the target. */
  #routine(op: Operation): Kernel | undefined {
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

  #control(op: Operation, position: number): void {
    const firstState = op.kind === "cond" ? op.inputs.length : (op.attributes.constants as number);
    const routine = this.#routine(op);
    const fixed = routine ? [] : op.inputs.slice(0, firstState).map((input) => this.#operand(input));
    const results = op.results.map(this.#bufferOf);
    for (const [i, initial] of op.inputs.slice(firstState).entries()) {
      const isInLocals = routine && (isSmall(initial) || routine.outer.length > 0);
      if (!isInLocals) this.#copy(initial, results[i]);
    }
    this.#flush(position);
    const bound = sizesBoundBy(op).filter((name) => !this.#known.has(name));
    const exit = bound.length > 0 ? this.#stage(op, bound) : undefined;
    this.steps.push(routine ?? this.#regions(op, fixed, results, exit));
    if (exit) this.#begin(exit);
  }

  #regions(op: Operation, fixed: readonly Buffer[], results: readonly Buffer[], exit?: StageStep): ProgramStep {
    const surroundings = { owner: op, known: this.#known, exit };
    const build = (region: Graph, inputs: readonly Buffer[], targets: readonly Buffer[]): ProgramStep[] =>
      stepsOf(
        this.#context,
        region,
        new Map(region.parameters.map((parameter, i) => [parameter, inputs[i]])),
        targets,
        surroundings,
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
    // The next state is made apart, since the body may still need the old. The buffer plan drops the copies that it can.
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

export const stepsOf = (
  context: ProgramContext,
  graph: Graph,
  given: ReadonlyMap<Value, Buffer>,
  targets: readonly Buffer[],
  surroundings: Surroundings = { known: new Set() },
): ProgramStep[] => new BlockBuilder(context, graph, given, targets, surroundings).steps;
