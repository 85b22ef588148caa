import { ceilDivDims } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { AttentionKernel } from "../../kernels/kernel.ts";
import { type Expr, loadsOf } from "../../loops/expr.ts";
import { atomIndex, newVariable, type Variable } from "../../loops/index-math.ts";
import { asLoop } from "../../loops/loops.ts";
import type { DispatchPlan } from "../family.ts";
import { writeStores } from "../stores.ts";
import { typeName } from "../syntax.ts";
import { isAligned, KERNEL_PREFIX, LANE_NAMES, type WgslWriter } from "../writer.ts";
import { type AttentionSchedule, groupCount, MAX_FEATURES } from "./schedule.ts";

// The peak starts finite, so that a score of -Infinity has the power 0 and no difference is NaN.
const LOWEST_FLOAT = -(2 - 2 ** -23) * 2 ** 127;

// The sums are merged this many columns at a time, which takes 8 KB of workgroup memory with 128 threads.
const MERGED_COLUMNS = 16;

class AttentionWriter {
  readonly #w: WgslWriter;
  readonly #kernel: AttentionKernel;
  readonly #schedule: AttentionSchedule;
  /** The names of a thread's sums, each of `valueLanes` columns. */
  readonly #sums: string[];

  constructor(w: WgslWriter, kernel: AttentionKernel, schedule: AttentionSchedule) {
    this.#w = w;
    this.#kernel = kernel;
    this.#schedule = schedule;
    this.#sums = range(0, schedule.columns / schedule.valueLanes).map((i) => `sum${i}`);
  }

  write(): void {
    this.#bindVectors();
    this.#locateThread();
    this.#sweepKeys();
    this.#normalize();
    this.#storeSums();
  }

