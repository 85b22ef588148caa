import type { Dim } from "../ir/dim.ts";
import type { Kernel } from "../kernels/kernel.ts";
import type { ScheduleFamily } from "../kernels/scheduling.ts";
import type { LoopNumbers } from "../kernels/time-limit.ts";
import type { Buffer, Expr } from "../loops/expr.ts";
import type { Index } from "../loops/index-math.ts";
import type { Loop } from "../loops/loops.ts";
import type { Emitter } from "./emitter.ts";
import { LANES } from "./instructions.ts";

/** Costs are in about the time of one vector instruction. At best, one of those takes a term of a product in each lane. */
export const TERM_COST = 1 / LANES;

/** The function of a kernel, which a schedule fills. */
export interface KernelBody {
  readonly e: Emitter;
  /** The address of the kernel's work space, and that of its prepacked constant. */
  readonly work: Expr;
  readonly packed: Expr;
  /** Under a timeout, the number by which each loop reports. */
  readonly loops: LoopNumbers | undefined;
}

/** How another kernel finds the elements of `source` in its packed form. */
export interface PanelReader {
  readonly source: Buffer;
  /** What a load of `source` at `index` gives. */
  read(e: Emitter, packed: Expr, index: Index): Expr;
}

/** A constant `factor` that a schedule reads in a layout of its own. */
export interface Prepacking {
  readonly factor: Expr;
  /** The layout is settled by its name, and by the factor's value at each point of these loops. */
  readonly name: string;
  readonly loops: readonly Loop[];
  readonly bytes: number;
  /** Set if the kernel reads the plain factor as well. */
  readonly keepsPlain?: boolean;
  /** Emits the code that packs it in the module, at load time. */
  emit(e: Emitter, packed: Expr): void;
  /** Packs it on the host, from the constants of `sourcesOf(factor)`, so that the module needs no other copy of those. */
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
