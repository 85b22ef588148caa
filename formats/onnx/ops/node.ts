import type { DType } from "../../../compiler/ir/dtype.ts";
import type { Tensor } from "../../../library/core/tensor.ts";
import type { TensorOpRecord } from "./record.ts";

/** A node as an op sees it. Each getter takes a default. Without one, a missing attribute is an error. */
export interface OnnxNode {
  readonly name: string;
  readonly op: string;
  /** The version that the model imports of the op's domain. */
  readonly opset: number;
  /** How many outputs the node lists, including omitted ones. */
  readonly outputCount: number;
  /** Whether the node has the optional output at this position. */
  hasOutput(output: number): boolean;
  readonly attributeNames: readonly string[];
  has(attribute: string): boolean;
  /** The value is clamped to the safe integers. */
  int(attribute: string, fallback?: number): number;
  float(attribute: string, fallback?: number): number;
  string(attribute: string, fallback?: string): string;
  ints(attribute: string, fallback?: readonly number[]): readonly number[];
  floats(attribute: string, fallback?: readonly number[]): readonly number[];
  strings(attribute: string, fallback?: readonly string[]): readonly string[];
  tensor(attribute: string): Tensor;
  /** An integer attribute that holds a `TensorProto.DataType`. */
  dtype(attribute: string, fallback?: DType): DType;
  /** Throws an `unsupported` error. `reason` is a sentence, and the node's name is added in front of it. */
  refuse(reason: string): never;
}

/** Returns the outputs of a node in order. An omitted input is `undefined`, and 16-bit floats arrive as float32. */
export type OnnxOp = (inputs: readonly Tensor[], node: OnnxNode) => Tensor | readonly (Tensor | undefined)[];

/** Op records by op type. An op outside the default domain has a key such as `com.microsoft.Gelu`. */
export type OnnxOps = Readonly<Record<string, TensorOpRecord>>;
