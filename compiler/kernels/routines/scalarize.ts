import { isDataCondition } from "../../ir/data-sizes.ts";
import { type Dim, productOf } from "../../ir/dim.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { allOperations, hasEffect, isStandalone } from "../../ir/operations.ts";
import { isStatic, sizeOf, type TensorType } from "../../ir/types.ts";
import { type Buffer, type Expr, scalarTypeOf } from "../../loops/expr.ts";
import { flatten, type Index } from "../../loops/index-math.ts";
import { isMathFunction } from "../../loops/math/index.ts";
import type { Statement } from "../../loops/routine.ts";
import { StatementWriter } from "../../loops/statement-writer.ts";
import { type CheckLowering, fitsLocals, type LoopPoint, type WritesLowering } from "../../ops/lowering.ts";
import { broadcastLiteralOf } from "../../ops/primitives/constants.ts";
import { runningLanesOf } from "../../ops/primitives/control/lanes.ts";
import { walkGraph } from "../../ops/walk.ts";
import { nextStatus } from "../fusion/form-kernels.ts";
import { lower } from "../fusion/nodes.ts";
import type { Kernel } from "../kernel.ts";
import { CannotScalarize, ExampleBatch } from "./examples.ts";
import { LogWriter, loadHeader, storeHeader, usesLog } from "./log.ts";
import { simplifyMaskedUpdate } from "./masks.ts";
import { positionsOf, type Unrollable, UnrollingBuilder, unroll, WHOLE_TENSOR } from "./unrolled.ts";

// Compiles a loop or a branch over small tensors into one kernel of scalar code, a routine. Every tensor is unrolled
// into locals, so a trip costs no kernel launch and no memory traffic:
//
//   while (s: f32[2]) { s = s * 0.5 }   ->   loop s0, s1 { s0 = s0 * 0.5; s1 = s1 * 0.5 }
//
// A loop that `vmap` has batched works too, if each example's share is small: the routine then runs once for each
// example.

// Limits the code size of one routine.
const MAX_UNROLLED_ELEMENTS = 1500;

/** How a routine holds a tensor. */
type RoutineTensor =
  // In locals: all of a small tensor, or one example's share of a large one.
  | { readonly kind: "locals" | "share"; readonly elements: readonly Expr[] }
  // A large tensor that is only read.
  | { readonly kind: "source"; read(index: readonly Index[]): Expr }
  // A large tensor that is only written, in place. An update consumes it, since its old contents are then gone.
  | { readonly kind: "sink"; readonly buffer: Buffer; consumed: boolean };

/** Returns the result of `test` for each tensor, repeated for each of its locals. */
const perScalar = (tensors: readonly RoutineTensor[], test: (tensor: RoutineTensor, i: number) => boolean): boolean[] =>
  tensors.flatMap((tensor, i) => ("elements" in tensor ? tensor.elements.map(() => test(tensor, i)) : []));

export const isSmall = ({ type }: Value): boolean => fitsLocals(type.shape);

const hasDataConditions = ({ regions }: Operation): boolean =>
  regions.some(({ conditions }) => conditions.some(isDataCondition));

export interface RoutineContext {
  readonly status: Buffer;
  /** The checks, assertions and prints so far. */
  readonly checks: Operation[];
  bufferOf(value: Value): Buffer;
}

/**
 * Interprets ops over `RoutineTensor`s, and writes their statements. It throws `CannotScalarize` on anything that does
 * not fit.
 */
class Scalarizer extends StatementWriter {
  readonly k = new UnrollingBuilder();
  /** The status word and the counts of the log, where the routine has effects. */
  header: Expr[] = [];
  readonly #context: RoutineContext;
  readonly #examples: ExampleBatch | undefined;
  #work = 0;

  constructor(context: RoutineContext, examples?: ExampleBatch) {
    super();
    this.#context = context;
    this.#examples = examples;
  }

