import type { Graph } from "../../compiler/ir/graph.ts";
import type { UnsupportedFeatures } from "../../compiler/passes/pipeline.ts";
import type { Sharding } from "../../formats/export/stablehlo/sharding.ts";

/** A format that `export` writes. */
export interface Writer {
  readonly unsupported: UnsupportedFeatures;
  /** The file for a graph that `prepareForExport` has readied. */
  write(graph: Graph, sharding?: Sharding): Promise<Uint8Array | string>;
}

/** By the name that `--to` takes. Each imports its code when it runs. */
export const WRITERS: Readonly<Record<string, Writer>> = {
  onnx: {
    unsupported: { complex: true },
    write: async (graph) => (await import("../../formats/export/onnx/write.ts")).writeOnnx(graph),
  },
  stablehlo: {
    unsupported: { barrier: false },
    write: async (graph, sharding) =>
      (await import("../../formats/export/stablehlo/write.ts")).writeStableHlo(graph, sharding),
  },
};
