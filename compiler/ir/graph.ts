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

/** Where an op came from. The ops that a transform or a pass replaces it with inherit its origin. */
export interface Origin {
  readonly location?: Location;
  /** The enclosing `namedScope`s, joined by slashes. */
  readonly scope?: string;
}

/**
 * Ops without attributes or regions share these objects. Passes copy a graph many times, so this saves much garbage.
 */
export const NO_ATTRIBUTES: Attributes = {};
export const NO_REGIONS: readonly Graph[] = [];

export interface OperationOptions extends Origin {
  readonly attributes?: Attributes;
  readonly regions?: readonly Graph[];
}

export interface Operation extends Origin {
  readonly kind: OpKind;
  /** @internal The traits of this kind of op. */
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

/** The part of an op's record that the builder, the parser and the verifier need. `Primitive` adds the other rules. */
export interface OpSignature<A = Attributes> extends OpTraits {
  readonly name: OpKind;
  /** The number of operands. */
  readonly arity: number | { readonly atLeast: number };
  readonly regions?: number | { readonly atLeast: number };
  /** Whether the op may carry attributes beyond its schema. */
  readonly open?: boolean;
  readonly attributes: AttributeSchema<A>;
  /**
   * How the op takes complex operands. If this is left out it refuses them, unless it has regions.
   *
   * With `"whole"`, its rules handle complex64 themselves. A function says whether, with the given attributes, the op
   * does the same to the real and the imaginary parts. It is then applied to each part, and its rules see only float32.
   */
  readonly complex?: "whole" | ((attributes: A) => boolean);
  /** The types of the results. Throws a coded error when the op does not apply. */
  infer(inputs: readonly TensorType[], attributes: A, context: InferContext): TensorType[];
}

/** Looks up an op's record by name. It accepts any string, such as a word of IR text. */
export type Dialect = (kind: string) => OpSignature | undefined;

export interface GraphParts {
  readonly name: string;
  /** @internal The ops that it may hold. */
  readonly dialect: Dialect;
  readonly parameters: readonly Value[];
  readonly operations: readonly Operation[];
  readonly results: readonly Value[];
  readonly conditions: readonly Condition[];
  /** How the flat parameters and results nest into the caller's arrays and objects. Without it, nothing is nested. */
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

/** `graph` with more conditions on its sizes. The caller must not pass one that can never hold. */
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
