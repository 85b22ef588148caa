import type { DType } from "../../../compiler/ir/dtype.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import type { TensorOpRecord } from "./record.ts";

/** A node as an op sees it. A getter takes the attribute's default; without one, a missing attribute is a coded error. */
export interface OnnxNode {
  readonly name: string;
  readonly op: string;
  /** The version that the model imports of the op's domain. */
  readonly opset: number;
  /** How many outputs the node lists, those that it leaves unnamed included. */
  readonly outputCount: number;
  /** Whether the node names the optional output at this position. */
  wants(output: number): boolean;
  /** A node is refused if it has one that the record of its op does not list. */
  readonly attributeNames: readonly string[];
  has(attribute: string): boolean;
  /** It stops at the greatest safe integer. */
  int(attribute: string, fallback?: number): number;
  float(attribute: string, fallback?: number): number;
  string(attribute: string, fallback?: string): string;
  ints(attribute: string, fallback?: readonly number[]): readonly number[];
  floats(attribute: string, fallback?: readonly number[]): readonly number[];
  strings(attribute: string, fallback?: readonly string[]): readonly string[];
  tensor(attribute: string): Tensor;
  /** An integer attribute that holds a `TensorProto.DataType`. */
  dtype(attribute: string, fallback?: DType): DType;
  /** Throws the error `unsupported`. `reason` is a sentence, before which the node's name is put. */
  refuse(reason: string): never;
}

/** Gives the outputs of a node in order. An optional input that is left out is `undefined`. 16-bit floats come as float32. */
export type OnnxOp = (inputs: readonly Tensor[], node: OnnxNode) => Tensor | readonly (Tensor | undefined)[];

/** The records of ops by their type. One of another domain is keyed like `com.microsoft.Gelu`. */
export type OnnxOps = Readonly<Record<string, TensorOpRecord>>;
