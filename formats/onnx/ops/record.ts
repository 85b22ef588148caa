import type { Tensor } from "../../../library/core/tensor.ts";
import type { GraphNode, Slot } from "../graph.ts";
import type { ValueOp } from "../values.ts";
import type { OnnxNode, OnnxOp } from "./node.ts";

/** The name of an attribute, or one that the op has only in some opsets. */
export type Attribute = string | { readonly name: string; readonly since?: number; readonly before?: number };

/** Positions among a node's inputs. Use a function if they depend on the opset or on an attribute. */
export type Positions = readonly number[] | ((node: OnnxNode) => readonly number[]);

export const positionsAt = (node: OnnxNode, positions: Positions): readonly number[] =>
  typeof positions === "function" ? positions(node) : positions;

/** Returns the slots that the output or input at `position` takes its dtype from. The first that holds floats is used. */
type DTypeSources = (node: GraphNode, position: number) => readonly (Slot | undefined)[];

interface OpSchema {
  /** The opset that introduced the op, and the latest opset whose definition this code implements. */
  readonly opsets: readonly [first: number, last: number];
  /** The attributes that the op reads. One in neither this list nor the next is rejected, as it could change the result. */
  readonly attributes?: readonly Attribute[];
  /** Attributes that are accepted because they cannot change the result. */
  readonly ignoredAttributes?: readonly Attribute[];
  /** The inputs that must be present; by default the first. `"all"` means every input of a variadic op. */
  readonly requiredInputs?: Positions | "all";
  /** The inputs whose values decide the shape of a result. A small constant that feeds one is not a weight. */
  readonly shapeInputs?: Positions;
  /** Other inputs that configure the op, such as the bounds of a Clip. Their constants are not weights either. */
  readonly settingInputs?: Positions;
  /** Whether the result depends only on the shape of the input. */
  readonly readsOnlyShape?: boolean;
  /** The inputs that may be constants of under 8 bits. They arrive as bytes with a `PackedLayout`. */
  readonly packedInputs?: readonly number[];
  /** The inputs in which 16-bit floats arrive as they are, instead of as float32. */
  readonly unwidenedInputs?: readonly number[];
  /**
   * An op computes 16-bit floats in float32, so the importer must be told which results are 16-bit in the model. This
   * lists, for each output, the input whose dtype it has. An output without an entry keeps the dtype that the op
   * returned. By default every output has the dtype of the first float input.
   */
  readonly dtypesFrom?: readonly (number | undefined)[] | DTypeSources;
}

/** An ordinary op, from tensors to tensors. */
export interface TensorOpRecord extends OpSchema {
  readonly run: OnnxOp;
}

/** An op that has subgraphs, or that takes or returns sequences or optionals. */
export interface ValueOpRecord extends OpSchema {
  /** Like `dtypesFrom`, for the inputs of its body. By default each follows the node's input at the same position. */
  readonly bodyDTypesFrom?: DTypeSources;
  readonly runOnValues: ValueOp;
}

/** An op that draws random numbers. */
export interface RandomOpRecord extends OpSchema {
  readonly draw: (key: Tensor, inputs: readonly Tensor[], node: OnnxNode) => Tensor;
}

export type OpRecord = TensorOpRecord | RandomOpRecord | ValueOpRecord;