  /** Returns the tensor for a value that is computed before the routine starts. */
  given(value: Value): RoutineTensor {
    const { k } = this;
    const { dtype, shape } = value.type;
    const data = broadcastLiteralOf(value)?.data;
    const constant = (i: number): Expr => k.constant(scalarTypeOf(dtype), (data as ArrayLike<number>)[i]);
    const read = (index: readonly Index[]): Expr =>
      data?.length === 1 ? constant(0) : k.load(this.#context.bufferOf(value), flatten(index, shape));
    if (!isSmall(value)) return { kind: "source", read };
    const positions = positionsOf(shape);
    return {
      kind: "locals",
      elements: data?.length === positions.length ? positions.map((_, i) => constant(i)) : positions.map(read),
    };
  }

  operation(
    op: Operation,
    inputs: readonly RoutineTensor[],
    needed: (result: Value) => boolean = () => true,
  ): RoutineTensor[] {
    if (op.kind === "cond") return this.#branch(op, inputs, 0);
    if (op.traits.control === "loop") return this.#loop(op, inputs, needed);
    if (isStandalone(op)) throw new CannotScalarize();
    const [result] = op.results;
    if (op.traits.literal) return [this.given(result)];

    const { k } = this;
    const lowering = lower(op);
    if (lowering.kind === "attention") throw new CannotScalarize();
    if (lowering.kind === "writes" && lowering.runs) throw new CannotScalarize();
    const read: LoopPoint["read"] = (operand, index) => this.#read(inputs[operand], op.inputs[operand].type, index);
    if (!isSmall(result)) return [this.#largeResult(op, lowering, inputs, read)];
    const loops =
      lowering.kind === "writes"
        ? lowering.writes.map(({ shape }) => shape)
        : ["over" in lowering ? lowering.over : []];
    for (const shape of loops) {
      // Test each size, since a symbolic size times 0 would pass as no work.
      if (!isStatic(shape)) throw new CannotScalarize();
      this.#charge(productOf([...shape, ...(lowering.kind === "check" ? [] : result.type.shape)]));
    }
    if (lowering.kind === "check") {
      this.#effect(op, lowering, read);
      return [inputs[0]];
    }
    return [{ kind: "locals", elements: this.#bindLocals(unroll(k, op, lowering, read, WHOLE_TENSOR)) }];
  }

  /** A large result must be a view, a small share for each example, or an update in place. */
  #largeResult(
    op: Operation,
    lowering: Unrollable | CheckLowering,
    inputs: readonly RoutineTensor[],
    read: LoopPoint["read"],
  ): RoutineTensor {
    // Large rows are better streamed by a kernel for each trip than read down their columns by each example.
    if (this.#examples && op.kind === "take_row") throw new CannotScalarize();
    if (lowering.kind === "element" && op.traits.view) {
      this.#charge(1);
      return { kind: "source", read: (index) => lowering.at(this.k, { index, inner: [], read }) };
    }
    if (this.#examples && lowering.kind !== "check") return this.#shareOfResult(op, lowering, read, this.#examples);
    if (lowering.kind !== "writes") throw new CannotScalarize();
    return this.#writeInPlace(lowering, inputs, op.results[0].type, read);
  }

  #bindLocals(elements: Expr[]): Expr[] {
    for (const value of elements) this.statements.push({ kind: "let", value });
    return elements;
  }

  #shareOfResult(op: Operation, lowering: Unrollable, read: LoopPoint["read"], examples: ExampleBatch): RoutineTensor {
    const share = examples.all(op.results[0].type.shape).length;
    if (lowering.kind === "writes")
      for (const { shape } of lowering.writes) this.#charge(share * examples.all(shape).length);
    else if (lowering.kind === "element") this.#charge(share);
    else this.#charge(isStatic(lowering.over) ? productOf([share, ...lowering.over]) : Infinity);
    return { kind: "share", elements: this.#bindLocals(unroll(this.k, op, lowering, read, examples)) };
  }

  /** Returns `tensors`, which hold `values`, with the example's share of each large one loaded into locals. */
  #loadShares(tensors: readonly RoutineTensor[], values: readonly Value[]): readonly RoutineTensor[] {
    const examples = this.#examples;
    if (!examples) return tensors;
    return tensors.map((tensor, i) =>
      tensor.kind === "source"
        ? { kind: "share", elements: examples.all(values[i].type.shape).map(tensor.read) }
        : tensor,
    );
  }

  #effect(op: Operation, lowering: CheckLowering, read: LoopPoint["read"]): void {
    const { k } = this;
    const site = this.#context.checks.push(op) - 1;
    const flags = positionsOf(lowering.over).map((inner) => lowering.flags(k, { index: [], inner, read }));
    if (flags.length === 0) return;
    const log = new LogWriter(k, this.#context.status, op, site, read);
    if (op.kind === "print") {
      this.header = log.print(this.header);
    } else {
      this.header = this.header.with(0, nextStatus(k, this.header[0], k.combine("or", flags), site));
      for (let operand = 1; operand < op.inputs.length; operand++) this.header = log.failure(this.header, operand);
    }
    this.statements.push(...log.statements, ...this.header.map((value): Statement => ({ kind: "let", value })));
    // A timeout may leave the routine before its end.
    if (usesLog(op))
      for (const store of storeHeader(this.#context.status, this.header))
        this.statements.push({ kind: "store", store });
  }

  /** Counts unrolled elements against the limit on code size. */
  #charge(work: Dim): void {
    this.#work += typeof work === "number" ? work : Infinity;
    if (this.#work > MAX_UNROLLED_ELEMENTS) throw new CannotScalarize();
  }

  #read(tensor: RoutineTensor, type: TensorType, index: readonly Index[]): Expr {
    if (tensor.kind === "sink") throw new CannotScalarize();
    if (sizeOf(type) === 0) return this.k.constant(scalarTypeOf(type.dtype), 0);
    if (tensor.kind === "source") return tensor.read(index);
    const positions = tensor.kind === "share" ? (this.#examples as ExampleBatch) : WHOLE_TENSOR;
    return this.k.pick(tensor.elements, positions.offset(index, type.shape));
  }

  #writeInPlace(
    { base, writes }: WritesLowering,
    inputs: readonly RoutineTensor[],
    { shape }: TensorType,
    read: LoopPoint["read"],
  ): RoutineTensor {
    const sink = inputs[base ?? -1];
    if (sink?.kind !== "sink" || sink.consumed || !writes.every((write) => fitsLocals(write.shape)))
      throw new CannotScalarize();
    for (const { shape: own, at, combine } of writes) {
      this.#charge(productOf(own));
      const placements = positionsOf(own).flatMap((index) => at(this.k, { index, inner: [], read }));
      for (const { target, value, condition } of placements) {
        this.statements.push({
          kind: "store",
          store: { buffer: sink.buffer, index: flatten(target, shape), value, condition, combine },
        });
      }
    }
    sink.consumed = true;
    return { ...sink, consumed: false };
  }

  /** Returns the locals of `tensors` as one list, followed by the header. */
  #flatten(tensors: readonly RoutineTensor[]): Expr[] {
    if (tensors.some((tensor) => tensor.kind === "source" || (tensor.kind === "sink" && tensor.consumed)))
      throw new CannotScalarize();
    return [...tensors.flatMap((tensor) => ("elements" in tensor ? tensor.elements : [])), ...this.header];
  }

  /** The inverse of `#flatten`. */
  #unflatten(like: readonly RoutineTensor[], scalars: readonly Expr[]): RoutineTensor[] {
    const rest = [...scalars];
    const tensors = like.map(
      (tensor): RoutineTensor =>
        "elements" in tensor ? { ...tensor, elements: rest.splice(0, tensor.elements.length) } : { ...tensor },
    );
    this.header = rest.slice(0, this.header.length);
    return tensors;
  }

  /** A variable for each of `values`, which begin with the scalars of `tensors`. */
  #variablesLike(values: readonly Expr[], tensors: readonly RoutineTensor[]): Expr[] {
    const isShare = perScalar(tensors, (tensor) => tensor.kind === "share");
    return values.map(({ type }, i) => this.k.given("state", type, isShare[i] ? this.#examples?.variables : []));
  }

  #region(graph: Graph, inputs: readonly RoutineTensor[]): readonly RoutineTensor[] {
    const results = walkGraph(graph, inputs, (op, operands) => this.operation(op, operands));
    return this.#loadShares(results, graph.results);
  }

  #loop(op: Operation, inputs: readonly RoutineTensor[], needed: (result: Value) => boolean): RoutineTensor[] {
    const { k } = this;
    const { constants, trips } = op.attributes as { constants: number; trips?: Dim };
    const fixed = inputs.slice(0, constants);
    const state = this.#loadShares(inputs.slice(constants), op.results);
    // A tensor that is written in place must not have an alias.
    const isAliasedSink = (tensor: RoutineTensor, i: number) => tensor.kind === "sink" && state.indexOf(tensor) < i;
    if (fixed.some((tensor) => tensor.kind === "sink") || state.some(isAliasedSink)) throw new CannotScalarize();
    if (trips === undefined && hasEffect({ traits: op.traits, regions: op.regions.slice(0, 1) }))
      throw new CannotScalarize();
    const initial = [...this.#flatten(state), k.constant("i32", 0)];
    const variables = this.#variablesLike(initial, state);
    const results = this.#variablesLike(initial, state);
    const trip = variables[variables.length - 1];
    const inside = [...fixed, ...this.#unflatten(state, variables)];

    // A `while` that `vmap` has batched carries a mask of the examples that are still running.
    const mask = this.#examples && trips === undefined ? inside[runningLanesOf(op.regions) ?? -1] : undefined;
    const running = mask?.kind === "share" ? mask.elements : [];

    const test = this.block(() => {
      if (trips !== undefined) return [k.compare("lt", trip, k.size(trips))];
      // Further trips would change nothing for an example that is done, so it need not wait for the others.
      if (running.length > 0) return [k.combine("or", running)];
      const [holds] = this.#flatten(this.#region(op.regions[0], inside));
      // After a failed check the state may never meet the condition.
      return [this.header.length > 0 ? k.and(holds, k.compare("eq", this.header[0], 0)) : holds];
    });
    const body = this.block(() => {
      const next = this.#region(op.regions[op.regions.length - 1], inside);
      const bufferIn = (tensor: RoutineTensor): Buffer | undefined =>
        tensor.kind === "sink" ? tensor.buffer : undefined;
      if (next.some((tensor, i) => bufferIn(tensor) !== bufferIn(state[i]))) throw new CannotScalarize();
      const values = [...this.#flatten(next), k.add(trip, 1)];
      if (running.length !== 1) return values;
      // Without its mask, the state of a finished example may reach values on which a math function is slow, or on
      // which an inner loop never ends.
      const mayRunUnmasked = op.regions[1].operations.every(
        ({ kind, regions }) => regions.length === 0 && !isMathFunction(kind),
      );
      const isReadLater = perScalar(state, (_, i) => !mayRunUnmasked || needed(op.results[i]));
      return values.map((value, i) => simplifyMaskedUpdate(k, value, variables[i], running[0], isReadLater[i]));
    });
    this.statements.push({ kind: "loop", location: op.location, trips, initial, variables, test, body, results });
    const after = this.#unflatten(state, results);
    for (const tensor of state) if (tensor.kind === "sink") tensor.consumed = true;
    return after;
  }

  /** Emits the branches of a `cond` from number `first` on, as a chain of if-else. */
  #branch(op: Operation, inputs: readonly RoutineTensor[], first: number): RoutineTensor[] {
    const [index, ...operands] = inputs;
    const taken = (): RoutineTensor[] => [...this.#region(op.regions[first], operands)];
    if (first === op.regions.length - 1) return taken();
    const fits = this.#examples !== undefined || op.results.every(isSmall);
    if (!fits || operands.some((tensor) => tensor.kind === "sink")) throw new CannotScalarize();
    const before = this.header;
    let like: RoutineTensor[] = [];
    const [then, otherwise] = [taken, () => this.#branch(op, inputs, first + 1)].map((arm) =>
      this.block(() => {
        this.header = before;
        like = arm();
        return this.#flatten(like);
      }),
    );
    const results = this.#variablesLike(then.values, like);
    const condition = this.k.compare("le", this.#flatten([index])[0], first);
    this.statements.push({ kind: "branch", condition, arms: [then, otherwise], results });
    return this.#unflatten(like, results);
  }
}

/**
 * Returns the loop or branch `op` as one routine, or `undefined` if it does not fit. The initial value of any large
 * state must already be in the buffer of its result. Small results are stored only if they are `needed`.
 */
export function scalarize(
  op: Operation,
  context: RoutineContext,
  needed: (result: Value) => boolean,
  examples?: ExampleBatch,
): Kernel | undefined {
  // Only a stage can check a condition on a data size.
  if ([op, ...op.regions.flatMap(allOperations)].some(hasDataConditions)) return undefined;
  const scalarizer = new Scalarizer(context, examples);
  const { k } = scalarizer;
  const firstState = op.kind === "cond" ? op.inputs.length : (op.attributes.constants as number);
  if (hasEffect(op)) scalarizer.header = loadHeader(k, context.status);
  for (const value of scalarizer.header) scalarizer.statements.push({ kind: "let", value });
  const inputs = op.inputs.map(
    (input, i): RoutineTensor =>
      i < firstState || isSmall(input) || examples
        ? scalarizer.given(input)
        : { kind: "sink", buffer: context.bufferOf(op.results[i - firstState]), consumed: false },
  );
  let tensors: RoutineTensor[];
  try {
    tensors = scalarizer.operation(op, inputs, needed);
  } catch (error) {
    if (error instanceof CannotScalarize) return undefined;
    throw error;
  }
  if (tensors.some((tensor) => tensor.kind === "source")) return undefined;
  const stores = tensors.flatMap((tensor, i) => {
    if (!("elements" in tensor) || !needed(op.results[i])) return [];
    const buffer = context.bufferOf(op.results[i]);
    const { shape } = op.results[i].type;
    const positions = tensor.kind === "share" ? (examples as ExampleBatch) : WHOLE_TENSOR;
    return positions
      .all(shape)
      .map((index, at) => ({ buffer, index: flatten(index, shape), value: tensor.elements[at] }));
  });
  stores.push(...storeHeader(context.status, scalarizer.header));
  const ops = [op, ...op.regions.flatMap(allOperations)].filter(({ traits }) => !traits.literal);
  const outer = examples?.variables ?? [];
  return { kind: "routine", ops, builder: k, outer, inner: [], statements: scalarizer.statements, stores };
}

/**
 * Whether `op` is a counted loop whose body is one map with a math function in it. A routine would wait on the latency
 * of that long chain of arithmetic, whereas a sweep over all examples overlaps it.
 */
function isBetterStreamed({ kind, regions: [{ operations }] }: Operation): boolean {
  const isOneMap = operations.every(({ traits }) => traits.elementwise || traits.view || traits.literal);
  return kind === "repeat" && isOneMap && operations.some((op) => isMathFunction(op.kind));
}

/**
 * Returns the loop `op` as a routine that runs once for each example, if the examples are independent. The batch is
 * taken to be the leading axes of the state, trying the most axes first. The routine reads its initial state from the
 * operands, and stores the results that are `needed`.
 */
export function scalarizeExamples(
  op: Operation,
  context: RoutineContext,
  needed: (result: Value) => boolean,
): Kernel | undefined {
  const large = op.results.filter((result) => !isSmall(result)).map(({ type }) => type.shape);
  if (op.traits.control !== "loop" || large.length === 0 || hasEffect(op) || isBetterStreamed(op)) return undefined;
  for (let rank = large[0].length; rank > 0; rank--) {
    const shape = large[0].slice(0, rank);
    const examples = new ExampleBatch(shape);
    if (fitsLocals(shape) || !large.every((own) => examples.shareOf(own))) continue;
    // Every example stores the small results, so there must be one.
    if (!isStatic(shape) && op.results.some((result) => isSmall(result) && needed(result))) continue;
    const kernel = scalarize(op, context, needed, examples);
    if (kernel) return kernel;
  }
  return undefined;
}
