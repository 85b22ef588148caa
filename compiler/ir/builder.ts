import type { Signature } from "../../runtime/manifest.ts";
import type { Attributes } from "./attributes.ts";
import { Conditions, formatCondition } from "./conditions.ts";
import { isDataCondition } from "./data-sizes.ts";
import { NUMBER_DTYPE } from "./dtype.ts";
import {
  type Dialect,
  Graph,
  type InferContext,
  NO_ATTRIBUTES,
  NO_REGIONS,
  type Operation,
  type OperationOptions,
  type OpSignature,
  type Value,
} from "./graph.ts";
import type { OpKind } from "./kinds.ts";
import { checkLimit, LIMITS, UNROLLING_ADVICE } from "./limits.ts";
import { fail } from "./location.ts";
import { memoized } from "./maps.ts";
import { isComplexType, type TensorType } from "./types.ts";

function checkCount(name: string, what: string, expected: OpSignature["arity"], count: number): void {
  if (typeof expected === "number" ? count === expected : count >= expected.atLeast) return;
  const needed = typeof expected === "number" ? expected : `at least ${expected.atLeast}`;
  fail("invalid-argument", `${name} takes ${needed} ${what}, but got ${count}.`);
}

/** Checks an op's operands and attributes against its signature, and returns the types of its results. */
export function inferTypes(
  op: OpSignature,
  inputs: readonly TensorType[],
  attributes: Attributes,
  context: InferContext,
): TensorType[] {
  const { name } = op;
  checkCount(name, "operands", op.arity, inputs.length);
  checkCount(name, "regions", op.regions ?? 0, context.regions.length);
  for (const key in op.attributes) {
    if (op.attributes[key].accepts(attributes[key])) continue;
    const got = attributes[key] === undefined ? "it is missing" : `got ${String(attributes[key])}`;
    fail(
      "invalid-argument",
      `The attribute "${key}" of ${name} must be ${op.attributes[key].description}, but ${got}.`,
    );
  }
  for (const key in attributes) {
    if (!op.open && !Object.hasOwn(op.attributes, key)) fail("invalid-argument", `${name} has no attribute "${key}".`);
  }
  const byParts = op.complex !== "whole" && !op.regions && inputs.some(isComplexType);
  const results = byParts ? inferByParts(op, inputs, attributes, context) : op.infer(inputs, attributes, context);
  if (results.some(isNumberType) || (name !== "convert" && inputs.some(isNumberType))) {
    fail("unsupported-dtype", `${name} cannot compute on a JavaScript number. Convert it first.`);
  }
  for (const type of results) checkComputedRank(name, type);
  return results;
}

function checkComputedRank(name: string, { shape }: TensorType): void {
  if (shape.length > LIMITS.computedRank) {
    fail("limit-exceeded", `A computed value may have ${LIMITS.computedRank} axes, but ${name} has ${shape.length}.`);
  }
}

interface RegionSize {
  /** The number of ops, including those of nested regions. A region that several ops share counts once for each. */
  operations: number;
  /** How deeply regions nest. It is 1 for a region that contains no others. */
  depth: number;
}

const measureRegion: (graph: Graph) => RegionSize = memoized((graph: Graph) => {
  const size = { operations: graph.operations.length, depth: 1 };
  for (const { regions } of graph.operations) {
    for (const { operations, depth } of regions.map(measureRegion)) {
      size.operations += operations;
      size.depth = Math.max(size.depth, depth + 1);
    }
  }
  return size;
});

/** Infers an op on complex operands as if they were float32. The op must treat the real and imaginary parts alike. */
function inferByParts(
  op: OpSignature,
  inputs: readonly TensorType[],
  attributes: Attributes,
  context: InferContext,
): TensorType[] {
  if (typeof op.complex !== "function" || !op.complex(attributes)) {
    fail("dtype-mismatch", `${op.name} is not defined for complex64.`);
  }
  if (inputs.some(({ dtype }) => dtype === "float32")) {
    fail("dtype-mismatch", `${op.name} needs operands of one dtype, but got complex64 and float32.`);
  }
  const parts = inputs.map(
    (type): TensorType => (isComplexType(type) ? { dtype: "float32", shape: type.shape } : type),
  );
  return op.infer(parts, attributes, context).map(({ shape }) => ({ dtype: "complex64", shape }));
}

const isNumberType = (type: TensorType): boolean => type.dtype === NUMBER_DTYPE;

/** Appends ops to a graph, inferring their types. */
export class GraphBuilder {
  /** What type inference has assumed about named sizes. These become the graph's `conditions`. */
  readonly sizes = new Conditions();
  readonly dialect: Dialect;
  readonly #name: string;
  readonly #parameters: Value[] = [];
  readonly #operations: Operation[] = [];
  /** The number of ops added so far, including those in their regions. */
  #size = 0;

  constructor(name: string, dialect: Dialect) {
    this.#name = name;
    this.dialect = dialect;
  }

  addParameter(type: TensorType, name?: string): Value {
    checkComputedRank("a parameter", type);
    const parameter = { type, name };
    this.#parameters.push(parameter);
    return parameter;
  }

  signatureOf(kind: OpKind): OpSignature {
    return this.dialect(kind) ?? fail("invalid-argument", `There is no op named "${kind}".`);
  }

  /** The types that the results of an op would have. */
  inferTypes(
    kind: OpKind,
    inputs: readonly Value[],
    { attributes = NO_ATTRIBUTES, regions = NO_REGIONS }: OperationOptions,
  ): TensorType[] {
    const types = inputs.map((input) => input.type);
    return inferTypes(this.signatureOf(kind), types, attributes, { sizes: this.sizes, regions });
  }

  /** Appends an op and returns its results. A caller that knows their types passes `inferred` to skip inference. */
  addOperation(
    kind: OpKind,
    inputs: readonly Value[],
    options: OperationOptions = {},
    inferred?: readonly TensorType[],
  ): Value[] {
    const { attributes = NO_ATTRIBUTES, regions = NO_REGIONS, location, scope } = options;
    this.#checkLimits(regions, options);
    const types = inferred ?? this.inferTypes(kind, inputs, options);
    const traits = this.signatureOf(kind);
    for (const { conditions } of regions) {
      for (const condition of conditions) {
        // A region's conditions move up to this graph, except one on a data size: a loop or branch checks that itself,
        // and only if the region runs.
        if (traits.control && isDataCondition(condition)) continue;
        if (!this.sizes.assume(condition)) fail("shape-mismatch", `${kind} needs ${formatCondition(condition)}.`);
      }
    }
    const results = new Array<Value>(types.length);
    const producer: Operation = { kind, traits, inputs, attributes, regions, results, location, scope };
    for (let i = 0; i < types.length; i++) results[i] = { type: types[i], producer };
    this.#operations.push(producer);
    return results;
  }

  #checkLimits(regions: readonly Graph[], { location }: OperationOptions): void {
    for (const region of regions) {
      const { operations, depth } = measureRegion(region);
      checkLimit(depth, LIMITS.traceNesting, () => `Loops, branches and calls nest ${depth} deep`, "", location);
      this.#size += operations;
    }
    if (++this.#size <= LIMITS.operations) return;
    checkLimit(
      this.#size,
      LIMITS.operations,
      () => `${this.#name} has grown to ${this.#size} ops`,
      UNROLLING_ADVICE,
      location,
    );
  }

  finalize(results: readonly Value[], signature?: Signature): Graph {
    return new Graph({
      name: this.#name,
      dialect: this.dialect,
      parameters: [...this.#parameters],
      operations: [...this.#operations],
      results,
      conditions: this.sizes.all,
      signature,
    });
  }
}
