import { NUMBER_DTYPE } from "../../compiler/ir/dtype.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import { atCallSite, fail } from "../../compiler/ir/location.ts";
import { inputsOf } from "../../compiler/kernels/manifest.ts";
import { interpret } from "../../compiler/ops/interpreter.ts";
import type { StaticType } from "../../compiler/ops/primitive.ts";
import type { CompilerOptions, Target } from "../../compiler/options.ts";
import { optimize } from "../../compiler/passes/pipeline.ts";
import { compileForWasm } from "../../compiler/pipeline.ts";
import type { TensorData } from "../../runtime/arrays.ts";
import { JittedFunction } from "../../runtime/jitted.ts";
import { checkedNumber } from "../../runtime/numbers.ts";
import { checkTensorSize } from "./data.ts";
import { onGpu } from "./gpu-executable.ts";
import { dataOf, storageOf, Tensor, tensorOf } from "./tensor.ts";

/** A graph of static shapes, ready to run. It takes a number where the graph has a number parameter. */
export type Executable = (inputs: readonly (Tensor | number)[]) => Tensor[];

function interpreted(source: Graph, options: CompilerOptions): Executable {
  const graph = optimize(source, options);
  const numbers = inputsOf(graph).filter(({ slot }) => slot.number);
  const asData = (input: Tensor | number): TensorData =>
    typeof input === "number" ? { dtype: NUMBER_DTYPE, shape: [], data: Float64Array.of(input) } : dataOf(input);
  return (inputs) => {
    for (const { slot } of numbers) checkedNumber(slot, inputs[slot.leaf] as number);
    // A result may share its data with an input, and that may be a typed array that the caller goes on to change.
    return interpret(graph, inputs.map(asData)).map((result) => tensorOf({ ...result, data: result.data.slice() }));
  };
}

function onWasm(graph: Graph, options: CompilerOptions): Executable {
  const compiled = new JittedFunction(compileForWasm(graph, options));
  const types = graph.results.map((result) => result.type);
  return (inputs) =>
    compiled
      .call(inputs.map((input) => (typeof input === "number" ? input : storageOf(input))))
      .map((storage, i) => new Tensor(types[i], storage));
}

const BACK_ENDS: Record<Target, (graph: Graph, options: CompilerOptions) => Executable> = {
  wasm: onWasm,
  webgpu: onGpu,
  interpreter: interpreted,
};

const isOnGpu = (input: Tensor | number): boolean => typeof input !== "number" && input.device === "webgpu";

/** Compiles for a target when it is first needed. Without one in `options`, that is the GPU if any input is there. */
export function makeExecutable(graph: Graph, options: CompilerOptions): Executable {
  for (const { type } of graph.results) checkTensorSize(type.dtype, (type as StaticType).shape);
  const compiled: Partial<Record<Target, Executable>> = {};
  return (inputs) =>
    atCallSite(() => {
      const resident = inputs.some(isOnGpu);
      const target = options.target ?? (resident ? "webgpu" : "wasm");
      if (resident && target !== "webgpu") {
        fail(
          "wrong-device",
          `${graph.name} runs on ${target}, but got a tensor that is on the GPU. Use await x.toCpu().`,
        );
      }
      compiled[target] ??= BACK_ENDS[target](graph, options);
      return compiled[target](inputs);
    });
}
