import { Graph, type Operation, type Value } from "../../compiler/ir/graph.ts";
import type { Location } from "../../compiler/ir/location.ts";
import type { Kernel } from "../../compiler/kernels/kernel.ts";

/** The ops of `kernel`, and the constants and other ops that it reads and that are in no kernel. */
function opsUsedBy(kernel: Kernel, kernelCounts: ReadonlyMap<Operation, number>): Operation[] {
  const ops = new Set(kernel.ops);
  for (const { inputs } of ops) {
    for (const { producer } of inputs) {
      if (producer?.regions.length === 0 && !kernelCounts.has(producer)) ops.add(producer);
    }
  }
  return [...ops];
}

/**
 * Numbers the traced ops, and follows them through the compiler. Each gets a `location` object of its own. Every pass
 * gives that object to the ops that it makes of the op, so its identity tells which traced op a later one came from.
 */
export class Sites {
  /** The traced op of each site. */
  readonly operations: Operation[] = [];
  /** The graph to compile: a copy in which no two ops share a location. */
  readonly graph: Graph;
  readonly #siteOfLocation = new Map<Location | undefined, number>();
  #count = 0;

  constructor(traced: Graph) {
    this.graph = this.#copy(traced, false);
  }

  of(op: Operation): number | undefined {
    return this.#siteOfLocation.get(op.location);
  }

  /**
   * The sites in each of `kernels`: those of the ops that it computes, and of the constants and views that it reads.
   *
   *     const a = x.add(1);   // kernel 0
   *     const b = y.add(1);   // kernel 1
   *
   * The two constants are merged into one, which has the site of the first. That site must not count for kernel 1. So a
   * constant or a shared view counts only if it was an operand of the kernel's ops in the traced graph.
   */
  inKernels(kernels: readonly Kernel[]): number[][] {
    const allOps = kernels.flatMap(({ ops }) => ops);
    const kernelCounts = new Map<Operation, number>();
    for (const op of allOps) kernelCounts.set(op, (kernelCounts.get(op) ?? 0) + 1);
    const computed = this.#sitesOf(allOps.filter(({ traits }) => !traits.view));

    return kernels.map((kernel) => {
      const used = [...this.#sitesOf(opsUsedBy(kernel, kernelCounts))];
      const own = this.#sitesOf(kernel.ops.filter((op) => !op.traits.view || kernelCounts.get(op) === 1));
      if (own.size === 0) return used;
      const related = this.#withTracedOperands(own, computed);
      return used.filter((site) => related.has(site));
    });
  }

  #sitesOf(ops: readonly Operation[]): Set<number> {
    return new Set(ops.flatMap((op) => this.of(op) ?? []));
  }

  /** `sites`, their operands in the traced graph, and so on. The search does not enter `excluded`. */
  #withTracedOperands(sites: ReadonlySet<number>, excluded: ReadonlySet<number>): Set<number> {
    const found = new Set(sites);
    for (const site of found) {
      for (const { producer } of this.operations[site].inputs) {
        const operand = producer && this.of(producer);
        if (operand !== undefined && !excluded.has(operand)) found.add(operand);
      }
    }
    return found;
  }

  /** With `inherits`, an op that has no location gets none, so that it takes that of the enclosing op when it is inlined. */
  #copy(graph: Graph, inherits: boolean): Graph {
    const copies = new Map<Value, Value>();
    const copyOf = (value: Value): Value => copies.get(value) ?? value;
    const operations = graph.operations.map((op) => {
      const position = op.location?.position;
      const location = op.location || !inherits ? { ...op.location, position } : undefined;
      if (location) this.#siteOfLocation.set(location, this.#count++);
      const regionsInherit = inherits || op.kind === "composite" || position !== undefined;
      const regions = op.regions.map((region) => this.#copy(region, regionsInherit));
      const results: Value[] = [];
      const producer = { ...op, inputs: op.inputs.map(copyOf), regions, results, location };
      for (const result of op.results) results.push({ ...result, producer });
      for (const [i, result] of op.results.entries()) copies.set(result, results[i]);
      const site = this.of(producer);
      if (site !== undefined) this.operations[site] = producer;
      return producer;
    });
    return new Graph({ ...graph, operations, results: graph.results.map(copyOf) });
  }
}
