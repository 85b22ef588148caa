import { mulDims } from "../../ir/dim.ts";
import type { Buffer } from "../../loops/expr.ts";
import type { Index, Variable } from "../../loops/index-math.ts";
import { extentOf } from "../../loops/loops.ts";
import { buffersRead, expressionsOf, type Kernel, type ProductKernel } from "../kernel.ts";
import { denseOrder } from "./alignment.ts";

// A product of one row reads the whole of that row in every workgroup. So each can as well work the row out for itself,
// from the kernel that would store it: the product's prologue. That is how a norm or an activation saves its dispatch.

// A row must fit workgroup memory beside that of the product.
const LONGEST_ROW = 3072;

// With more rows than this, repeating the prologue costs more than a dispatch.
const MOST_ROWS = 4;

/** The counters of a row-major position in a matrix: those that pick the row, and those that run along it. */
export interface RowLoops {
  readonly across: readonly Variable[];
  readonly along: readonly Variable[];
}

/** Whether `count` rows are few enough for a prologue, or may be so in some call. */
export const mayBeFewRows = (count: Buffer["size"]): boolean => typeof count !== "number" || count <= MOST_ROWS;

function rowLoopsOf(index: Index, buffer: Buffer, length: number): RowLoops | undefined {
  const order = denseOrder(index, buffer.size) ?? [];
  const first = order.findIndex((_, i) => extentOf(order.slice(i)) === length);
  return first < 0 ? undefined : { across: order.slice(0, first), along: order.slice(first) };
}

const isSameSet = (a: readonly Variable[], b: readonly Variable[]): boolean =>
  a.length === b.length && a.every((variable) => b.includes(variable));

/** How `product` reads `buffer`, if it sums along whole rows of it and reads it nowhere else. */
export function rowsRead(product: ProductKernel, buffer: Buffer): RowLoops | undefined {
  const length = extentOf(product.inner);
  const loads = expressionsOf(product).filter((expr) => expr.op === "load" && expr.buffer === buffer);
  if (typeof length !== "number" || length > LONGEST_ROW || loads.length !== 1 || !("index" in loads[0]))
    return undefined;
  const loops = rowLoopsOf(loads[0].index, buffer, length);
  return loops && isSameSet(loops.along, product.inner) && mayBeFewRows(extentOf(loops.across)) ? loops : undefined;
}

/** How `kernel` fills `buffer`, if it works out each row of `length` floats apart from the others. */
export function rowsWritten(kernel: Kernel, buffer: Buffer, length: number): RowLoops | undefined {
  if ((kernel.kind !== "map" && kernel.kind !== "reduction") || buffer.dtype !== "float32") return undefined;
  const { stores, outer, inner } = kernel;
  const own = stores.filter((store) => store.buffer === buffer);
  const isPlain = stores.every(
    (store) => !store.condition && !store.combine && !buffersRead(kernel).includes(store.buffer),
  );
  const loops = isPlain && own.length === 1 ? rowLoopsOf(own[0].index, buffer, length) : undefined;
  if (!loops || mulDims(extentOf(outer), extentOf(inner)) !== buffer.size) return undefined;
  return kernel.kind === "map" || isSameSet(loops.along, inner) ? loops : undefined;
}
