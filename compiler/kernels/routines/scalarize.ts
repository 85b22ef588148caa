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
import { type CheckLowering, fitsLocals, type Point, type WritesLowering } from "../../ops/lowering.ts";
import { broadcastLiteralOf } from "../../ops/primitives/constants.ts";
import { runningLanesOf } from "../../ops/primitives/control/lanes.ts";
import { walkKeeping } from "../../ops/walk.ts";
import { nextStatus } from "../fusion/form-kernels.ts";
import { lower } from "../fusion/nodes.ts";
import type { Kernel } from "../kernel.ts";
import { Examples, TooLarge } from "./examples.ts";
import { LogWriter, loadHeader, storeHeader, usesLog } from "./log.ts";
import { withCheaperMask } from "./masks.ts";
import { positionsOf, type Unrollable, UnrollingBuilder, unroll, WHOLE_TENSOR } from "./unrolled.ts";

// A loop or a branch over small tensors becomes one kernel of scalar code, with its state in locals.
// So does a loop over large tensors that is many such loops side by side, one for each example of a `vmap`.

// Bounds the code of one routine, in elements worked out.
const MOST_WORK = 1500;

/**
 * A tensor inside a routine: small and in locals; large, with one example's share in locals; large and only read; or large
 * and only written, in place.
 */
type Cell =
  | { readonly kind: "locals" | "share"; readonly elements: readonly Expr[] }
  | { readonly kind: "source"; read(index: readonly Index[]): Expr }
  | { readonly kind: "sink"; readonly buffer: Buffer; spent: boolean };

/** What `test` says of each of `cells`, once for each scalar in it. */
const perScalar = (cells: readonly Cell[], test: (cell: Cell, i: number) => boolean): boolean[] =>
  cells.flatMap((cell, i) => ("elements" in cell ? cell.elements.map(() => test(cell, i)) : []));

export const isSmall = ({ type }: Value): boolean => fitsLocals(type.shape);

const hasDataConditions = ({ regions }: Operation): boolean =>
  regions.some(({ conditions }) => conditions.some(isDataCondition));

export interface RoutineContext {
  readonly status: Buffer;
  /** The ops that check, in order. */
  readonly checks: Operation[];
  bufferOf(value: Value): Buffer;
}

class Scalarizer extends StatementWriter {
  readonly k = new UnrollingBuilder();
  /** The status word and the counts of the log, where the routine has effects. */
  header: Expr[] = [];
  readonly #context: RoutineContext;
  readonly #examples: Examples | undefined;
  #work = 0;

  constructor(context: RoutineContext, examples?: Examples) {
    super();
    this.#context = context;
    this.#examples = examples;
  }

