import { wordsPerElement } from "../../../runtime/arrays.ts";
import { FLAG_BITS } from "../../../runtime/checks.ts";
import { edgeOf, SUMMARY_THRESHOLD } from "../../../runtime/format.ts";
import { LOG } from "../../../runtime/log.ts";
import type { LoggedValue, LogLayout } from "../../../runtime/manifest.ts";
import { addDims, type Dim, maxDim, minDim, mulDims, productOf, subDims, toSize } from "../../ir/dim.ts";
import type { Graph, Operation } from "../../ir/graph.ts";
import { allOperations } from "../../ir/operations.ts";
import { restoreComplexType, type Shape, type TensorType } from "../../ir/types.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import { type Buffer, type Expr, isWideType } from "../../loops/expr.ts";
import { constantIndex, type Index, ZERO } from "../../loops/index-math.ts";
import type { Store } from "../../loops/routine.ts";
import { StatementWriter } from "../../loops/statement-writer.ts";
import type { LoopPoint } from "../../ops/lowering.ts";

// Emits the scalar code of `print` and `assert`. It writes values to a log in the status buffer, which `runtime/log.ts`
// formats after the call. Of a large tensor it writes only the elements that will be shown.

/** The room for entries: 16,384 scalars. A GPU call reads all of it back. */
const ENTRY_WORDS = 2 ** 15;

// An assertion that fails sets the first flag of the status word, and the second once its values are in the log.
const FAILED = 1;
const RECORDED = 2;

export const usesLog = ({ traits }: Operation): boolean => traits.logs === true;

const shownType = (op: Operation, operand: number): TensorType =>
  restoreComplexType(op.inputs[operand].type, operand, op.attributes.pairs as number[] | undefined);

/**
 * Returns the `shape` of an operand as it is shown, the part that is `stored` in the log, and how many entries of a
 * long axis are shown at each `edge`.
 */
function shownPart(op: Operation, operand: number): { shape: Shape; stored: Shape; edge: number } {
  const shape = shownType(op, operand).shape.slice(op.kind === "print" ? op.inputs[0].type.shape.length : 0);
  const edge = edgeOf(shape);
  // 1 if the tensor is small enough to show whole, and otherwise 0. It is arithmetic because the sizes may be symbolic.
  const isWhole = minDim(maxDim(subDims(SUMMARY_THRESHOLD + 1, productOf(shape)), 0), 1);
  const most = addDims(2 * edge, mulDims(isWhole, SUMMARY_THRESHOLD));
  return { shape, stored: shape.map((size) => (size === 1 ? 1 : minDim(size, most))), edge };
}

const wordsOf = (op: Operation, operand: number): Dim =>
  mulDims(productOf(shownPart(op, operand).stored), wordsPerElement(shownType(op, operand).dtype));

function toWords(k: ExprBuilder, value: Expr): Expr[] {
  if (!isWideType(value.type)) return [value.type === "bool" ? k.convert(value, "i32") : k.bitcast(value, "i32")];
  const bits = k.bitcast(value, "i64");
  return [bits, k.shr(bits, 32)].map((word) => k.convert(word, "i32"));
}

export const loggedValues = (op: Operation): LoggedValue[] =>
  op.inputs.slice(1).map((_, i) => {
    const { dtype } = shownType(op, i + 1);
    const { shape, stored, edge } = shownPart(op, i + 1);
    return { dtype, shape: shape.map(toSize), stored: stored.map(toSize), edge };
  });

/** A bound, for all named sizes, on the words that the values of `op` take. */
const maxWords = (op: Operation): number =>
  loggedValues(op).reduce((sum, { dtype, shape, edge }) => {
    return (
      sum +
      wordsPerElement(dtype) * Math.max(SUMMARY_THRESHOLD, (2 * edge) ** shape.filter((size) => size !== 1).length)
    );
  }, 0);

/** Returns the layout of the log, or `undefined` if none is needed. `otherPrints` says that a debug option will add prints. */
export function logLayoutOf(graph: Graph, otherPrints = false): LogLayout | undefined {
  const sites = allOperations(graph).filter(usesLog);
  if (sites.length === 0 && !otherPrints) return undefined;
  const asserts = sites.filter(({ kind }) => kind === "assert");
  const entries = LOG.failure + asserts.reduce((most, op) => Math.max(most, maxWords(op)), 0);
  return { entries, words: entries + (otherPrints || asserts.length < sites.length ? ENTRY_WORDS : 0) };
}

/** Loads the header: the status word and, if there is a log, its counts of used words and of dropped entries. */
export const loadHeader = (k: ExprBuilder, status: Buffer): Expr[] =>
  (status.size === 1 ? [LOG.status] : [LOG.status, LOG.used, LOG.dropped]).map((at) =>
    k.load(status, constantIndex(at)),
  );

