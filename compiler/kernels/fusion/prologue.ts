import { mulDims } from "../../ir/dim.ts";
import type { Buffer } from "../../loops/expr.ts";
import type { Index, Variable } from "../../loops/index-math.ts";
import { extentOf } from "../../loops/loops.ts";
import { buffersRead, expressionsOf, type Kernel, type ProductKernel } from "../kernel.ts";
import { denseOrder } from "./alignment.ts";

// In a matrix-vector product on a GPU, every workgroup reads the whole input row. So each workgroup can compute that
// row itself, by running the kernel that would have stored it. That kernel is the product's prologue. This saves the
// launch of a norm or an activation.

// The row must fit in workgroup memory, beside what the product keeps there.
const MAX_ROW_LENGTH = 3072;

// With more rows than this, repeating the prologue costs more than a dispatch.
const MAX_ROWS = 4;

/** The loop variables that index a matrix: those that pick the row, and those that run along it. */
export interface RowLoops {
  readonly across: readonly Variable[];
  readonly along: readonly Variable[];
}

/** Whether `count` rows are few enough for a prologue, or may be so in some call. */
export const mayBeFewRows = (count: Buffer["size"]): boolean => typeof count !== "number" || count <= MAX_ROWS;

function rowLoopsOf(index: Index, buffer: Buffer, length: number): RowLoops | undefined {
  const order = denseOrder(index, buffer.size) ?? [];
  const first = order.findIndex((_, i) => extentOf(order.slice(i)) === length);
  return first < 0 ? undefined : { across: order.slice(0, first), along: order.slice(first) };
}

const isSameSet = (a: readonly Variable[], b: readonly Variable[]): boolean =>
  a.length === b.length && a.every((variable) => b.includes(variable));

/** Returns the loops with which `product` reads `buffer`, if it sums along whole rows and has no other load from it. */
export function rowsRead(product: ProductKernel, buffer: Buffer): RowLoops | undefined {
  const length = extentOf(product.inner);
  const loads = expressionsOf(product).filter((expr) => expr.op === "load" && expr.buffer === buffer);
  if (typeof length !== "number" || length > MAX_ROW_LENGTH || loads.length !== 1 || !("index" in loads[0]))
    return undefined;
  const loops = rowLoopsOf(loads[0].index, buffer, length);
  return loops && isSameSet(loops.along, product.inner) && mayBeFewRows(extentOf(loops.across)) ? loops : undefined;
}

/** Returns the loops with which `kernel` fills `buffer`, if it computes each row of `length` floats independently. */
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
