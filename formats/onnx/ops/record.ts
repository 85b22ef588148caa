import type { Tensor } from "../../../library/core/tensor.ts";
import type { Slot, Step } from "../graph.ts";
import type { ValueOp } from "../values.ts";
import type { OnnxNode, OnnxOp } from "./node.ts";

/** The name of an attribute, or one that the op has only in some opsets. */
export type Attribute = string | { readonly name: string; readonly since?: number; readonly before?: number };

/** Positions among a node's inputs. A function serves where they depend on the opset or on an attribute. */
export type Positions = readonly number[] | ((node: OnnxNode) => readonly number[]);

export const positionsAt = (node: OnnxNode, positions: Positions): readonly number[] =>
  typeof positions === "function" ? positions(node) : positions;

/** The values whose dtype the output or input at `position` has. The first that holds floats counts. */
export type DTypeSources = (step: Step, position: number) => readonly (Slot | undefined)[];

interface OpSchema {
  /** The first opset of its domain that has the op, and the last whose definition of it the code follows. */
  readonly opsets: readonly [first: number, last: number];
  /** The attributes that it reads. One that is in neither list is refused, as it could change the result. */
  readonly attributes?: readonly Attribute[];
  /** The attributes that cannot change its result here. */
  readonly ignoredAttributes?: readonly Attribute[];
  /** The inputs that it cannot do without; by default the first. `"all"` is every input of a variadic op. */
  readonly requiredInputs?: Positions | "all";
  /** The inputs whose values decide the shape of a result. A small constant that they come from is not a weight. */
  readonly shapeInputs?: Positions;
  /** Other inputs that are settings and not data, as the bounds of a Clip are. They are not weights either. */
  readonly settingInputs?: Positions;
  /** Whether its result is known once the shape of its input is. */
  readonly readsOnlyShape?: boolean;
  /** The inputs that may be constants of under 8 bits, which come as bytes with a `Packing`. */
  readonly packedInputs?: readonly number[];
  /** Ops get 16-bit floats as float32, except in these inputs. */
  readonly unwidenedInputs?: readonly number[];
  /**
   * A float32 result may stand for 16-bit floats. This gives, for each output, the input whose dtype it has in the model;
   * an output without one keeps the dtype that the op gave it. By default every output follows the first float input.
   */
  readonly dtypesFrom?: readonly (number | undefined)[] | DTypeSources;
}

/** All that is known of an op on tensors. */
export interface TensorOpRecord extends OpSchema {
  readonly run: OnnxOp;
}

/** All that is known of an op that has subgraphs, or that takes or gives sequences or optionals. */
export interface ValueOpRecord extends OpSchema {
  /** Where the inputs of its body get their dtypes; by default each from the node's input at the same position. */
  readonly bodyDTypesFrom?: DTypeSources;
  readonly runOnValues: ValueOp;
}

/** All that is known of an op that draws random numbers. */
export interface RandomOpRecord extends OpSchema {
  readonly draw: (key: Tensor, inputs: readonly Tensor[], node: OnnxNode) => Tensor;
}

export type OpRecord = TensorOpRecord | RandomOpRecord | ValueOpRecord;
