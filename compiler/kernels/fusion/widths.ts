import type { Operation, Value } from "../../ir/graph.ts";
import { estimateSize } from "../../ir/types.ts";
import { isWideType, scalarTypeOf } from "../../loops/expr.ts";
import { isMathFunction } from "../../loops/math/index.ts";
import type { Lowering } from "../../ops/lowering.ts";

// On wasm, one int64 value stops a whole kernel from being vectorised, and one float64 stops a float32 product from
// being tiled, as in `matmul(a, b).astype("float64")`. So ops on 64-bit values are not fused with the ops that would
// lose most.

/** A `wide` op handles 64-bit values. A `vector` op does not, and gains more from SIMD than it would from fusion. */
export type Width = "wide" | "vector";

// On fewer elements than this, an extra kernel costs more than SIMD saves.
const MIN_ELEMENTS = 1024;

const isWide = ({ type }: Value): boolean => isWideType(scalarTypeOf(type.dtype));

function widthOf(op: Operation, { kind }: Lowering): Width | undefined {
  const [result] = op.results;
  // A smaller operand, such as the indices of a gather of rows, is the same in all lanes.
  if (isWide(result) || op.inputs.some((input) => isWide(input) && estimateSize(input) >= estimateSize(result)))
    return "wide";
  const isHeavy = kind === "contraction" || kind === "reduce" || isMathFunction(op.kind);
  return isHeavy && op.inputs.some((input) => estimateSize(input) >= MIN_ELEMENTS) ? "vector" : undefined;
}

export interface Widths {
  /** The width of each op, together with the elementwise ops that can share its kernel. */
  readonly ofOp: ReadonlyMap<Operation, Width>;
  /** The values that are stored, because one width computes them and the other reads them. */
  readonly borders: ReadonlySet<Value>;
}

export const NO_WIDTHS: Widths = { ofOp: new Map(), borders: new Set() };

export function widthsOf(lowerings: ReadonlyMap<Operation, Lowering>): Widths {
  const operations = [...lowerings.keys()];
  if (!operations.some(({ inputs, results }) => inputs.some(isWide) || results.some(isWide))) return NO_WIDTHS;
  const ofOp = new Map<Operation, Width>();
  const borders = new Set<Value>();
  for (const [op, lowering] of lowerings) {
    // A product packs its factors, and an update has loops of its own.
    const inlines = lowering.kind === "element" || lowering.kind === "reduce";
    const inherited = (input: Value): Width | undefined => {
      const { producer } = input;
      const isElementwise = producer && lowerings.get(producer)?.kind === "element";
      return inlines && isElementwise && estimateSize(input) >= estimateSize(op.results[0])
        ? ofOp.get(producer)
        : undefined;
    };
    const widths = op.inputs.map(inherited);
    const width = widthOf(op, lowering) ?? (widths.includes("vector") ? "vector" : widths.find(Boolean));
    if (!width) continue;
    ofOp.set(op, width);
    for (const [i, input] of op.inputs.entries()) if (widths[i] && widths[i] !== width) borders.add(input);
  }
  return { ofOp, borders };
}