  #bindVectors(): void {
    const { axes, formulas } = this.#kernel;
    const { keyLanes, valueLanes } = this.#schedule;
    for (const [formula, axis, lanes] of [
      [formulas.query, axes.depth, keyLanes],
      [formulas.key, axes.depth, keyLanes],
      [formulas.value, axes.column, valueLanes],
    ] as const) {
      for (const { buffer, index } of lanes > 1 ? loadsOf(formula) : [])
        if (isAligned(index, axis)) this.#w.bindingForms.set(buffer, "wide");
    }
  }

  /** Declares which `row` of the workgroup's `rows` this thread has, and which `slice` of that row's `slices`. */
  #locateThread(): void {
    const w = this.#w;
    const { k } = w;
    const { batch, keyHead, member, query } = this.#kernel.axes;
    const { threads, rows, queries, keys, panels, columns } = this.#schedule;
    const tile = newVariable(ceilDivDims(queries, rows));
    const panel = newVariable(panels);
    w.setCounters([batch, keyHead, member, tile, panel].map(asLoop), w.named("group"));
    const firstQuery = k.mul(w.position(atomIndex(tile), "first"), rows);
    w.let(w.code(k.mul(w.position(atomIndex(panel), "first"), columns)), "first_column");
    w.let(w.code(k.min(k.sub(w.size(queries), firstQuery), rows)), "rows");
    w.let(w.code(w.size(keys)), "keys");
    w.let(`clamp(keys, 1i, ${threads}i / rows)`, "slices");
    w.let("thread % rows", "row");
    w.let("thread / rows", "slice");
    // A spare thread has no keys, but must reach the barriers.
    w.let("select(keys, slice, slice < slices)", "first_key");
    w.setCounters([asLoop(query)], k.add(firstQuery, w.named("row")));
  }

  /** `formula` at `lanes` features from `position` on. */
  #features(formula: Expr, axis: Variable, position: Expr, lanes: number): string {
    const w = this.#w;
    w.lanes = lanes > 1 ? axis : undefined;
    const code = w.within(w.newScope(), () => {
      w.setCounters([asLoop(axis)], position);
      return w.code(formula, lanes > 1);
    });
    w.lanes = undefined;
    return code;
  }

  #eachKey(body: () => void): void {
    const w = this.#w;
    w.block("for (var key = first_key; key < keys; key += slices)", () => {
      w.setCounters([asLoop(this.#kernel.axes.key)], w.named("key"));
      body();
    });
  }

  /** Loads the query, if it fits in registers. Returns what writes its dot product with the current key. */
  #prepareProduct(): () => string {
    const w = this.#w;
    const { axes, formulas } = this.#kernel;
    const lanes = this.#schedule.keyLanes;
    const depth = axes.depth.extent as number;
    const read = (formula: Expr, position: Expr): string => this.#features(formula, axes.depth, position, lanes);
    const positions = depth <= MAX_FEATURES ? range(0, depth / lanes).map((i) => w.k.constant("i32", i * lanes)) : [];
    const query = positions.map((position) => read(formulas.query, position));
    return () => {
      const addTerm = (feature: string, position: Expr): void =>
        w.line(`terms += ${feature} * ${read(formulas.key, position)};`);
      w.line(`var terms = ${typeName("f32", lanes > 1)}();`);
      for (const [i, position] of positions.entries()) addTerm(query[i], position);
      if (positions.length === 0)
        w.loop("feature", "0i", `${depth}i`, lanes, (position) => addTerm(read(formulas.query, position), position));
      return w.let(lanes > 1 ? "(terms.x + terms.y) + (terms.z + terms.w)" : "terms");
    };
  }

  #exp(difference: string): string {
    const w = this.#w;
    return w.code(w.k.call("exp", w.named(w.let(difference), "f32")));
  }

  /** Adds the values of the current key to the sums, with the weight that `power` has in `total`. */
  #addValues(power: string, total: string): void {
    const w = this.#w;
    const { k } = w;
    const { axes, formulas, unknowns } = this.#kernel;
    const { valueLanes, columns, panels } = this.#schedule;
    const width = axes.column.extent as number;
    w.bind(unknowns.power, power);
    w.bind(unknowns.total, total);
    const weight = w.code(formulas.weight);
    for (const [i, sum] of this.#sums.entries()) {
      const column = k.add(w.named("first_column"), i * valueLanes);
      const inside = columns * panels > width ? k.min(column, width - valueLanes) : column;
      w.line(`${sum} += ${weight} * ${this.#features(formulas.value, axes.column, inside, valueLanes)};`);
    }
  }

  #scaleSums(factor: string): void {
    for (const sum of this.#sums) this.#w.line(`${sum} *= ${factor};`);
  }

  #sweepKeys(): void {
    const w = this.#w;
    const { formulas, unknowns } = this.#kernel;
    const product = this.#prepareProduct();
    // A power of two above any total. The sums are divided by it, and so overflow no sooner than the values.
    w.let("f32(2u << firstLeadingBit(u32(keys) | 1u))", "bound");
    w.line(`var peak = ${w.code(w.k.constant("f32", LOWEST_FLOAT))};`);
    w.line("var total = 0f;");
    for (const sum of this.#sums) w.line(`var ${sum} = ${typeName("f32", this.#schedule.valueLanes > 1)}();`);
    this.#eachKey(() => {
      w.bind(unknowns.product, product());
      w.let(w.code(formulas.score), "score");
      w.block("if (score > peak)", () => {
        const shrink = this.#exp("peak - score");
        w.line(`total *= ${shrink};`);
        this.#scaleSums(shrink);
        w.line("peak = score;");
      });
      const power = this.#exp("score - peak");
      w.line(`total += ${power};`);
      this.#addValues(power, "bound");
    });
  }

  /** Runs `statement` with `other` at each thread that has a slice of this thread's row. */
  #eachSlice(statement: string): void {
    this.#w.line(`for (var other = row; other < slices * rows; other += rows) { ${statement} }`);
  }

  /** Makes the sums of each slice into its share of the row's result. */
  #normalize(): void {
    const w = this.#w;
    const { k } = w;
    for (const name of ["peaks", "totals"])
      w.workgroupVariables.add(`var<workgroup> ${KERNEL_PREFIX}${name}: array<f32, ${this.#schedule.threads}>;`);
    w.line(`${KERNEL_PREFIX}peaks[thread] = peak;`);
    w.line("workgroupBarrier();");
    w.line("var row_peak = peak;");
    this.#eachSlice(`row_peak = max(row_peak, ${KERNEL_PREFIX}peaks[other]);`);
    const shrink = this.#exp("peak - row_peak");
    w.line(`${KERNEL_PREFIX}totals[thread] = total * ${shrink};`);
    w.line("workgroupBarrier();");
    w.line("var row_total = 0f;");
    this.#eachSlice(`row_total += ${KERNEL_PREFIX}totals[other];`);

    const total = w.named("row_total", "f32");
    w.block(`if (${w.code(k.and(k.isFinite(total), k.compare("gt", total, 0)))})`, () =>
      this.#scaleSums(w.let(`${shrink} * bound / row_total`)),
    );
    // The row is wholly masked, or has a NaN. Each weight is then 0 or NaN, whatever its power, as the op's settings
    // say.
    w.block("else", () => {
      for (const sum of this.#sums) w.line(`${sum} = ${typeName("f32", this.#schedule.valueLanes > 1)}();`);
      // `total` stands in for the power. A driver would fold a product with a literal 0, and lose the NaN.
      this.#eachKey(() => this.#addValues("total", "row_total"));
    });
  }

  /** Adds up the slices of each row. Its threads share the columns. */
  #storeSums(): void {
    const w = this.#w;
    const { k } = w;
    const { axes, unknowns, stores } = this.#kernel;
    const { threads, valueLanes } = this.#schedule;
    const columns = this.#sums.flatMap((sum) => (valueLanes > 1 ? LANE_NAMES.map((lane) => `${sum}.${lane}`) : sum));
    // An extra float in each line avoids bank conflicts between the threads that read down a column.
    const lines = Math.min(columns.length, MERGED_COLUMNS);
    w.workgroupVariables.add(`var<workgroup> ${KERNEL_PREFIX}shares: array<array<f32, ${threads + 1}>, ${lines}>;`);
    for (let start = 0; start < columns.length; start += MERGED_COLUMNS) {
      const merged = columns.slice(start, start + MERGED_COLUMNS);
      if (start > 0) w.line("workgroupBarrier();");
      for (const [i, share] of merged.entries()) w.line(`${KERNEL_PREFIX}shares[${i}][thread] = ${share};`);
      w.line("workgroupBarrier();");
      const sharers = `(${threads - 1}i - row) / rows + 1i`;
      w.block(`for (var at = slice; at < ${merged.length}i; at += ${sharers})`, () => {
        const column = w.named(w.let(`first_column + ${start}i + at`));
        w.line("var merged = 0f;");
        this.#eachSlice(`merged += ${KERNEL_PREFIX}shares[at][other];`);
        w.setCounters([asLoop(axes.column)], column);
        w.bind(unknowns.sum, "merged");
        w.block(`if (${w.code(k.compare("lt", column, w.size(axes.column.extent)))})`, () => writeStores(w, stores));
      });
    }
  }
}

export function planAttention(kernel: AttentionKernel, schedule: AttentionSchedule): DispatchPlan {
  const { heads, queries, keys, rows, threads } = schedule;
  return {
    description: `attention of ${heads} heads, ${queries} × ${keys}, with the keys of up to ${rows} queries split among ${threads} threads`,
    threads,
    groups: groupCount(schedule),
    write: (w) => new AttentionWriter(w, kernel, schedule).write(),
  };
}
