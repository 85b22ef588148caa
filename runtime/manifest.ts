import type { DType } from "./arrays.ts";
import type { SourcePosition } from "./errors.ts";

/** A number, a named size, or an operation on one or two sizes. Below an `int`, the parts need not be whole. */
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

export interface InputSlot extends TensorSlot {
  /** The leaf of the arguments that fills this slot. A number fills one slot for each dtype that it meets. It is -1 for an empty slot that only names sizes. */
  readonly leaf: number;
  /** Set when the leaf is a JavaScript number. */
  readonly number?: true;
}

/** Holds when `size` is zero (`equal`), or at least zero. */
export interface SizeCondition {
  readonly size: Size;
  readonly equal: boolean;
  readonly text: string;
}

/** A number that kernels hold in int32, and what it counts. */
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

/** A value in the log. It has the shape `stored` there: of a long axis only `edge` entries from each end are kept. */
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

/** How long a call may take, and where its loops were written: each before those inside it. */
export interface TimeLimit {
  readonly milliseconds: number;
  readonly loops: readonly (SourcePosition | null)[];
}

/** How the named sizes of a prepared call follow a cache that grows. */
export interface Growth {
  /** The first is the length of the cache. Any other is that length, plus what `prepare` is given for it. */
  readonly sizes: readonly string[];
  /** The named size that the cache's buffers have in place of the length. */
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

/** What the host does when a call has computed some sizes from its data, and is about to use them. */
export interface StageManifest {
  /** Names those sizes in errors. */
  readonly what: string;
  readonly position?: SourcePosition;
  /** The sizes, each with the word of the table that has its value. One that is bound `again` must keep its value. */
  readonly binds: readonly { readonly name: string; readonly word: number; readonly again?: boolean }[];
  readonly conditions: readonly SizeCondition[];
  readonly counts?: readonly CountLimit[];
  /** What it works out in floats, and writes to the table. */
  readonly formulas: readonly { readonly word: number; readonly size: Size }[];
  readonly buffers: readonly StagedBuffer[];
}

/** An output that is an input with further entries along `axis`. The function takes both as one buffer, with room to spare. */
export interface ResidentAppend {
  readonly input: number;
  readonly output: number;
  readonly axis: number;
  /** The named size that the buffer has along `axis`. The runtime chooses it. */
  readonly capacity: string;
  /** Set if the entries may go before the end: the output of the starts function that says where, for each example. */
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
  /** The sizes that kernels are passed: the named ones, and then those that the host works out from them in floats. */
  readonly symbols: readonly Size[];
  readonly conditions: readonly SizeCondition[];
  /** The positions of the bool inputs that choose among the variants. `conditions` name each as a size that is 0 or 1. */
  readonly flags?: readonly number[];
  /** Set if named sizes can make a count too large while every buffer still fits. */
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
