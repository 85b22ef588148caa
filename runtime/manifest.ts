import type { DType } from "./arrays.ts";
import type { SourcePosition } from "./errors.ts";

// The manifest is the plain data that the compiler emits beside its code. It tells the runtime how to call that code.

/**
 * A size expression: a number, a named size, or an operator with its operands. `["mul", "batch", 4]` is batch × 4. The
 * operands of `int` may be fractions.
 */
export type Size = number | string | readonly [SizeOperator, Size, Size?];
export type SizeOperator = "add" | "mul" | "div" | "floordiv" | "int" | MathFunction;
export type MathFunction =
  "min" | "max" | "pow" | "abs" | "sign" | "floor" | "ceil" | "trunc" | "sqrt" | "log" | "exp" | "fround";

/** The nesting of arguments or results. A number is the position of a leaf in the flat list. */
export type Structure = number | null | readonly Structure[] | { readonly [key: string]: Structure };

/** How a function's flat inputs and outputs appear to its caller. */
export interface Signature {
  readonly parameters: readonly { readonly name: string; readonly structure: Structure }[];
  readonly result: Structure;
}

export interface TensorSlot {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly Size[];
}

/** An input or an output that a model's file declares. */
export interface ModelPort {
  readonly name: string;
  readonly dtype: DType;
  /** A string is a named size. The shape is `undefined` if the file does not even give the rank. */
  readonly shape: readonly (number | string)[] | undefined;
}

export interface InputSlot extends TensorSlot {
  /**
   * The index of the flattened argument that fills this slot, or -1 for an empty input whose shape only passes sizes. A
   * number argument fills one slot for each dtype that it is used as.
   */
  readonly leaf: number;
  /** Set when the leaf is a JavaScript number. */
  readonly number?: true;
}

/** The condition `size == 0` if `equal` is set, or else `size >= 0`. */
export interface SizeCondition {
  readonly size: Size;
  readonly equal: boolean;
  readonly text: string;
}

/** A count that kernels compute in int32, and its description for errors. */
export interface CountLimit {
  readonly size: Size;
  readonly text: string;
}

export interface OutputSlot extends TensorSlot {
  /** A donated input that this output is computed in, in place. The two must be given the same memory. */
  readonly reuses?: number;
  /** The input that this output becomes in the next run of a prepared call. */
  readonly carriesTo?: number;
}

/** A tensor in the log. Only `edge` entries from each end of a long axis are kept, which gives the shape `stored`. */
export interface LoggedValue {
  readonly dtype: DType;
  readonly shape: readonly Size[];
  readonly stored: readonly Size[];
  readonly edge: number;
}

/** The length of a log, and the word at which its entries begin. */
export interface LogLayout {
  readonly words: number;
  readonly entries: number;
}

/** A check, an assertion or a print. */
export interface CheckSite {
  readonly message: string;
  /** Set for an assertion or a print. */
  readonly values?: readonly LoggedValue[];
  readonly position?: SourcePosition;
}

/** The timeout of a call, and the source positions of its loops. An outer loop comes before the loops inside it. */
export interface TimeLimit {
  readonly milliseconds: number;
  readonly loops: readonly (SourcePosition | null)[];
}

/** Describes a cache that grows with each run of a prepared call (the option `grow`). */
export interface Growth {
  /**
   * The named sizes that grow. The first is the cache's length. Each other is that length plus its value in `prepare`.
   */
  readonly sizes: readonly string[];
  /** The named size of the cache's buffers along the axis that grows. */
  readonly capacity: string;
  /** How many entries a run appends. */
  readonly count: Size;
}

/** A buffer whose size depends on data. The host writes its address to `word` of the function's table. On a GPU, `word` is its slot. */
export interface StagedBuffer {
  readonly word: number;
  readonly bytes: Size;
  /** Set if it holds an output. */
  readonly output?: number;
}

/**
 * A stage is the part of a function that follows a size computed from data. This is what the host does before the stage
 * runs: read the sizes, check them, and allocate the buffers that depend on them.
 */
export interface StageManifest {
  /** Names those sizes in errors. */
  readonly what: string;
  readonly position?: SourcePosition;
  /** The sizes, each with the word of the table that has its value. One that is bound `again` must keep its value. */
  readonly binds: readonly { readonly name: string; readonly word: number; readonly again?: boolean }[];
  readonly conditions: readonly SizeCondition[];
  readonly counts?: readonly CountLimit[];
  /** Sizes that the host computes with floats, and writes to the table. */
  readonly formulas: readonly { readonly word: number; readonly size: Size }[];
  readonly buffers: readonly StagedBuffer[];
}

/** An output that is an input with more entries along `axis`. Both are stored in one buffer that has spare capacity. */
export interface ResidentAppend {
  readonly input: number;
  readonly output: number;
  readonly axis: number;
  /** The named size that the buffer has along `axis`. The runtime chooses it. */
  readonly capacity: string;
  /**
   * Set if new entries may overwrite padding. It is the index of the output of the starts function that holds the write
   * position of each example.
   */
  readonly starts?: number;
}

/** The outputs that share the memory of an input, in a function whose tensors stay on their device between calls. */
export interface ResidentResults {
  readonly appends: readonly ResidentAppend[];
  /** Each output that equals an input. The function does not write it. */
  readonly aliases: readonly { readonly input: number; readonly output: number }[];
}

/** What the runtime must know to call one compiled function, on any target. */
export interface FunctionManifest {
  /** Several functions of one name are variants of one method. A call runs the first whose `conditions` hold. */
  readonly name: string;
  readonly signature: Signature;
  readonly inputs: readonly InputSlot[];
  readonly outputs: readonly OutputSlot[];
  /**
   * The sizes that are passed to kernels: first the named sizes, then expressions that the host computes with floats.
   */
  readonly symbols: readonly Size[];
  readonly conditions: readonly SizeCondition[];
  /** The indices of the bool inputs that select a variant. In `conditions`, each appears as a size that is 0 or 1. */
  readonly flags?: readonly number[];
  /** Counts that may overflow int32 at sizes where every buffer still fits in memory. */
  readonly counts?: readonly CountLimit[];
  readonly timeLimit?: TimeLimit;
  /** Set if its state holds a cache that grows. Its last input is then an empty one, whose first axis is the length. */
  readonly growth?: Growth;
  /** Set if it has sizes that depend on data, which are named `#0`, `#1` and so on. The shapes of its outputs may mention them. */
  readonly stages?: readonly StageManifest[];
  readonly resident?: ResidentResults;
  readonly checks: readonly CheckSite[];
  /** Set if the function prints or asserts. Its status word is then the first of the log. */
  readonly log?: LogLayout;
}
