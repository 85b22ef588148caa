import { addDims, ceilDivDims, type Dim, mulDims } from "../../ir/dim.ts";
import { range } from "../../ir/types.ts";
import type { Expr } from "../../loops/expr.ts";
import type { WasmEmitter } from "../emitter.ts";
import { type Matrix, type NumberType, Term, Vector } from "./terms.ts";

/**
 * Gives procedures the sizes and addresses of the kernel around them, and allocates vectors and matrices in its work
 * space.
 */
export class MatrixWorkSpace {
  /** How much has been handed out. */
  bytes: Dim = 0;
  readonly #e: WasmEmitter;
  readonly #start: Expr;

  constructor(e: WasmEmitter, start: Expr) {
    this.#e = e;
    this.#start = start;
  }

  /** An i32, which is computed before any procedure runs. */
  term(expr: Expr): Term {
    const value = this.#e.value(expr);
    return new Term("i32", () => value.get(0));
  }

  size(dim: Dim): Term {
    return this.term(this.#e.size(dim));
  }

  vector(type: NumberType, length: Dim): Vector {
    const address = this.term(this.#e.k.add(this.#start, this.#e.bytes(this.bytes)));
    // Pieces of narrow elements are rounded up to pairs, so that every float64 is aligned.
    this.bytes = addDims(this.bytes, mulDims(type === "f64" ? length : ceilDivDims(length, 2), 8));
    return new Vector(type, address);
  }

  /** `count` separate vectors of one type and length. */
  vectors(count: number, type: NumberType, length: Dim): Vector[] {
    return range(0, count).map(() => this.vector(type, length));
  }

  matrix(type: NumberType, rows: Dim, columns: Dim): Matrix {
    return this.vector(type, mulDims(rows, columns)).asMatrix(this.size(columns));
  }
}
