import { type Dim, mulDims } from "../../ir/dim.ts";
import { type RowLoops, rowsRead, rowsWritten } from "../../kernels/fusion/prologue.ts";
import { type ProductKernel, type Prologue, reductionsOf } from "../../kernels/kernel.ts";
import { type Buffer, type Expr, newBuffer } from "../../loops/expr.ts";
import { addIndex, atomIndex, computedIndex, divideIndex, type Index } from "../../loops/index-math.ts";
import { asLoop, extentOf, tripIndex } from "../../loops/loops.ts";
import { substitute } from "../../loops/substitute.ts";
import type { DispatchPlan } from "../family.ts";
import { reduce, sweeper } from "../rows/emit.ts";
import { writeStores } from "../stores.ts";
import { KERNEL_PREFIX, type WgslWriter } from "../writer.ts";
import { withGroup } from "./side-by-side.ts";

// A bundle and its prologue as one dispatch. Each workgroup belongs to one row, which it first computes into workgroup
// memory. It then runs its share of the products of that row alone, which any family can schedule.

// Threads that each read a run of terms would all hit the same bank, so a row has an extra float after every `BANKS`
// floats.
const BANKS = 32;

const padded = (position: Index): Index => addIndex(position, divideIndex(position, BANKS));

export interface RowForm {
  readonly prologue: Prologue;
  readonly count: Dim;
  readonly length: number;
  /** The row in workgroup memory. */
  readonly row: Buffer;
  /** The parts of the bundle for one row, which they read from `row`. */
  readonly products: readonly ProductKernel[];
  /** Binds the placeholders that stand for the row counters in `products`, given the number of the row. */
  locate(w: WgslWriter, number: Expr): void;
}

/** Rewrites `part` to multiply one row, which it reads from `row`. The counters `across` the rows become placeholders. */
function productOfOneRow(part: ProductKernel, prologue: Prologue, row: Buffer) {
  const k = part.builder;
  const { across, along } = rowsRead(part, prologue.rows) as RowLoops;
  const placeholders = across.map(() => k.given("position", "i32"));
  const outer = part.outer.filter((variable) => !across.includes(variable));
  const positions = new Map([
    ...[...outer, ...part.inner].map((variable) => [variable, atomIndex(variable)] as const),
    ...across.map((variable, i) => [variable, computedIndex(placeholders[i])] as const),
  ]);
  const result = across.length > 0 ? k.given("product", part.result.type, outer) : part.result;
  const element = k.load(row, padded(tripIndex(along.map(asLoop))));
  const inRow = (root: Expr): Expr =>
    substitute(k, root, positions, (expr) => {
      if (expr === part.result) return result;
      return expr.op === "load" && expr.buffer === prologue.rows ? element : undefined;
    });
  const product: ProductKernel = {
    ...part,
    outer,
    result,
    factors: [inRow(part.factors[0]), inRow(part.factors[1])],
    stores: part.stores.map((store) => ({
      ...store,
      index: k.position(inRow(k.index(store.index))),
      value: inRow(store.value),
    })),
  };
  return { product, across, placeholders };
}

export function rowFormOf(prologue: Prologue, parts: readonly ProductKernel[]): RowForm {
  const length = extentOf(parts[0].inner) as number;
  const row = newBuffer("float32", length + Math.floor(length / BANKS));
  const forms = parts.map((part) => productOfOneRow(part, prologue, row));
  return {
    prologue,
    count: extentOf(forms[0].across),
    length,
    row,
    products: forms.map(({ product }) => product),
    locate(w, number) {
      for (const { across, placeholders } of forms) {
        w.setCounters(across.map(asLoop), number);
        for (const [i, given] of placeholders.entries())
          w.bind(given, w.let(w.code(w.position(atomIndex(across[i]), "first"))));
      }
    },
  };
}

/**
 * Computes the row `number` with all the threads of a workgroup. Where `isFirst` holds, it also stores what later
 * kernels read.
 */
function writePrologue(
  w: WgslWriter,
  { prologue, length, row }: RowForm,
  threads: number,
  number: Expr,
  isFirst: string,
): void {
  const { kernel, rows, storesRows } = prologue;
  const { across, along } = rowsWritten(kernel, rows, length) as RowLoops;
  const teams = { size: threads, count: 1, adjacent: true };
  w.setCounters(across.map(asLoop), number);
  const sweep = sweeper(w, along.map(asLoop), teams, w.named(w.let("thread", "lane")));
  for (const reduction of reductionsOf(kernel)) reduce(w, reduction, teams, sweep);

  const index = padded(tripIndex(along.map(asLoop)));
  const intoRow = kernel.stores
    .filter(({ buffer }) => buffer === rows)
    .map(({ value }) => ({ buffer: row, index, value }));
  const stored = kernel.stores.filter(({ buffer }) => buffer !== rows || storesRows);
  const isAlong = (store: (typeof stored)[number]): boolean => kernel.kind === "map" || Boolean(store.inner);
  sweep((valid) => {
    w.block(valid ? `if (${w.code(valid)})` : "", () => {
      w.value(intoRow[0].value);
      writeStores(w, intoRow);
      if (stored.some(isAlong)) w.block(`if (${isFirst})`, () => writeStores(w, stored.filter(isAlong)));
    });
  });
  const once = stored.filter((store) => !isAlong(store));
  if (once.length > 0) w.block(`if (${isFirst} && thread == 0i)`, () => writeStores(w, once));
}

/** `products`, the dispatch of one row, for every row of `form`. */
export function planByRow(form: RowForm, products: DispatchPlan): DispatchPlan {
  const { prologue, count, length, row } = form;
  const { threads } = products;
  return {
    description: `for each of ${count} rows, a prologue of ${length} in every workgroup; then ${products.description}`,
    threads,
    groups: mulDims(count, products.groups),
    write(w) {
      const groupsOfRow = w.code(w.size(products.groups));
      const number = w.named(w.let(`group / ${groupsOfRow}`));
      const inRow = w.let(`group % ${groupsOfRow}`);
      w.inWorkgroupMemory(row, `${KERNEL_PREFIX}row`, () => {
        w.block("", () =>
          w.forKernel(prologue.kernel.builder, () => writePrologue(w, form, threads, number, `${inRow} == 0i`)),
        );
        w.line("workgroupBarrier();");
        form.locate(w, number);
        withGroup(w, inRow, () => products.write(w));
      });
    },
  };
}
