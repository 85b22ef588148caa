import { type Dim, mulDims } from "../../ir/dim.ts";
import type { Operation } from "../../ir/graph.ts";
import { ExprBuilder } from "../../loops/builder.ts";
import { type Buffer, type Expr, newBuffer } from "../../loops/expr.ts";
import { StatementWriter } from "../../loops/statement-writer.ts";
import type { Kernel } from "../kernel.ts";

// The kernel of `radix_sort`. Each row is sorted by one digit of its keys after another, from the lowest. A pass deals
// the entries into buckets in the order in which it meets them, which keeps the sort stable.

// The ends of 256 buckets, for keys and for values, stay in L1.
const DIGIT_BITS = 8;
const BUCKETS = 1 << DIGIT_BITS;
const DIGITS = 32 / DIGIT_BITS;

// Up to this length, comparing all pairs is quicker than clearing and summing the counts.
const SHORT_ROW = 24;

/** Writes statements in order. A load is one value wherever it stands, so none may be repeated after a store to its place. */
class RoutineWriter extends StatementWriter {
  readonly k = new ExprBuilder();

  load(buffer: Buffer, at: Expr): Expr {
    const value = this.k.load(buffer, this.k.position(at));
    this.statements.push({ kind: "let", value });
    return value;
  }

  store(buffer: Buffer, at: Expr, value: Expr, combine?: "add"): void {
    this.statements.push({ kind: "store", store: { buffer, index: this.k.position(at), value, combine } });
  }

  /** Runs `body` `count` times, on an i32 that starts at 0 and that each trip hands to the next. */
  fold(count: Dim, body: (i: Expr, state: Expr) => Expr): Expr {
    const { k } = this;
    const initial = [k.size(0), k.size(0)];
    const [variables, results] = [0, 1].map(() => initial.map(() => k.given("state", "i32")));
    const [i, state] = variables;
    const test = { statements: [], values: [k.compare("lt", i, k.size(count))] };
    const trip = this.block(() => [k.add(i, 1), body(i, state)]);
    this.statements.push({ kind: "loop", brief: true, initial, variables, test, body: trip, results });
    return results[1];
  }

  each(count: Dim, body: (i: Expr) => void): void {
    this.fold(count, (i, unused) => {
      body(i);
      return unused;
    });
  }
}

/** One row of the operands and of the result. */
interface Row {
  readonly length: Dim;
  key(i: Expr): Expr;
  value(i: Expr): Expr;
  put(i: Expr, value: Expr): void;
}

function sortByRanks(w: RoutineWriter, row: Row): void {
  const { k } = w;
  w.each(row.length, (i) => {
    const key = row.key(i);
    const rank = w.fold(row.length, (j, count) => {
      const other = row.key(j);
      const precedes = k.select(k.compare("eq", other, key), k.compare("lt", j, i), k.compare("lt", other, key));
      return k.add(count, k.convert(precedes, "i32"));
    });
    row.put(rank, row.value(i));
  });
}

function sortByDigits(w: RoutineWriter, row: Row, dtype: Buffer["dtype"]): void {
  const { k } = w;
  const length = k.size(row.length);
  // Each has two halves, and a pass moves the entries from one to the other.
  const [keys, values] = [newBuffer("int32", mulDims(row.length, 2)), newBuffer(dtype, mulDims(row.length, 2))];
  const counts = newBuffer("int32", DIGITS * BUCKETS);
  const bucketOf = (key: Expr, digit: Expr): Expr =>
    k.add(k.mul(digit, BUCKETS), k.and(k.shr(key, k.mul(digit, DIGIT_BITS)), BUCKETS - 1));

  w.each(counts.size, (bucket) => w.store(counts, bucket, k.size(0)));
  w.each(row.length, (i) => {
    // With the sign flipped, negative keys have the lower digits.
    const key = k.xor(row.key(i), -(2 ** 31));
    w.store(keys, i, key);
    w.store(values, i, row.value(i));
    for (let digit = 0; digit < DIGITS; digit++) w.store(counts, bucketOf(key, k.size(digit)), k.size(1), "add");
  });

  const sorted = w.fold(DIGITS, (digit, from) => {
    const to = k.sub(length, from);
    // A digit that all keys share needs no pass.
    const differs = k.compare("ne", w.load(counts, bucketOf(w.load(keys, from), digit)), length);
    w.branch(differs, () => {
      w.fold(BUCKETS, (i, before) => {
        const bucket = k.add(k.mul(digit, BUCKETS), i);
        const count = w.load(counts, bucket);
        w.store(counts, bucket, k.add(to, before));
        return k.add(before, count);
      });
      w.each(row.length, (i) => {
        const [key, value] = [keys, values].map((buffer) => w.load(buffer, k.add(from, i)));
        const bucket = bucketOf(key, digit);
        const place = w.load(counts, bucket);
        w.store(counts, bucket, k.add(place, 1));
        w.store(keys, place, key);
        w.store(values, place, value);
      });
    });
    return k.select(differs, to, from);
  });
  w.each(row.length, (i) => row.put(i, w.load(values, k.add(sorted, i))));
}

export function radixSortKernel(op: Operation, [keys, values]: readonly Buffer[], result: Buffer): Kernel {
  const w = new RoutineWriter();
  const { k } = w;
  const [rows, length] = op.results[0].type.shape;
  w.each(rows, (number) => {
    const at = (i: Expr): Expr => k.add(k.mul(number, k.size(length)), i);
    const row: Row = {
      length,
      key: (i) => w.load(keys, at(i)),
      value: (i) => w.load(values, at(i)),
      put: (i, value) => w.store(result, at(i), value),
    };
    const [short, long] = [() => sortByRanks(w, row), () => sortByDigits(w, row, result.dtype)];
    if (typeof length !== "number") w.branch(k.compare("le", k.size(length), SHORT_ROW), short, long);
    else (length <= SHORT_ROW ? short : long)();
  });
  return { kind: "routine", ops: [op], builder: k, outer: [], inner: [], statements: w.statements, stores: [] };
}
