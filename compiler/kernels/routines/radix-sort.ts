import { type Dim, mulDims } from "../../ir/dim.ts";
import { DTYPES, type DType } from "../../ir/dtype.ts";
import type { Operation } from "../../ir/graph.ts";
import { type Buffer, type Expr, newBuffer } from "../../loops/expr.ts";
import type { RoutineWriter } from "./routine-writer.ts";

// The kernel of `radix_sort`: a least-significant-digit radix sort of each row. A pass appends the entries to their
// buckets in the order in which it meets them, which keeps the sort stable.

// The ends of 256 buckets, for keys and for values, stay in L1.
const DIGIT_BITS = 8;
const BUCKETS = 1 << DIGIT_BITS;

// Up to this length, comparing all pairs is quicker than clearing and summing the counts.
const SHORT_ROW = 32;

/** Entries to sort, and where they go. */
export interface SortRow {
  readonly length: Expr;
  /** An upper bound on `length`, for sizing buffers. */
  readonly capacity: Dim;
  /** int32 or int64. */
  readonly keyType: DType;
  readonly valueType: DType;
  key(i: Expr): Expr;
  value(i: Expr): Expr;
  put(i: Expr, value: Expr): void;
}

/** For a short row: the rank of an entry is the number of entries that must come before it. */
function sortByRanks(w: RoutineWriter, row: SortRow): void {
  const { k } = w;
  w.each(row.length, (i) => {
    const key = row.key(i);
    const counting =
      (relation: "le" | "lt") =>
      (j: Expr, [count]: Expr[]) => [k.add(count, k.convert(k.compare(relation, row.key(j), key), "i32"))];
    // An equal key comes first if it stood first.
    const before = w.foldRange(k.size(0), i, [k.size(0)], counting("le"));
    const [rank] = w.foldRange(i, row.length, before, counting("lt"));
    row.put(rank, row.value(i));
  });
}

function sortByDigits(w: RoutineWriter, row: SortRow): void {
  const { k } = w;
  const { length } = row;
  const { bits, lowest } = DTYPES[row.keyType];
  const digits = bits / DIGIT_BITS;
  // Each has two halves, and a pass moves the entries from one to the other.
  const keys = newBuffer(row.keyType, mulDims(row.capacity, 2));
  const values = newBuffer(row.valueType, mulDims(row.capacity, 2));
  const counts = newBuffer("int32", digits * BUCKETS);
  const bucketOf = (key: Expr, digit: Expr): Expr => {
    const shifted = k.shr(key, k.convert(k.mul(digit, DIGIT_BITS), key.type));
    return k.add(k.mul(digit, BUCKETS), k.and(k.convert(shifted, "i32"), BUCKETS - 1));
  };

  // Copy the row in, and count the keys in each bucket of every digit.
  w.each(k.size(counts.size), (bucket) => w.store(counts, bucket, k.size(0)));
  w.each(length, (i) => {
    // With the sign flipped, negative keys have the lower digits.
    const key = k.xor(row.key(i), lowest);
    w.store(keys, i, key);
    w.store(values, i, row.value(i));
    for (let digit = 0; digit < digits; digit++) w.store(counts, bucketOf(key, k.size(digit)), k.size(1), "add");
  });

  // `from` is the offset of the half that holds the entries.
  const sorted = w.fold(k.size(digits), (digit, from) => {
    const to = k.sub(length, from);
    // A digit that all keys share needs no pass.
    const differs = k.compare("ne", w.load(counts, bucketOf(w.load(keys, from), digit)), length);
    w.branch(differs, () => {
      // Turn each count into the position at which its bucket starts.
      w.fold(k.size(BUCKETS), (i, before) => {
        const bucket = k.add(k.mul(digit, BUCKETS), i);
        const count = w.load(counts, bucket);
        w.store(counts, bucket, k.add(to, before));
        return k.add(before, count);
      });
      w.each(length, (i) => {
        const key = w.load(keys, k.add(from, i));
        const value = w.load(values, k.add(from, i));
        const bucket = bucketOf(key, digit);
        const place = w.load(counts, bucket);
        w.store(counts, bucket, k.add(place, 1));
        w.store(keys, place, key);
        w.store(values, place, value);
      });
    });
    return k.select(differs, to, from);
  });
  w.each(length, (i) => row.put(i, w.load(values, k.add(sorted, i))));
}

/** Puts the values of `row` in the stable order of its keys. */
export function sortRow(w: RoutineWriter, row: SortRow): void {
  const short = (): void => sortByRanks(w, row);
  const long = (): void => sortByDigits(w, row);
  if (row.length.op === "constant") (row.length.value <= SHORT_ROW ? short : long)();
  else w.branch(w.k.compare("le", row.length, SHORT_ROW), short, long);
}

export function writeRadixSort(w: RoutineWriter, op: Operation, [keys, values]: readonly Buffer[], result: Buffer) {
  const { k } = w;
  const [rows, length] = op.results[0].type.shape;
  w.each(k.size(rows), (number) =>
    sortRow(w, {
      length: k.size(length),
      capacity: length,
      keyType: keys.dtype,
      valueType: values.dtype,
      key: w.rowOf(keys, length, number),
      value: w.rowOf(values, length, number),
      put: (i, value) => w.store(result, k.add(k.mul(number, k.size(length)), i), value),
    }),
  );
}
