import type { Graph } from "../../compiler/ir/graph.ts";
import type { UnsupportedFeatures } from "../../compiler/passes/pipeline.ts";
import type { Sharding } from "../../formats/export/stablehlo/sharding.ts";

/** A format that `export` writes. */
export interface ExportWriter {
  readonly unsupported: UnsupportedFeatures;
  /** Returns the contents of the file. `graph` must come from `prepareForExport`. */
  write(graph: Graph, sharding?: Sharding): Promise<Uint8Array | string>;
}

/** The formats of `export --to`. Each imports its code only when it runs. */
export const WRITERS: Readonly<Record<string, ExportWriter>> = {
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
