import type { Dim } from "../../../ir/dim.ts";
import { type Graph, typesOf, type Value } from "../../../ir/graph.ts";
import type { TensorType } from "../../../ir/types.ts";
import type { Emitter } from "../../emitter.ts";
import { splitList } from "../../masks.ts";
import { buildRegion } from "../../regions.ts";

// The operands and attributes of `scan`, and a helper that emits one.

export type ScanAttributes = { constants: number; carries: number; length: Dim; reverse: boolean };

/** A list with an entry for each operand of a scan, or each parameter of its body, split into its three groups. */
export type ScanOperands<T> = [constants: T[], state: T[], xs: T[]];

export const scanOperands = <T>(items: readonly T[], { constants, carries }: ScanAttributes): ScanOperands<T> =>
  splitList(items, constants, carries) as ScanOperands<T>;

/** The type of one entry along the first axis. */
export const entryType = ({ dtype, shape }: TensorType): TensorType => ({ dtype, shape: shape.slice(1) });

/** Emits a scan whose body is what `step` emits. Returns the final state and the stacked outputs. */
export function emitScan(
  b: Emitter,
  { length, reverse }: Pick<ScanAttributes, "length" | "reverse">,
  [constants, state, xs]: ScanOperands<Value>,
  step: (b: Emitter, ...parameters: ScanOperands<Value>) => readonly Value[],
): [state: Value[], ys: Value[]] {
  const groups = [typesOf(constants), typesOf(state), typesOf(xs).map(entryType)];
  const body: Graph = buildRegion(b.regionHeader("body"), groups, (r, c, s, x) => {
    r.origin = { location: b.origin.location };
    return step(r, c, s, x);
  });
  const attributes = { constants: constants.length, carries: state.length, length, reverse };
  const results = b.emit("scan", [...constants, ...state, ...xs], attributes, [body]);
  return [results.slice(0, state.length), results.slice(state.length)];
}
