import type { TensorData } from "../../runtime/arrays.ts";
import type { Signature } from "../../runtime/manifest.ts";
import type { AttributeSchema, Attributes } from "./attributes.ts";
import { type Condition, Conditions } from "./conditions.ts";
import { symbolsOf } from "./dim.ts";
import type { OpKind } from "./kinds.ts";
import type { Location } from "./location.ts";
import { namedConstants, printGraph } from "./text/printer.ts";
import type { OpTraits } from "./traits.ts";
import type { TensorType } from "./types.ts";

/** An SSA value: a parameter, or a result of the op that produces it. */
export interface Value {
  readonly type: TensorType;
  readonly producer?: Operation;
  /** The name of a parameter. */
  readonly name?: string;
}

export const typesOf = (values: readonly Value[]): TensorType[] => values.map((value) => value.type);

/** Where an op came from. Whatever a transform or a pass makes of an op inherits this. */
export interface Origin {
  readonly location?: Location;
  /** The enclosing `namedScope`s, joined by slashes. */
  readonly scope?: string;
}

/** Shared by every op that has none: a large graph is copied many times, and what it holds is the collector's work. */
export const NO_ATTRIBUTES: Attributes = {};
export const NO_REGIONS: readonly Graph[] = [];

export interface OperationOptions extends Origin {
  readonly attributes?: Attributes;
  readonly regions?: readonly Graph[];
}

export interface Operation extends Origin {
  readonly kind: OpKind;
  /** @internal Those of its kind. */
  readonly traits: OpTraits;
  readonly inputs: readonly Value[];
  readonly attributes: Attributes;
  /** Nested graphs. They see nothing but their parameters: what a region captures is an input of its op. */
  readonly regions: readonly Graph[];
  readonly results: readonly Value[];
}

export interface InferContext {
  readonly sizes: Conditions;
  readonly regions: readonly Graph[];
}

/** What the IR itself must know of an op. */
export interface OpSignature<A = Attributes> extends OpTraits {
  readonly name: OpKind;
  /** The number of inputs, or the least number where it varies. */
  readonly arity: number | { readonly atLeast: number };
  readonly regions?: number | { readonly atLeast: number };
  /** Whether the op may carry attributes beyond its schema. */
  readonly open?: boolean;
  readonly attributes: AttributeSchema<A>;
  /**
   * How an op without regions takes complex operands, if it does: `"whole"`, or, where this function of its attributes
   * holds, by doing the same to the real and to the imaginary parts. Its other rules then see only float32.
   */
  readonly complex?: "whole" | ((attributes: A) => boolean);
  /** The types of the results. Throws a coded error when the op does not apply. */
  infer(inputs: readonly TensorType[], attributes: A, context: InferContext): TensorType[];
}

/** The ops that a graph may hold, by kind. It takes any string, such as a word of IR text. */
export type Dialect = (kind: string) => OpSignature | undefined;

export interface GraphParts {
  readonly name: string;
  /** @internal The ops that it may hold. */
  readonly dialect: Dialect;
  readonly parameters: readonly Value[];
  readonly operations: readonly Operation[];
  readonly results: readonly Value[];
  readonly conditions: readonly Condition[];
  /** How the flat parameters and results nest for the caller. Without one, they do not. */
  readonly signature?: Signature;
  /** Set once a pass may have removed a `stop_gradient`, after which a derivative would be wrong. */
  readonly optimized?: boolean;
}

/** A function on tensors, in SSA form. Immutable; `String(graph)` is its IR text. */
export class Graph implements GraphParts {
  readonly name: string;
  /** @internal The ops that it may hold. */
  readonly dialect: Dialect;
  readonly parameters: readonly Value[];
  readonly operations: readonly Operation[];
  readonly results: readonly Value[];
  readonly conditions: readonly Condition[];
  readonly signature: Signature | undefined;
  readonly optimized: boolean;

  constructor(parts: GraphParts) {
    this.name = parts.name;
    this.dialect = parts.dialect;
    this.parameters = parts.parameters;
    this.operations = parts.operations;
    this.results = parts.results;
    this.conditions = parts.conditions;
    this.signature = parts.signature;
    this.optimized = parts.optimized ?? false;
  }

  /** The constants that the IR text gives by name, in the form that `parseIR` takes them. */
  get weights(): Record<string, TensorData> {
    return Object.fromEntries([...namedConstants(this).values()].map(({ name, tensor }) => [name, tensor]));
  }

  toString(): string {
    return printGraph(this);
  }
}

/** `graph`, to be called only where `conditions` hold as well. None of them may be false for all sizes. */
export function withConditions(graph: Graph, conditions: readonly Condition[]): Graph {
  if (conditions.length === 0) return graph;
  const merged = new Conditions();
  for (const condition of [...graph.conditions, ...conditions]) merged.assume(condition);
  return new Graph({ ...graph, conditions: merged.all });
}

/** The named sizes in the types of the parameters. */
export const namedSizesOf = ({ parameters }: GraphParts): string[] => [
  ...new Set(parameters.flatMap(({ type }) => type.shape.flatMap(symbolsOf))),
];
