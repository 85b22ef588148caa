import type { TypedArray } from "../../runtime/arrays.ts";
import type { WeightRef } from "../../runtime/weights.ts";
import { addTo } from "../ir/maps.ts";
import { plainWeight, WeightTable } from "../kernels/weights.ts";
import { type Buffer, type Expr, loadsOf, reachable } from "../loops/expr.ts";
import type { Atom, Index } from "../loops/index-math.ts";
import type { Prepacking } from "./family.ts";

// Tracks the constants that schedules read in a packed layout, and decides whether the host or the module packs each.

/** The buffers that `factor` loads from. */
export const sourcesOf = (factor: Expr): Buffer[] => [...new Set(loadsOf(factor).map(({ buffer }) => buffer))];

/** A key for a packed layout. It is equal for two kernels if they would pack the same constants to the same bytes. */
export function layoutOf({ name, factor, loops }: Prepacking): string {
  const expressions = reachable([factor]);
  const sources = sourcesOf(factor);
  const atomText = (atom: Atom): string | undefined => {
    if (atom.kind === "computed") return `e${expressions.indexOf(atom.value)}`;
    if (atom.kind === "quotient") return `(${indexText(atom.numerator)})/${atom.divisor}`;
    // A counter that is merged into another stays at 0.
    const position = loops.findIndex(({ variable }) => variable === atom);
    return position < 0 ? undefined : `i${position}`;
  };
  const indexText = ({ terms, offset }: Index): string => {
    const parts = terms.flatMap(({ atom, scale }) => (atomText(atom) ? `${scale}*${atomText(atom)}` : []));
    return [...parts.sort(), offset].join("+");
  };
  const detailOf = (expr: Expr): string => {
    if (expr.op === "load") return `${expr.buffer.dtype}${sources.indexOf(expr.buffer)}[${indexText(expr.index)}]`;
    if (expr.op === "index") return indexText(expr.index);
    if (expr.op === "constant") return Object.is(expr.value, -0) ? "-0" : `${expr.value}`;
    return expr.op === "call" ? expr.name : "";
  };
  const lines = expressions.map(
    (expr) =>
      `${expr.op} ${expr.type} ${detailOf(expr)} ${expr.operands.map((operand) => expressions.indexOf(operand))}`,
  );
  return `${name} ${loops.map(({ extent }) => extent)}: ${lines.join("; ")}`;
}

/**
 * A weight that `setup` computes, with the function `name`, from the plain weights at `sources`. All are positions in
 * the table.
 */
export interface SetupStep {
  readonly name: string;
  readonly sources: readonly number[];
  readonly target: number;
}

/** How a kernel's constant is packed. `define` adds the function that does it to the module, and returns its name. */
export interface WeightPacking extends Prepacking {
  define(): string;
}

interface PackedWeight {
  readonly packing: WeightPacking;
  readonly sources: readonly WeightRef[];
}

// The host's packed copies replace a constant only if together they are at most this many times its size.
const MAX_GROWTH = 1.125;
// A quantized weight may grow by more, since its scales and zero points are widened to float32 and bytes.
const MAX_GROWTH_WITH_SCALES = 1.25;

/** The packed constants of a module. */
export class PackedWeights {
  readonly #table: WeightTable;
  readonly #packed = new Map<number, PackedWeight>();

  constructor(table: WeightTable) {
    this.#table = table;
  }

  /** The position in the table of `constants` as `packing` lays them out. */
  positionOf(packing: WeightPacking, constants: readonly TypedArray[]): number {
    const sources = constants.map(plainWeight);
    const weight = {
      sources: sources.flatMap((plain) => plain.sources),
      layout: layoutOf(packing),
      bytes: packing.bytes,
    };
    const position = this.#table.positionOf(weight);
    if (!this.#packed.has(position)) this.#packed.set(position, { packing, sources });
    return position;
  }

  /**
   * Decides who packs each weight. Call it once all kernels are emitted. The host packs a weight if the plain
   * constant can then be dropped. If the plain constant is needed anyway, or is much smaller, `setup` packs it, so
   * that a weights file holds each constant only once. Returns the steps of `setup`.
   */
  assignPackers(): SetupStep[] {
    const table = this.#table;
    const distinct = new WeightTable();
    // The largest source is the bulk of a weight. Any others are its scales and zero points, which weights may share.
    const usersOf = new Map<number, [position: number, PackedWeight][]>();
    for (const entry of this.#packed) {
      const [largest] = entry[1].sources.toSorted((a, b) => b.bytes - a.bytes);
      if (largest) addTo(usersOf, distinct.positionOf(largest), entry);
    }
    const computed = new Map(this.#packed);
    for (const [source, users] of usersOf) {
      const [[, { sources }]] = users;
      const growth = sources.length > 1 ? MAX_GROWTH_WITH_SCALES : MAX_GROWTH;
      const plainBytes = sources.reduce((sum, { bytes }) => sum + bytes, 0);
      const bytes = users.reduce((sum, [, { packing }]) => sum + packing.bytes, 0);
      if (table.has(distinct.weights[source]) || bytes > growth * plainBytes) continue;
      if (!users.every(([, { packing }]) => packing.write)) continue;
      for (const [position, { packing }] of users) {
        table.weights[position] = writtenBy(table.weights[position], packing.write);
        computed.delete(position);
      }
    }
    return [...computed].map(([target, { packing, sources }]) => ({
      name: packing.define(),
      sources: sources.map((source) => table.positionOf(source)),
      target,
    }));
  }
}

/** This is a separate function so that the closure, which outlives the compilation, keeps nothing else alive. */
const writtenBy = (weight: WeightRef, write: Prepacking["write"]): WeightRef => ({
  ...weight,
  write: (target) => write?.(weight.sources, target),
});
