import { addDims, type Dim } from "../../ir/dim.ts";
import { DTYPES } from "../../ir/dtype.ts";
import type { Operation } from "../../ir/graph.ts";
import { type Buffer, type Expr, newBuffer, scalarTypeOf } from "../../loops/expr.ts";
import { sortRow } from "./radix-sort.ts";
import type { RoutineWriter } from "./routine-writer.ts";

// The kernels that find a few entries of a sorted row without sorting all of it. A histogram of the keys shows which
// buckets hold the requested ranks. Only the keys in those buckets, the candidates, are sorted. At worst all keys are
// candidates of a radix sort, so no input takes more than linear time.

// The counts of this many buckets stay in L2. A shorter row gets a bucket for every few keys.
const MAX_BUCKETS = 2 ** 14;
const MIN_BUCKETS = 32;
const KEYS_PER_BUCKET = 4;

// Up to this many minima, comparing all pairs is quicker than a histogram.
const FEW_MINIMA = 32;

// How many elements of a mask one trip takes.
const MASK_UNROLL = 8;

type ElementAt = (i: Expr) => Expr;

/** Buckets of equal width that span some keys. The bucket of a key is `(key >> shift) - first`. */
interface Buckets {
  readonly shift: Expr;
  readonly first: Expr;
  readonly count: Expr;
}

const bucketOf = ({ k }: RoutineWriter, { shift, first }: Buckets, key: Expr): Expr =>
  k.convert(k.sub(k.shr(key, shift), first), "i32");

function bucketsFor(w: RoutineWriter, length: Expr, key: ElementAt): Buckets {
  const { k } = w;
  const firstKey = key(k.size(0));
  const [least, greatest] = w.foldRange(k.size(1), length, [firstKey, firstKey], (i, [low, high]) => {
    const next = key(i);
    return [k.min(low, next), k.max(high, next)];
  });
  const most = k.convert(k.min(k.max(k.div(length, KEYS_PER_BUCKET), MIN_BUCKETS), MAX_BUCKETS), firstKey.type);
  const span = (shift: Expr): Expr => k.sub(k.shr(greatest, shift), k.shr(least, shift));
  // Start from the widest buckets, where the span cannot overflow.
  const [shift] = w.loop(
    [k.constant(firstKey.type, firstKey.type === "i64" ? 62 : 30)],
    ([bits]) => k.and(k.compare("gt", bits, 0), k.compare("lt", span(k.sub(bits, 1)), most)),
    ([bits]) => [k.sub(bits, 1)],
  );
  return { shift, first: k.shr(least, shift), count: k.add(k.convert(span(shift), "i32"), 1) };
}

/** Fills `counts` with the number of keys in each bucket. There must be at least one key. */
function countKeys(w: RoutineWriter, counts: Buffer, length: Expr, key: ElementAt): Buckets {
  const { k } = w;
  const buckets = bucketsFor(w, length, key);
  w.each(buckets.count, (bucket) => w.store(counts, bucket, k.size(0)));
  w.each(length, (i) => w.store(counts, bucketOf(w, buckets, key(i)), k.size(1), "add"));
  return buckets;
}

/**
 * Appends to `list`, which has `count` entries, each position in `[start, end)` for which `accepts` holds. Returns the
 * new count. Every position is stored but only an accepted one is counted, so there is no branch to mispredict. The
 * list needs one spare entry.
 */
function appendPositionsWhere(
  w: RoutineWriter,
  list: Buffer,
  count: Expr,
  start: Expr,
  end: Expr,
  accepts: ElementAt,
): Expr {
  const { k } = w;
  return w.foldRange(start, end, [count], (i, [filled]) => {
    w.store(list, filled, i);
    return [k.add(filled, k.convert(accepts(i), "i32"))];
  })[0];
}

/** Positions in a row of `length` keys, of which `count` are in `list`. */
interface Candidates {
  readonly list: Buffer;
  readonly count: Expr;
  readonly length: Dim;
}

/** A buffer that holds the candidates in the order of their keys. */
function sortCandidates(w: RoutineWriter, { list, count, length }: Candidates, keys: Buffer, key: ElementAt): Buffer {
  const sorted = newBuffer("int32", length);
  sortRow(w, {
    length: count,
    capacity: length,
    keyType: keys.dtype,
    valueType: "int32",
    key: (i) => key(w.load(list, i)),
    value: (i) => w.load(list, i),
    put: (i, position) => w.store(sorted, i, position),
  });
  return sorted;
}

