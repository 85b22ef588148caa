import { fail } from "../../compiler/ir/location.ts";
import { Tensor } from "../../library/core/tensor.ts";
import type { OnnxNode } from "./ops/node.ts";
import type { ValueOpRecord } from "./ops/record.ts";

/** A list of tensors, whose length is known while tracing. */
export class Sequence {
  readonly items: readonly Tensor[];

  constructor(items: readonly Tensor[]) {
    this.items = items;
  }
}

/** What passes between nodes. An optional is its element or `null`, and an input that is left out is `undefined`. */
export type OnnxValue = Tensor | Sequence | null | undefined;

/** A graph in an attribute, or the body of a function. */
export interface Subgraph {
  (inputs: readonly OnnxValue[]): OnnxValue[];
  /** Whether the output at one position is just the input at the other. */
  passesOn(input: number, output: number): boolean;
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

export const itemsOf = (value: OnnxValue): readonly Tensor[] =>
  value instanceof Sequence ? value.items : fail("invalid-model", `It needs a sequence, but that is ${kindOf(value)}.`);
