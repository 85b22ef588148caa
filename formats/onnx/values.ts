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
  /** Set if a loop of a symbolic length has appended to the list: the items that it added, stacked along axis 0. */
  readonly appended: Tensor | undefined;

  constructor(items: readonly Tensor[], appended?: Tensor) {
    this.#items = items;
    this.appended = appended;
  }

  /** The items one by one, for which their number must be known. */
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

/** What passes between nodes. An optional is its element or `null`, and an input that is left out is `undefined`. */
export type OnnxValue = Tensor | Sequence | null | undefined;

/** A graph in an attribute, or the body of a function. */
export interface Subgraph {
  (inputs: readonly OnnxValue[]): OnnxValue[];
  /** Whether the output at one position is just the input at the other. */
  passesOn(input: number, output: number): boolean;
  /** Whether the output is the input, a sequence, with one item appended, and nothing else reads either. */
  appendsTo(input: number, output: number): boolean;
}

/** An op that has subgraphs, or takes or gives more than tensors. `graph` finds a subgraph by its attribute. */
export type ValueOp = (
  inputs: readonly OnnxValue[],
  node: OnnxNode,
  graph: (attribute: string) => Subgraph,
) => readonly OnnxValue[];

export type ValueOps = Readonly<Record<string, ValueOpRecord>>;

const kindOf = (value: OnnxValue): string =>
  value instanceof Tensor ? "a tensor" : value ? "a sequence" : value === null ? "an empty optional" : "missing";

export const asTensor = (value: OnnxValue, what: string): Tensor =>
  value instanceof Tensor ? value : fail("unsupported", `${what} must be a tensor, but it is ${kindOf(value)}.`);

export const asTensors = (values: readonly OnnxValue[], what: string): Tensor[] =>
  values.map((value) => asTensor(value, what));

export const asSequence = (value: OnnxValue): Sequence =>
  value instanceof Sequence ? value : fail("invalid-model", `It needs a sequence, but that is ${kindOf(value)}.`);

export const itemsOf = (value: OnnxValue): readonly Tensor[] => asSequence(value).items;