export const storeHeader = (status: Buffer, header: readonly Expr[]): Store[] =>
  header.map((value, at) => ({ buffer: status, index: constantIndex(at), value }));

/** Writes the code for one `print` or `assert`. Each public method takes the header, and returns the updated header. */
export class LogWriter extends StatementWriter {
  readonly #k: ExprBuilder;
  readonly #log: Buffer;
  readonly #op: Operation;
  readonly #site: number;
  readonly #read: LoopPoint["read"];

  constructor(k: ExprBuilder, log: Buffer, op: Operation, site: number, read: LoopPoint["read"]) {
    super();
    this.#k = k;
    this.#log = log;
    this.#op = op;
    this.#site = site;
    this.#read = read;
  }

  /**
   * Appends an entry for each enabled lane of a `vmap`. Nothing is printed after a failure, or after an entry that did
   * not fit.
   */
  print([status, ...counts]: readonly Expr[]): Expr[] {
    const k = this.#k;
    const end = this.#log.size as number;
    const length = k.add(k.size(wordsOf(this.#op, 1)), 1);
    const after = this.#loops(this.#op.inputs[0].type.shape, counts, (counters, [used, dropped]) => {
      const lane = counters.map((counter) => k.position(counter));
      const isEnabled = k.and(this.#read(0, lane), k.compare("eq", status, 0));
      const hasRoom = k.and(k.compare("le", k.add(used, length), ENTRY_WORDS), k.compare("eq", dropped, 0));
      const start = k.add(used, end - ENTRY_WORDS);
      const fits = k.and(isEnabled, hasRoom);
      this.branch(fits, () => {
        this.#store(start, k.constant("i32", this.#site));
        this.#value(1, lane, k.add(start, 1));
      });
      return [
        k.select(fits, k.add(used, length), used),
        k.select(hasRoom, dropped, k.add(dropped, k.convert(isEnabled, "i32"))),
      ];
    });
    return [status, ...after];
  }

  /** Logs one operand of the assertion, if the assertion has just failed. */
  failure([status, ...counts]: readonly Expr[], operand: number): Expr[] {
    const k = this.#k;
    const hasFailed = k.compare("eq", status, (this.#site << FLAG_BITS) | FAILED);
    let start: Dim = LOG.failure;
    for (let i = 1; i < operand; i++) start = addDims(start, wordsOf(this.#op, i));
    this.branch(hasFailed, () => this.#value(operand, [], k.size(start)));
    const isLast = operand === this.#op.inputs.length - 1;
    return [isLast ? k.select(hasFailed, k.or(status, RECORDED), status) : status, ...counts];
  }

  #value(operand: number, lane: readonly Index[], start: Expr): void {
    const k = this.#k;
    const { shape, stored, edge } = shownPart(this.#op, operand);
    if (stored.includes(0)) return;
    this.#loops(stored, [], (counters) => {
      const index = counters.map((i, axis) => {
        const skipped = subDims(shape[axis], stored[axis]);
        return k.position(skipped === 0 ? i : k.select(k.compare("lt", i, edge), i, k.add(i, k.size(skipped))));
      });
      const offset = counters.reduce((sum, i, axis) => k.add(k.mul(sum, k.size(stored[axis])), i), k.index(ZERO));
      const parts = shownType(this.#op, operand).dtype === "complex64" ? [[ZERO], [constantIndex(1)]] : [[]];
      const words = parts.flatMap((part) => toWords(k, this.#read(operand, [...lane, ...index, ...part])));
      for (const [i, word] of words.entries()) this.#store(k.add(k.add(start, k.mul(offset, words.length)), i), word);
      return [];
    });
  }

  #store(at: Expr, value: Expr): void {
    this.statements.push({ kind: "store", store: { buffer: this.#log, index: this.#k.position(at), value } });
  }

  /** Emits a loop nest over `shape`. `body` takes the loop-carried state, and returns the next. */
  #loops(shape: Shape, state: readonly Expr[], body: (counters: Expr[], state: readonly Expr[]) => Expr[]): Expr[] {
    const k = this.#k;
    const nest = (counters: Expr[], before: readonly Expr[]): Expr[] => {
      if (counters.length === shape.length) return body(counters, before);
      const extent = shape[counters.length];
      const zero = k.index(ZERO);
      if (extent === 1) return nest([...counters, zero], before);
      const initial = [zero, ...before];
      const variables = initial.map(({ type }) => k.given("state", type));
      const results = initial.map(({ type }) => k.given("state", type));
      const [counter, ...inside] = variables;
      const test = { statements: [], values: [k.compare("lt", counter, k.size(extent))] };
      const trip = this.block(() => [k.add(counter, 1), ...nest([...counters, counter], inside)]);
      this.statements.push({ kind: "loop", brief: true, initial, variables, test, body: trip, results });
      return results.slice(1);
    };
    return nest([], state);
  }
}