/** Returns the `needed`-th smallest of `length` keys, by comparing all pairs. */
function boundByPairs(w: RoutineWriter, needed: Expr, length: Expr, key: ElementAt, highest: Expr): Expr {
  const { k } = w;
  return w.foldRange(k.size(0), length, [highest], (i, [bound]) => {
    const own = key(i);
    const reached = w.fold(length, (j, count) => k.add(count, k.convert(k.compare("le", key(j), own), "i32")));
    return [k.min(bound, k.select(k.compare("ge", reached, needed), own, highest))];
  })[0];
}

/** Returns an upper bound on the `needed` smallest keys: the top of the bucket in which that count is reached. */
function boundByBuckets(w: RoutineWriter, counts: Buffer, needed: Expr, length: Expr, key: ElementAt): Expr {
  const { k } = w;
  const { shift, first } = countKeys(w, counts, length, key);
  const [taken] = w.loop(
    [k.size(0), k.size(0)],
    ([, total]) => k.compare("lt", total, needed),
    ([bucket, total]) => [k.add(bucket, 1), k.add(total, w.load(counts, bucket))],
  );
  return k.sub(k.shl(k.add(first, k.convert(taken, first.type)), shift), 1);
}

/** The kernel of `smallest_positions` (top-k). `minima` has the smallest key of each block, so most blocks can be skipped. */
export function writeSmallestPositions(
  w: RoutineWriter,
  op: Operation,
  [keys, minima]: readonly Buffer[],
  result: Buffer,
): void {
  const { k } = w;
  const [rows, length] = op.inputs[0].type.shape;
  const [, blocks] = op.inputs[1].type.shape;
  const needed = k.size(op.attributes.count as Dim);
  const highest = k.constant(scalarTypeOf(keys.dtype), DTYPES[keys.dtype].highest);
  const blockLength = op.attributes.block as number;
  const counts = newBuffer("int32", MAX_BUCKETS);
  const list = newBuffer("int32", addDims(length, 1));
  w.each(k.select(k.compare("gt", needed, 0), k.size(rows), 0), (row) => {
    const key = w.rowOf(keys, length, row);
    const minimum = w.rowOf(minima, blocks, row);
    // Each minimum is a key, so a bound on enough minima is a bound on enough keys.
    const fromMinima = (): Expr[] =>
      w.choose(
        k.compare("le", k.size(blocks), FEW_MINIMA),
        () => [boundByPairs(w, needed, k.size(blocks), minimum, highest)],
        () => [boundByBuckets(w, counts, needed, k.size(blocks), minimum)],
      );
    const fromKeys = (): Expr[] => [boundByBuckets(w, counts, needed, k.size(length), key)];
    const [bound] = w.choose(k.compare("le", needed, k.size(blocks)), fromMinima, fromKeys);
    const isCandidate = (i: Expr): Expr => k.compare("le", key(i), bound);
    const inBlocks = w.fold(k.size(blocks), (block, found) => {
      const start = k.mul(block, blockLength);
      const search = (): Expr[] => [
        appendPositionsWhere(w, list, found, start, k.add(start, blockLength), isCandidate),
      ];
      return w.choose(k.compare("le", minimum(block), bound), search, () => [found])[0];
    });
    const count = appendPositionsWhere(
      w,
      list,
      inBlocks,
      k.mul(k.size(blocks), blockLength),
      k.size(length),
      isCandidate,
    );
    const sorted = sortCandidates(w, { list, count, length }, keys, key);
    w.each(needed, (i) => w.store(result, k.add(k.mul(row, needed), i), w.load(sorted, i)));
  });
}

/** Groups the queries by their rows, as linked lists. Calls `visit` with each row that has any, and a loop over its queries. */
function forEachQueriedRow(
  w: RoutineWriter,
  rows: Dim,
  rowOfQuery: Buffer,
  visit: (row: Expr, eachQuery: (body: (query: Expr) => void) => void) => void,
): void {
  const { k } = w;
  const heads = newBuffer("int32", rows);
  const links = newBuffer("int32", rowOfQuery.size);
  w.each(k.size(rows), (row) => w.store(heads, row, k.size(-1)));
  w.each(k.size(rowOfQuery.size), (query) => {
    const row = w.load(rowOfQuery, query);
    w.store(links, query, w.load(heads, row));
    w.store(heads, row, query);
  });
  w.each(k.size(rows), (row) => {
    const head = w.load(heads, row);
    const isQuery = ([query]: Expr[]): Expr => k.compare("ge", query, 0);
    const eachQuery = (body: (query: Expr) => void): void =>
      void w.loop([head], isQuery, ([query]) => {
        body(query);
        return [w.load(links, query)];
      });
    w.branch(isQuery([head]), () => visit(row, eachQuery));
  });
}

