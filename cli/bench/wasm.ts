import { describeSchedule } from "../../compiler/codegen-wasm/families.ts";
import { withWasm } from "../../compiler/codegen-wasm/module.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import type { CompilerOptions } from "../../compiler/options.ts";
import { jittedModuleOf, programForThisHost } from "../../compiler/pipeline.ts";
import { storageOf } from "../../library/core/tensor.ts";
import type { Inputs } from "../../library/execution/executable.ts";
import { type JittedModule, loadJitted } from "../../runtime/jit/function.ts";
import { evaluateSize } from "../../runtime/sizes.ts";
import { layOutCall } from "../../runtime/wasm/frame.ts";
import { optimizing } from "./optimizing.ts";
import { measurePeakRates } from "./peak-rates.ts";
import { boundOf } from "./roofline.ts";
import { NO_SIZES, noTimes, type Profiler, type Runner, sum } from "./runner.ts";

/** Returns a function that calls `module`, whose code V8 has already optimised. */
function optimizedCall(module: JittedModule, inputs: Inputs, imports?: WebAssembly.ModuleImports) {
  const leaves = inputs.map((input) => (typeof input === "number" ? input : storageOf(input)));
  return optimizing(() => {
    const compiled = loadJitted(module, imports);
    // A call adds the sizes that it finds in the data.
    const sizes = new Map();
    const call = (): void => {
      for (const result of compiled.call(leaves, sizes)) result.dispose();
    };
    call();
    return call;
  });
}

export function wasmRunner(graph: Graph, inputs: Inputs, options: CompilerOptions): Runner {
  const start = performance.now();
  const program = programForThisHost(graph, options);
  const module = withWasm([program], (build) => jittedModuleOf(build, options));
  const compileMilliseconds = performance.now() - start;
  const layout = layOutCall(module.functions[0], NO_SIZES);
  const weightBytes = sum(module.weights.map(({ bytes }) => bytes));

  function profiler(): Profiler {
    const count = program.kernels.length;
    const { milliseconds, calls } = noTimes(count + 2);
    const last = new Float64Array(1);
    const tick = (number: number): void => {
      const now = performance.now();
      milliseconds[number] += now - last[0];
      calls[number]++;
      last[0] = now;
    };
    // The ordinary call has ended in time by now, so this one needs no limit.
    const unlimited = { ...program, manifest: { ...program.manifest, timeLimit: undefined } };
    const call = optimizedCall(
      withWasm([unlimited], (build) => jittedModuleOf(build, options), true),
      inputs,
      { tick },
    );
    const peakRates = measurePeakRates(program.target.features.relaxedSimd);
    let tickCost = Infinity;
    return {
      program,
      clock: "host",
      scheduleOf: (kernel) => describeSchedule(kernel, program),
      boundOf: (kernel) => boundOf(kernel, program, peakRates, weightBytes),
      sample() {
        milliseconds.fill(0);
        calls.fill(0);
        call();
        tickCost = Math.min(tickCost, milliseconds[count + 1]);
        return {
          milliseconds: milliseconds.slice(0, count).map((time, i) => Math.max(time - calls[i] * tickCost, 0)),
          calls: calls.slice(0, count),
        };
      },
    };
  }

  return {
    compileMilliseconds,
    memory: {
      weights: weightBytes,
      inputs: sum(layout.inputs.map(({ bytes }) => bytes)),
      outputs: sum(layout.outputs.map(({ bytes }) => bytes)),
      temporaries: evaluateSize(module.functions[0].scratch, NO_SIZES),
    },
    call: optimizedCall(module, inputs),
    profiler,
  };
}
