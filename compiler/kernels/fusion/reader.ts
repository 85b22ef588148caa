import type { Operation, Value } from "../../ir/graph.ts";
import { addTo } from "../../ir/maps.ts";
import { sizeOf } from "../../ir/types.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import { type Expr, scalarTypeOf } from "../../loops/expr.ts";
import { flatten, type Index } from "../../loops/index-math.ts";
import type { LoopPoint } from "../../ops/lowering.ts";
import type { Inlining } from "./nodes.ts";

/** Builds the expression for an element of a value, within one kernel. It expands inlined ops until it reaches stored values. */
export class ElementReader {
  /** The inlined ops that have been passed through. */
  readonly visited = new Set<Operation>();
  readonly #k: ExprBuilder;
  readonly #inlined: Inlining["inlined"];
  readonly #source: (value: Value, flat: Index) => Expr;
  readonly #cache = new Map<Value, { guard: Expr | undefined; index: readonly Index[]; element: Expr }[]>();

  /** `source` gives the element of a value that is not inlined, at a row-major position. */
  constructor(k: ExprBuilder, inlined: Inlining["inlined"], source: (value: Value, flat: Index) => Expr) {
    this.#k = k;
    this.#inlined = inlined;
    this.#source = source;
  }

  /** Returns what the lowering rule of `op` needs to compute its element at `index`. */
  point(op: Operation, index: readonly Index[], inner: readonly Index[] = []): LoopPoint {
    return { index, inner, read: (operand, at) => this.#read(op.inputs[operand], at) };
  }

  #read(value: Value, index: readonly Index[]): Expr {
    // Only a loop that never runs, or a guard that never holds, can ask for an element of an empty value.
    if (sizeOf(value.type) === 0) return this.#k.constant(scalarTypeOf(value.type.dtype), 0);
    const lowering = this.#inlined.get(value);
    if (!lowering) return this.#source(value, flatten(index, value.type.shape));
    const op = value.producer as Operation;
    const cached = this.#cache.get(value) ?? [];
    const { guard } = this.#k;
    const earlier = cached.find(
      (read) => read.guard === guard && read.index.every(({ key }, i) => key === index[i].key),
    );
    if (earlier) return earlier.element;
    const element = lowering.at(this.#k, this.point(op, index));
    addTo(this.#cache, value, { guard, index, element });
    this.visited.add(op);
    return element;
  }
}