/** By bisection, the first of `count` buckets whose entry of `ends` is above `rank`. */
function bucketOfRank(w: RoutineWriter, ends: Buffer, count: Expr, rank: Expr): Expr {
  const { k } = w;
  return w.loop(
    [k.size(0), count],
    ([low, high]) => k.compare("lt", low, high),
    ([low, high]) => {
      const middle = k.shr(k.add(low, high), 1);
      const isAbove = k.compare("gt", w.load(ends, middle), rank);
      return [k.select(isAbove, low, k.add(middle, 1)), k.select(isAbove, middle, high)];
    },
  )[0];
}

/** The kernel of `rank_positions` (medians and quantiles). Each query names a row and a rank within it. */
export function writeRankPositions(
  w: RoutineWriter,
  op: Operation,
  [keys, rowOfQuery, ranks]: readonly Buffer[],
  result: Buffer,
): void {
  const { k } = w;
  const [rows, length] = op.inputs[0].type.shape;
  // For each bucket: how many keys it has, how many there are up to its end, whether a query falls in it, and how many
  // keys before it are not candidates.
  const counts = newBuffer("int32", MAX_BUCKETS);
  const ends = newBuffer("int32", MAX_BUCKETS);
  const isQueried = newBuffer("int32", MAX_BUCKETS);
  const skipped = newBuffer("int32", MAX_BUCKETS);
  const list = newBuffer("int32", addDims(length, 1));
  forEachQueriedRow(w, rows, rowOfQuery, (row, eachQuery) => {
    const key = w.rowOf(keys, length, row);
    const buckets = countKeys(w, counts, k.size(length), key);
    w.fold(buckets.count, (bucket, before) => {
      const end = k.add(before, w.load(counts, bucket));
      w.store(ends, bucket, end);
      w.store(isQueried, bucket, k.size(0));
      return end;
    });
    eachQuery((query) => w.store(isQueried, bucketOfRank(w, ends, buckets.count, w.load(ranks, query)), k.size(1)));
    w.fold(buckets.count, (bucket, before) => {
      w.store(skipped, bucket, before);
      return k.add(before, k.mul(w.load(counts, bucket), k.sub(1, w.load(isQueried, bucket))));
    });
    const isCandidate = (i: Expr): Expr => w.load(isQueried, bucketOf(w, buckets, key(i)));
    const count = appendPositionsWhere(w, list, k.size(0), k.size(0), k.size(length), isCandidate);
    const sorted = sortCandidates(w, { list, count, length }, keys, key);
    eachQuery((query) => {
      const rank = w.load(ranks, query);
      const place = k.sub(rank, w.load(skipped, bucketOfRank(w, ends, buckets.count, rank)));
      w.store(result, query, w.load(sorted, place));
    });
  });
}

/** The kernel of `true_positions` (stream compaction). The rest of the result is filled with zeros. */
export function writeTruePositions(w: RoutineWriter, _: Operation, [mask]: readonly Buffer[], result: Buffer): void {
  const { k } = w;
  const size = k.size(result.size);
  // As in `appendPositionsWhere`, but it stops once the result is full, and so needs no spare place.
  const append = (initial: Expr[], step: number): Expr[] =>
    w.loop(
      initial,
      ([i, filled]) =>
        k.and(k.compare("le", i, k.size(addDims(mask.size, -step))), k.compare("le", filled, k.sub(size, step))),
      ([first, before]) => {
        let filled = before;
        for (let offset = 0; offset < step; offset++) {
          const i = k.add(first, offset);
          w.store(result, filled, i);
          filled = k.add(filled, k.convert(w.load(mask, i), "i32"));
        }
        return [k.add(first, step), filled];
      },
    );
  const [, count] = append(append([k.size(0), k.size(0)], MASK_UNROLL), 1);
  w.each(k.sub(size, count), (i) => w.store(result, k.add(count, i), k.size(0)));
}
