import type { Dim } from "../ir/dim.ts";
import type { Kernel } from "../kernels/kernel.ts";
import type { ScheduleFamily } from "../kernels/scheduling.ts";
import type { LoopNumbers } from "../kernels/time-limit.ts";
import type { Buffer, Expr } from "../loops/expr.ts";
import type { Index } from "../loops/index-math.ts";
import type { Loop } from "../loops/loops.ts";
import type { WasmEmitter } from "./emitter.ts";
import { LANES } from "./instructions.ts";

// The interface of a family of schedules on wasm. `docs/internals/schedules.md` explains how one is chosen.

/** The least cost of one multiply-add of a product. The unit of cost is about the time of one vector instruction. */
export const TERM_COST = 1 / LANES;

/** What `emit` is given to write the body of a kernel's function. */
export interface KernelBody {
  readonly e: WasmEmitter;
  /** The address of the kernel's work space, and that of its prepacked constant. */
  readonly work: Expr;
  readonly packed: Expr;
  /** Set under a timeout: the number that identifies each loop to the host. */
  readonly loops: LoopNumbers | undefined;
}

/** How another kernel finds the elements of `source` in its packed form. */
export interface PanelReader {
  readonly source: Buffer;
  /** Returns an expression that equals the load of `source` at `index`. */
  read(e: WasmEmitter, packed: Expr, index: Index): Expr;
}

/** A constant `factor` that a schedule reads in a layout of its own. */
export interface Prepacking {
  readonly factor: Expr;
  /**
   * Two kernels share a packed copy if they have the same name, the same loops and the same factor at each point of
   * them.
   */
  readonly name: string;
  readonly loops: readonly Loop[];
  readonly bytes: number;
  /** Set if the kernel reads the plain factor as well. */
  readonly keepsPlain?: boolean;
  /** Emits the code that packs it in the module, at load time. */
  emit(e: WasmEmitter, packed: Expr): void;
  /**
   * Packs it on the host, from the constants of `sourcesOf(factor)`. The module then does not need the plain
   * constants.
   */
  readonly write?: (sources: readonly Uint8Array[], target: Uint8Array) => void;
  /** Set if the packed form holds every element of one of those constants. */
  readonly reader?: PanelReader;
}

export interface WasmFamily<K extends Kernel = Kernel, S = unknown> extends ScheduleFamily<K, S> {
  /** One line, for the `kernels` stage. */
  describe(schedule: S): string;
  /** Returns the bytes of work space that the code needs. */
  emit(schedule: S, kernel: K, body: KernelBody): Dim;
  prepacking?(schedule: S): Prepacking | undefined;
}