  /** A value that is known before the routine starts. */
  given(value: Value): Cell {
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

  operation(op: Operation, inputs: readonly Cell[], needed: (result: Value) => boolean = () => true): Cell[] {
    if (op.kind === "cond") return this.#branch(op, inputs, 0);
    if (op.traits.control === "loop") return this.#loop(op, inputs, needed);
    if (isStandalone(op)) throw new TooLarge();
    const [result] = op.results;
    if (op.traits.literal) return [this.given(result)];

    const { k } = this;
    const lowering = lower(op);
    if (lowering.kind === "attention") throw new TooLarge();
    if (lowering.kind === "writes" && lowering.runs) throw new TooLarge();
    const read: Point["read"] = (operand, index) => this.#read(inputs[operand], op.inputs[operand].type, index);
    if (!isSmall(result)) {
      // Large rows are better streamed by a kernel for each trip than read down their columns by each example.
      if (this.#examples && op.kind === "take_row") throw new TooLarge();
      if (lowering.kind === "element" && op.traits.view) {
        this.#spend(1);
        return [{ kind: "source", read: (index) => lowering.at(k, { index, inner: [], read }) }];
      }
      if (this.#examples && lowering.kind !== "check") return [this.#shareOfResult(op, lowering, read, this.#examples)];
      if (lowering.kind !== "writes") throw new TooLarge();
      return [this.#writeInPlace(lowering, inputs, result.type, read)];
    }
    const loops =
      lowering.kind === "writes"
        ? lowering.writes.map(({ shape }) => shape)
        : ["over" in lowering ? lowering.over : []];
    for (const shape of loops) {
      // Beside a size of 0, a symbolic one would not show in the work.
      if (!isStatic(shape)) throw new TooLarge();
      this.#spend(productOf([...shape, ...(lowering.kind === "check" ? [] : result.type.shape)]));
    }
    if (lowering.kind === "check") {
      this.#effect(op, lowering, read);
      return [inputs[0]];
    }
    return [{ kind: "locals", elements: this.#workOut(unroll(k, op, lowering, read, WHOLE_TENSOR)) }];
  }

  #workOut(elements: Expr[]): Expr[] {
    for (const value of elements) this.statements.push({ kind: "let", value });
    return elements;
  }

  #shareOfResult(op: Operation, lowering: Unrollable, read: Point["read"], examples: Examples): Cell {
    const share = examples.all(op.results[0].type.shape).length;
    if (lowering.kind === "writes")
      for (const { shape } of lowering.writes) this.#spend(share * examples.all(shape).length);
    else if (lowering.kind === "element") this.#spend(share);
    else this.#spend(isStatic(lowering.over) ? productOf([share, ...lowering.over]) : Infinity);
    return { kind: "share", elements: this.#workOut(unroll(this.k, op, lowering, read, examples)) };
  }

  /** `cells`, which hold `values`, with the example's share of each large one in locals. */
  #inLocals(cells: readonly Cell[], values: readonly Value[]): readonly Cell[] {
    const examples = this.#examples;
    if (!examples) return cells;
    return cells.map((cell, i) =>
      cell.kind === "source" ? { kind: "share", elements: examples.all(values[i].type.shape).map(cell.read) } : cell,
    );
  }

  #effect(op: Operation, lowering: CheckLowering, read: Point["read"]): void {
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

  #spend(work: Dim): void {
    this.#work += typeof work === "number" ? work : Infinity;
    if (this.#work > MOST_WORK) throw new TooLarge();
  }

  #read(cell: Cell, type: TensorType, index: readonly Index[]): Expr {
    if (cell.kind === "sink") throw new TooLarge();
    if (sizeOf(type) === 0) return this.k.constant(scalarTypeOf(type.dtype), 0);
    if (cell.kind === "source") return cell.read(index);
    const positions = cell.kind === "share" ? (this.#examples as Examples) : WHOLE_TENSOR;
    return this.k.pick(cell.elements, positions.offset(index, type.shape));
  }

  #writeInPlace(
    { base, writes }: WritesLowering,
    inputs: readonly Cell[],
    { shape }: TensorType,
    read: Point["read"],
  ): Cell {
    const sink = inputs[base ?? -1];
    if (sink?.kind !== "sink" || sink.spent || !writes.every((write) => fitsLocals(write.shape))) throw new TooLarge();
    for (const { shape: own, at, combine } of writes) {
      this.#spend(productOf(own));
      const placements = positionsOf(own).flatMap((index) => at(this.k, { index, inner: [], read }));
      for (const { target, value, condition } of placements) {
        this.statements.push({
          kind: "store",
          store: { buffer: sink.buffer, index: flatten(target, shape), value, condition, combine },
        });
      }
    }
    sink.spent = true;
    return { ...sink, spent: false };
  }

  /** The scalars of `cells`, and last the header. */
  #scalars(cells: readonly Cell[]): Expr[] {
    if (cells.some((cell) => cell.kind === "source" || (cell.kind === "sink" && cell.spent))) throw new TooLarge();
    return [...cells.flatMap((cell) => ("elements" in cell ? cell.elements : [])), ...this.header];
  }

  /** The inverse of `#scalars`. */
  #refill(like: readonly Cell[], scalars: readonly Expr[]): Cell[] {
    const rest = [...scalars];
    const cells = like.map(
      (cell): Cell => ("elements" in cell ? { ...cell, elements: rest.splice(0, cell.elements.length) } : { ...cell }),
    );
    this.header = rest.slice(0, this.header.length);
    return cells;
  }

  /** A variable for each of `values`, which begin with the scalars of `cells`. */
  #variablesLike(values: readonly Expr[], cells: readonly Cell[]): Expr[] {
    const isShare = perScalar(cells, (cell) => cell.kind === "share");
    return values.map(({ type }, i) => this.k.given("state", type, isShare[i] ? this.#examples?.variables : []));
  }

  #run(graph: Graph, inputs: readonly Cell[]): readonly Cell[] {
    const results = walkKeeping(graph, inputs, (op, operands) => this.operation(op, operands));
    return this.#inLocals(results, graph.results);
  }

  #loop(op: Operation, inputs: readonly Cell[], needed: (result: Value) => boolean): Cell[] {
    const { k } = this;
    const { constants, trips } = op.attributes as { constants: number; trips?: Dim };
    const fixed = inputs.slice(0, constants);
    const state = this.#inLocals(inputs.slice(constants), op.results);
    // A tensor that is written in place must have no other name.
    if (
      fixed.some((cell) => cell.kind === "sink") ||
      (new Set(state).size < state.length && state.some((cell, i) => cell.kind === "sink" && state.indexOf(cell) < i))
    )
      throw new TooLarge();
    if (trips === undefined && hasEffect({ traits: op.traits, regions: op.regions.slice(0, 1) })) throw new TooLarge();
    const initial = [...this.#scalars(state), k.constant("i32", 0)];
    const variables = this.#variablesLike(initial, state);
    const results = this.#variablesLike(initial, state);
    const trip = variables[variables.length - 1];
    const inside = [...fixed, ...this.#refill(state, variables)];

    const mask = this.#examples && trips === undefined ? inside[runningLanesOf(op.regions) ?? -1] : undefined;
    const running = mask?.kind === "share" ? mask.elements : [];

    const test = this.block(() => {
      if (trips !== undefined) return [k.compare("lt", trip, k.size(trips))];
      // Further trips would change nothing for an example that is done, so it need not wait for the others.
      if (running.length > 0) return [k.combine("or", running)];
      const [holds] = this.#scalars(this.#run(op.regions[0], inside));
      // After a failed check the state may never meet the condition.
      return [this.header.length > 0 ? k.and(holds, k.compare("eq", this.header[0], 0)) : holds];
    });
    const body = this.block(() => {
      const next = this.#run(op.regions[op.regions.length - 1], inside);
      const bufferIn = (cell: Cell): Buffer | undefined => (cell.kind === "sink" ? cell.buffer : undefined);
      if (next.some((cell, i) => bufferIn(cell) !== bufferIn(state[i]))) throw new TooLarge();
      const values = [...this.#scalars(next), k.add(trip, 1)];
      if (running.length !== 1) return values;
      // State that runs on may reach values on which a math function is slow, or an inner loop never ends.
      const mayRunOn = op.regions[1].operations.every(
        ({ kind, regions }) => regions.length === 0 && !isMathFunction(kind),
      );
      const isKept = perScalar(state, (_, i) => !mayRunOn || needed(op.results[i]));
      return values.map((value, i) => withCheaperMask(k, value, variables[i], running[0], isKept[i]));
    });
    this.statements.push({ kind: "loop", location: op.location, trips, initial, variables, test, body, results });
    const after = this.#refill(state, results);
    for (const cell of state) if (cell.kind === "sink") cell.spent = true;
    return after;
  }

  /** The branches of a `cond` from `first` on. */
  #branch(op: Operation, inputs: readonly Cell[], first: number): Cell[] {
    const [index, ...operands] = inputs;
    const taken = (): Cell[] => [...this.#run(op.regions[first], operands)];
    if (first === op.regions.length - 1) return taken();
    const fits = this.#examples !== undefined || op.results.every(isSmall);
    if (!fits || operands.some((cell) => cell.kind === "sink")) throw new TooLarge();
    const before = this.header;
    let like: Cell[] = [];
    const [then, otherwise] = [taken, () => this.#branch(op, inputs, first + 1)].map((arm) =>
      this.block(() => {
        this.header = before;
        like = arm();
        return this.#scalars(like);
      }),
    );
    const results = this.#variablesLike(then.values, like);
    const condition = this.k.compare("le", this.#scalars([index])[0], first);
    this.statements.push({ kind: "branch", condition, arms: [then, otherwise], results });
    return this.#refill(like, results);
  }
}

/**
 * `op`, a loop or a branch, as one kernel; `undefined` if it does not suit. Large state must be in the buffer of its
 * result already. Small results are stored only if they are `needed`.
 */
export function scalarize(
  op: Operation,
  context: RoutineContext,
  needed: (result: Value) => boolean,
  examples?: Examples,
): Kernel | undefined {
  // Only a stage can check a condition on a data size.
  if ([op, ...op.regions.flatMap(allOperations)].some(hasDataConditions)) return undefined;
  const scalarizer = new Scalarizer(context, examples);
  const { k } = scalarizer;
  const firstState = op.kind === "cond" ? op.inputs.length : (op.attributes.constants as number);
  if (hasEffect(op)) scalarizer.header = loadHeader(k, context.status);
  for (const value of scalarizer.header) scalarizer.statements.push({ kind: "let", value });
  const inputs = op.inputs.map(
    (input, i): Cell =>
      i < firstState || isSmall(input) || examples
        ? scalarizer.given(input)
        : { kind: "sink", buffer: context.bufferOf(op.results[i - firstState]), spent: false },
  );
  let cells: Cell[];
  try {
    cells = scalarizer.operation(op, inputs, needed);
  } catch (error) {
    if (error instanceof TooLarge) return undefined;
    throw error;
  }
  if (cells.some((cell) => cell.kind === "source")) return undefined;
  const stores = cells.flatMap((cell, i) => {
    if (!("elements" in cell) || !needed(op.results[i])) return [];
    const buffer = context.bufferOf(op.results[i]);
    const { shape } = op.results[i].type;
    const positions = cell.kind === "share" ? (examples as Examples) : WHOLE_TENSOR;
    return positions
      .all(shape)
      .map((index, at) => ({ buffer, index: flatten(index, shape), value: cell.elements[at] }));
  });
  stores.push(...storeHeader(context.status, scalarizer.header));
  const ops = [op, ...op.regions.flatMap(allOperations)].filter(({ traits }) => !traits.literal);
  const outer = examples?.variables ?? [];
  return { kind: "routine", ops, builder: k, outer, inner: [], statements: scalarizer.statements, stores };
}

/**
 * Whether `op` is a counted loop whose trip is one map with a math function in it. A few examples in locals would each wait on
 * that long chain of arithmetic, which a sweep over all of them overlaps.
 */
function isBetterStreamed({ kind, regions: [{ operations }] }: Operation): boolean {
  const isOneMap = operations.every(({ traits }) => traits.elementwise || traits.view || traits.literal);
  return kind === "repeat" && isOneMap && operations.some((op) => isMathFunction(op.kind));
}

/**
 * The loop `op` as a routine for each example, if the examples read nothing of each other. They are some leading axes of its
 * state, as many as will do. The routine reads its state from the operands, and stores the results that are `needed`.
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
    const examples = new Examples(shape);
    if (fitsLocals(shape) || !large.every((own) => examples.shareOf(own))) continue;
    // Every example stores the small results, so there must be one.
    if (!isStatic(shape) && op.results.some((result) => isSmall(result) && needed(result))) continue;
    const kernel = scalarize(op, context, needed, examples);
    if (kernel) return kernel;
  }
  return undefined;
}
