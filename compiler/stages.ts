import { describeSchedule } from "./codegen-wasm/families.ts";
import { withWasm } from "./codegen-wasm/module.ts";
import { describeDispatches } from "./codegen-wgsl/families.ts";
import type { Graph } from "./ir/graph.ts";
import type { Program } from "./kernels/kernel.ts";
import { printProgram } from "./kernels/print.ts";
import type { CompilerOptions } from "./options.ts";
import { optimize } from "./passes/pipeline.ts";
import { compileCopyingForGpu, programOf } from "./pipeline.ts";

// The text of each stage of compilation, as `tracefuse ir --stage` prints it.

export const DUMP_STAGES = ["traced", "optimized", "kernels", "wat", "wgsl"] as const;

export type DumpStage = (typeof DUMP_STAGES)[number];

/** The text of the `kernels` stage, for a program that was compiled for `target`. */
export function printKernels(program: Program, target: CompilerOptions["target"]): string {
  const describe = target === "webgpu" ? describeDispatches : describeSchedule;
  return printProgram(program, (kernel) => describe(kernel, program));
}

const PRINTERS: Record<DumpStage, (graph: Graph, options: CompilerOptions) => string> = {
  traced: (graph) => String(graph),
  optimized: (graph, options) => String(optimize(graph, options)),
  kernels: (graph, options) => printKernels(programOf(graph, options), options.target),
  wat: (graph, options) =>
    withWasm([programOf(graph, { ...options, target: "wasm" })], ({ module }) => {
      module.shrink();
      return module.text();
    }),
  wgsl: (graph, options) => compileCopyingForGpu(graph, options).code,
};

/** Compiles `graph` as far as `stage`, and prints the result. */
export const stageText = (graph: Graph, stage: DumpStage, options: CompilerOptions): string =>
  PRINTERS[stage](graph, options);
