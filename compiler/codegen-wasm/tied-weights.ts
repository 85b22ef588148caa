import type { TypedArray } from "../../runtime/arrays.ts";
import { addTo, getOrCompute } from "../ir/maps.ts";
import { buffersOf, expressionsOf, factorsOf, type Kernel, type Program } from "../kernels/kernel.ts";
import { plainWeight, WeightTable } from "../kernels/weights.ts";
import type { Buffer, Expr } from "../loops/expr.ts";
import type { WasmEmitter } from "./emitter.ts";
import { scheduleOf } from "./families.ts";
import type { PanelReader, Prepacking } from "./family.ts";
import { sourcesOf } from "./packed-weights.ts";

// A language model often uses one matrix both to embed tokens and to compute logits. The product needs that matrix in
// panels, so the gather reads the panels too, and the plain matrix is never loaded.

// A smaller table is not worth the slower gather.
const MIN_TIED_BYTES = 64 * 1024;

/** A constant that a kernel gathers from, and the product that packs the same constant. */
export interface TiedWeight {
  readonly buffer: Buffer;
  readonly product: Kernel;
  readonly program: Program;
  readonly prepacking: Prepacking;
  readonly reader: PanelReader;
}

function largeConstant({ locations }: Program, buffer: Buffer): TypedArray | undefined {
  const location = locations.get(buffer);
  return location?.kind === "constant" && location.data.byteLength >= MIN_TIED_BYTES ? location.data : undefined;
}

const gathers = ({ kind, ops }: Kernel): boolean =>
  (kind === "map" || kind === "reduction") && ops.some((op) => op.kind === "gather");

/** The kernels of `programs` that can read a table from the panels of a product. */
export function findTiedWeights(programs: readonly Program[]): Map<Kernel, TiedWeight> {
  const distinct = new WeightTable();
  const readers = new Map<number, { kernel: Kernel; buffer: Buffer }[]>();
  const identityOf = (program: Program, buffer: Buffer): number => {
    const data = largeConstant(program, buffer);
    return data ? distinct.positionOf(plainWeight(data)) : -1;
  };
  for (const program of programs) {
    for (const kernel of program.kernels.filter(gathers)) {
      for (const buffer of buffersOf(kernel))
        if (largeConstant(program, buffer)) addTo(readers, identityOf(program, buffer), { kernel, buffer });
    }
  }
  const tied = new Map<Kernel, TiedWeight>();
  if (readers.size === 0) return tied;
  for (const program of programs) {
    for (const product of program.kernels) {
      const sources = factorsOf(product).flatMap(sourcesOf);
      if (!sources.some((source) => readers.has(identityOf(program, source)))) continue;
      const { family, schedule } = scheduleOf(product, program);
      const prepacking = family.prepacking?.(schedule);
      const reader = prepacking?.reader;
      if (!prepacking || !reader) continue;
      for (const { kernel, buffer } of readers.get(identityOf(program, reader.source)) ?? []) {
        if (buffer.dtype === reader.source.dtype)
          getOrCompute(tied, kernel, () => ({ buffer, product, program, prepacking, reader }));
      }
    }
  }
  return tied;
}

/** For each load of the tied buffer in `kernel`, the same element from the panels at `packed`. */
export function loadsFromPanels(
  e: WasmEmitter,
  kernel: Kernel,
  { buffer, reader }: TiedWeight,
  packed: Expr,
): Map<Expr, Expr> {
  const replacements = new Map<Expr, Expr>();
  for (const load of expressionsOf(kernel)) {
    if (load.op !== "load" || load.buffer !== buffer) continue;
    const [guard] = load.operands;
    const read = (): Expr => reader.read(e, packed, load.index);
    replacements.set(load, guard ? e.k.where(guard, read, 0) : read());
  }
  return replacements;
}
