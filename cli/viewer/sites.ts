import { Graph, type Operation, type Value } from "../../compiler/ir/graph.ts";
import type { Location } from "../../compiler/ir/location.ts";
import type { Kernel } from "../../compiler/kernels/kernel.ts";

/** Follows ops through the compiler by their `location`, which every pass hands on. */
export class Sites {
  /** The traced op of each site. */
  readonly operations: Operation[] = [];
  /** The graph to compile: a copy in which no two ops share a location. */
  readonly graph: Graph;
  readonly #numbers = new Map<Location | undefined, number>();

  constructor(traced: Graph) {
    this.graph = this.#copy(traced, false);
  }

  of(op: Operation): number | undefined {
    return this.#numbers.get(op.location);
  }

  /** The sites in each of `kernels`: those of its ops, and of the constants and views that it reads through. */
  inKernels(kernels: readonly Kernel[]): number[][] {
    const placed = new Set(kernels.flatMap(({ ops }) => ops));
    return kernels.map((kernel) => {
      const ops = new Set(kernel.ops);
      for (const { inputs } of ops) {
        for (const { producer } of inputs)
          if (producer?.regions.length === 0 && !placed.has(producer)) ops.add(producer);
      }
      return [...new Set([...ops].flatMap((op) => this.of(op) ?? []))];
    });
  }

  /** Where `inherits`, an op without a location is left to take that of the op around it. */
  #copy(graph: Graph, inherits: boolean): Graph {
    const copies = new Map<Value, Value>();
    const copyOf = (value: Value): Value => copies.get(value) ?? value;
    const operations = graph.operations.map((op) => {
      const position = op.location?.position;
      const location = op.location || !inherits ? { ...op.location, position } : undefined;
      if (location) this.#numbers.set(location, this.operations.push(op) - 1);
      const handsOn = inherits || op.kind === "composite" || position !== undefined;
      const regions = op.regions.map((region) => this.#copy(region, handsOn));
      const results: Value[] = [];
      const producer = { ...op, inputs: op.inputs.map(copyOf), regions, results, location };
      for (const result of op.results) results.push({ ...result, producer });
      for (const [i, result] of op.results.entries()) copies.set(result, results[i]);
      return producer;
    });
    return new Graph({ ...graph, operations, results: graph.results.map(copyOf) });
  }
}
