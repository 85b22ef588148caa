import { addDims, type Dim, mulDims } from "../../compiler/ir/dim.ts";
import type { DType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { Tensor } from "../../library/core/tensor.ts";
import { np } from "../../library/namespaces.ts";
import type { OnnxNode } from "./ops/node.ts";
import type { ValueOpRecord } from "./ops/record.ts";

/** A list of tensors. */
export class Sequence {
  readonly #items: readonly Tensor[];
  /** The items that a loop with a symbolic trip count appended, stacked along axis 0. They follow `#items`. */
  readonly appended: Tensor | undefined;

  constructor(items: readonly Tensor[], appended?: Tensor) {
    this.#items = items;
    this.appended = appended;
  }

  /** The items as an array. Throws if their number is symbolic. */
  get items(): readonly Tensor[] {
    if (!this.appended) return this.#items;
    const advice = "Fix that size, with --dim or in the specs.";
    return fail("traced-value", `The length of its sequence must be a number, but it is ${this.length}. ${advice}`);
  }

  get length(): Dim {
    return addDims(this.#items.length, this.appended?.type.shape[0] ?? 0);
  }

  get dtype(): DType | undefined {
    return (this.#items[0] ?? this.appended)?.dtype;
  }

  /** The items stacked along a new axis 0. */
  stacked(): Tensor {
    if (!this.appended) return np.stack(this.#items);
    return this.#items.length === 0 ? this.appended : np.concatenate([np.stack(this.#items), this.appended]);
  }

  /** The items joined along their own `axis`. */
  concatenated(axis: number): Tensor {
    if (!this.appended) return np.concatenate(this.#items, { axis });
    const [count, ...shape] = this.appended.type.shape;
    const at = axis < 0 ? axis + shape.length : axis;
    if (shape[at] === undefined) fail("invalid-axis", `The axis ${axis} is outside a tensor of rank ${shape.length}.`);
    const joined = np.moveaxis(this.appended, 0, at).reshape(shape.with(at, mulDims(count, shape[at])));
    return np.concatenate([...this.#items, joined], { axis });
  }
}

/** A value on an edge of the graph. An optional is its element or `null`, and an omitted input is `undefined`. */
export type OnnxValue = Tensor | Sequence | null | undefined;

/** A graph in an attribute, such as the body of a Loop. Calling it runs or traces its nodes. */
export interface Subgraph {
  (inputs: readonly OnnxValue[]): OnnxValue[];
  /** Whether the subgraph returns input number `input` unchanged as output number `output`. */
  passesThrough(input: number, output: number): boolean;
  /** Whether the output is the input, a sequence, with one item appended, and nothing else reads either. */
  appendsTo(input: number, output: number): boolean;
}

/** An op that has subgraphs, or takes or returns sequences or optionals. `graph` looks up a subgraph by its attribute. */
export type ValueOp = (
  inputs: readonly OnnxValue[],
  node: OnnxNode,
  graph: (attribute: string) => Subgraph,
) => readonly OnnxValue[];

export type ValueOps = Readonly<Record<string, ValueOpRecord>>;

function kindOf(value: OnnxValue): string {
  if (value instanceof Tensor) return "a tensor";
  if (value) return "a sequence";
  return value === null ? "an empty optional" : "missing";
}

export const asTensor = (value: OnnxValue, what: string): Tensor =>
  value instanceof Tensor ? value : fail("unsupported", `${what} must be a tensor, but it is ${kindOf(value)}.`);

export const asTensors = (values: readonly OnnxValue[], what: string): Tensor[] =>
  values.map((value) => asTensor(value, what));

export const asSequence = (value: OnnxValue): Sequence =>
  value instanceof Sequence ? value : fail("invalid-model", `It needs a sequence, but that is ${kindOf(value)}.`);

export const itemsOf = (value: OnnxValue): readonly Tensor[] => asSequence(value).items;
