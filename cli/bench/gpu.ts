import { describeDispatches } from "../../compiler/codegen-wgsl/families.ts";
import { WgslBuild } from "../../compiler/codegen-wgsl/module.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import type { Kernel, Program } from "../../compiler/kernels/kernel.ts";
import type { CompilerOptions } from "../../compiler/options.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { storageOf } from "../../library/core/tensor.ts";
import type { Inputs } from "../../library/execution/executable.ts";
import { ARRAY_TYPES, storedLength } from "../../runtime/arrays.ts";
import { defaultDevice } from "../../runtime/gpu/default-device.ts";
import { Gpu, gpuBytes } from "../../runtime/gpu/device.ts";
import { GpuSession } from "../../runtime/gpu/session.ts";
import type { PassSelector } from "../../runtime/gpu/submission.ts";
import type { TensorSlot } from "../../runtime/manifest.ts";
import { checkedNumber } from "../../runtime/numbers.ts";
import { evaluateSize, shapeOf } from "../../runtime/sizes.ts";
import { roundTripClock, timestampClock, withWaits } from "./gpu-clocks.ts";
import { NO_SIZES, noTimes, type Profiler, type Runner, sum } from "./runner.ts";

// Dawn otherwise rounds timestamps to 65 µs, which is longer than most kernels take.
const DAWN_FLAGS = ["disable-dawn-features=timestamp_quantization"];

const bytesOf = (slots: readonly TensorSlot[]): number =>
  sum(slots.map((slot) => gpuBytes(slot.dtype, storedLength(slot.dtype, shapeOf(slot, NO_SIZES)))));

/** `call` runs function 0, the plain one, or function 1, which waits for the GPU after each dispatch. */
function gpuProfiler(
  gpu: Gpu,
  program: Program,
  build: WgslBuild,
  call: (position: number, passFor?: PassSelector) => Promise<void>,
): Profiler {
  const stamped = gpu.device.features.has("timestamp-query");
  const clock = stamped ? timestampClock(gpu) : roundTripClock;
  const numbers = new Map(program.kernels.map((kernel, i) => [kernel, i]));
  // A kernel may be several dispatches, and any one of them counts its calls.
  const counters = new Set(new Map([...build.kernelOf].map(([step, kernel]) => [kernel, step])).values());
  return {
    program,
    clock: stamped ? "timestamps" : "round-trips",
    scheduleOf: (kernel) => describeDispatches(kernel, program),
    async sample() {
      const times = noTimes(numbers.size);
      for (const [step, milliseconds] of await clock((passFor) => call(stamped ? 0 : 1, passFor))) {
        const number = numbers.get(build.kernelOf.get(step) as Kernel) as number;
        times.milliseconds[number] += milliseconds;
        if (counters.has(step)) times.calls[number]++;
      }
      return times;
    },
  };
}

/** The inputs stay on the GPU, and the results are not downloaded. */
export async function gpuRunner(
  graph: Graph,
  leaves: Inputs,
  options: CompilerOptions,
  given?: GPUDevice,
): Promise<Runner> {
  const device = given ?? (await defaultDevice(["timestamp-query"], DAWN_FLAGS));
  const gpu = new Gpu(device);
  const start = performance.now();
  const program = programOf(graph, { ...options, target: "webgpu" });
  const build = new WgslBuild([program]);
  const [plain] = build.functions;
  const module = new GpuSession(gpu).load({
    code: build.code,
    constants: build.constants,
    weights: [...build.table.weights],
    functions: [plain, { ...plain, dispatches: withWaits(plain.dispatches) }],
  });
  await module.compiled;
  const compileMilliseconds = performance.now() - start;

  const inputs = plain.inputs.map((slot) => {
    const leaf = leaves[slot.leaf];
    const data =
      typeof leaf === "number" ? ARRAY_TYPES[slot.dtype].of(checkedNumber(slot, leaf)) : storageOf(leaf).view();
    return gpu.upload(slot.dtype, data);
  });
  async function call(position = 0, passFor?: PassSelector): Promise<void> {
    const { outputs, outcome } = module.call(position, inputs, NO_SIZES, [], passFor);
    const failure = await outcome;
    await device.queue.onSubmittedWorkDone();
    for (const output of outputs) gpu.release(output);
    if (failure) throw failure;
  }

  return {
    compileMilliseconds,
    memory: {
      weights: sum(build.constants.map(({ dtype, length }) => gpuBytes(dtype, length))),
      inputs: bytesOf(plain.inputs),
      outputs: bytesOf(plain.outputs),
      temporaries: sum(plain.slots.map((bytes) => evaluateSize(bytes, NO_SIZES))),
    },
    call,
    profiler: () => gpuProfiler(gpu, program, build, call),
    close: () => (given ? undefined : device.destroy()),
  };
}
