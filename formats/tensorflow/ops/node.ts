import type { DType } from "../../../compiler/ir/dtype.ts";
import type { Tensor } from "../../../library/core/tensor.ts";

/**
 * A node as an op sees it. Exporters omit an attribute that has its default value, so each getter takes that default as
 * `fallback`. Without a fallback, a missing attribute is an error.
 */
export interface TfNode {
  readonly name: string;
  readonly op: string;
  has(attribute: string): boolean;
  int(attribute: string, fallback?: number): number;
  float(attribute: string, fallback?: number): number;
  bool(attribute: string, fallback?: boolean): boolean;
  string(attribute: string, fallback?: string): string;
  dtype(attribute: string, fallback?: DType): DType;
  ints(attribute: string, fallback?: readonly number[]): readonly number[];
  floats(attribute: string, fallback?: readonly number[]): readonly number[];
  strings(attribute: string, fallback?: readonly string[]): readonly string[];
  /** An unknown size is `null`. A missing attribute, or an unknown rank, gives `undefined`. */
  shape(attribute: string): readonly (number | null)[] | undefined;
  tensor(attribute: string): Tensor;
  /** The functions of the graph's library that the attribute names: one, or a list. */
  functions(attribute: string): TfFunction[];
}

/** A function of the graph's library. */
export interface TfFunction {
  (inputs: readonly Tensor[]): Tensor[];
  /** For each result, whether it is just the argument at the same position. */
  readonly unchanged: readonly boolean[];
}

/**
 * Takes a node's data inputs and returns its outputs, in order and with lists flattened. The handle of a variable is its
 * value, and 16-bit floats arrive as float32.
 */
export type TfOp = (inputs: readonly Tensor[], node: TfNode) => Tensor | readonly Tensor[];

/** Ops by their TensorFlow type. */
export type TfOps = Readonly<Record<string, TfOp>>;
