import { ALIGNMENT } from "../../runtime/wasm/memory.ts";
import { addDims, type Dim, roundUpDim } from "../ir/dim.ts";
import type { Expr } from "../loops/expr.ts";
import type { WasmEmitter } from "./emitter.ts";

/** A bump allocator over a kernel's work space: its temporary memory, which no other thread uses. */
export class WorkSpace {
  /** The bytes reserved so far. A family's `emit` returns this. */
  bytes: Dim = 0;
  readonly #e: WasmEmitter;
  readonly #start: Expr;

  constructor(e: WasmEmitter, start: Expr) {
    this.#e = e;
    this.#start = start;
  }

  /** Returns the address of `bytes` new bytes, aligned to a cache line. They are not cleared. */
  reserve(bytes: Dim): Expr {
    const address = this.#e.k.add(this.#start, this.#e.bytes(this.bytes));
    this.bytes = addDims(this.bytes, roundUpDim(bytes, ALIGNMENT));
    return address;
  }
}
