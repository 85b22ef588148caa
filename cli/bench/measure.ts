import { type Graph, namedSizesOf } from "../../compiler/ir/graph.ts";
import { pathOf } from "../../compiler/ir/names.ts";
import { formatType } from "../../compiler/ir/types.ts";
import { buffersRead, buffersWritten } from "../../compiler/kernels/kernel.ts";
import { bufferType, sourceLines } from "../../compiler/kernels/print.ts";
import { flopsOf } from "../../compiler/kernels/work.ts";
import type { Buffer } from "../../compiler/loops/expr.ts";
import type { CompilerOptions, Target } from "../../compiler/options.ts";
import { type Inputs, makeExecutable } from "../../library/execution/executable.ts";
import { randomInputs } from "../inputs/random.ts";
import { refuse } from "../report.ts";
import { startThreads } from "../threads.ts";
import { gpuRunner } from "./gpu.ts";
import { type Bound, type Memory, type Profiler, type Runner, sum, type TimingMethod } from "./runner.ts";
import { wasmRunner } from "./wasm.ts";

export interface BenchOptions extends CompilerOptions {
  /** One for each parameter. The default is seeded random values. */
  readonly inputs?: Inputs;
  readonly profile?: boolean;
  /** About how many milliseconds to measure for. */
  readonly duration?: number;
  readonly device?: GPUDevice;
}

/** One kernel's part in one call of the function. */
export interface KernelProfile {
  /** Its number in the `kernels` stage. */
  readonly kernel: number;
  /** Over all its calls. */
  readonly milliseconds: number;
  readonly share: number;
  readonly calls: number;
  /** Over all its calls; `null` where that depends on the data. */
  readonly flops: number | null;
  readonly gflopsPerSecond: number | null;
  /** On wasm: whether it is bound by arithmetic or by memory, and the fraction of that peak rate which it reaches. */
  readonly limit: { readonly by: Bound["by"]; readonly share: number } | null;
  readonly ops: readonly string[];
  readonly lines: readonly string[];
  readonly reads: readonly string[];
  readonly writes: readonly string[];
  readonly schedule: string;
}

export interface Benchmark {
  readonly name: string;
  readonly target: Target;
  readonly compileMilliseconds: number;
  readonly samples: number;
  readonly milliseconds: { readonly median: number; readonly min: number; readonly max: number };
  readonly memory?: Memory & { readonly peak: number };
  readonly clock?: TimingMethod;
  /** The slowest first. */
  readonly kernels?: readonly KernelProfile[];
}

const SAMPLES = { min: 5, max: 2000 };
// The fraction of the duration that is spent warming up.
const WARM_UP = 0.25;
// A short call is repeated until one sample takes this long.
const SAMPLE_MILLISECONDS = 0.5;

function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

async function collect<T>(duration: number, min: number, sample: () => T | Promise<T>): Promise<T[]> {
  const end = performance.now() + duration;
  const samples: T[] = [];
  while (samples.length < min || (samples.length < SAMPLES.max && performance.now() < end))
    samples.push(await sample());
  return samples;
}

async function timeCalls({ call }: Runner, duration: number): Promise<number[]> {
  let repeats = 1;
  const sample = async (): Promise<number> => {
    const start = performance.now();
    for (let i = 0; i < repeats; i++) {
      const pending = call();
      if (pending) await pending;
    }
    return (performance.now() - start) / repeats;
  };
  await collect(duration * WARM_UP, 2, async () => {
    if ((await sample()) * repeats < SAMPLE_MILLISECONDS) repeats *= 2;
  });
  return collect(duration, SAMPLES.min, sample);
}

async function profileKernels(
  { program, sample, scheduleOf, boundOf }: Profiler,
  duration: number,
): Promise<KernelProfile[]> {
  await collect(duration * WARM_UP, 2, sample);
  const samples = await collect(duration, SAMPLES.min, sample);
  const times = program.kernels.map((_, i) => median(samples.map(({ milliseconds }) => milliseconds[i])));
  const total = sum(times);
  const typeOf = (buffer: Buffer): string => formatType(bufferType(program, buffer));
  const profiles = program.kernels.map((kernel, i): KernelProfile => {
    const milliseconds = times[i];
    const calls = samples[0].calls[i];
    const each = flopsOf(kernel);
    const flops = typeof each === "number" ? each * calls : null;
    const bound = milliseconds > 0 ? boundOf?.(kernel) : undefined;
    return {
      kernel: i,
      milliseconds,
      share: total > 0 ? milliseconds / total : 0,
      calls,
      flops,
      gflopsPerSecond: flops && milliseconds > 0 ? flops / milliseconds / 1e6 : null,
      limit: bound ? { by: bound.by, share: (calls * bound.milliseconds) / milliseconds } : null,
      ops: kernel.ops.map(pathOf),
      lines: sourceLines(kernel.ops),
      reads: buffersRead(kernel).map(typeOf),
      writes: buffersWritten(kernel).map(typeOf),
      schedule: scheduleOf(kernel),
    };
  });
  return profiles.sort((a, b) => b.milliseconds - a.milliseconds);
}

function interpreterRunner(graph: Graph, inputs: Inputs, options: CompilerOptions): Runner {
  const executable = makeExecutable(graph, options);
  return {
    compileMilliseconds: 0,
    call: () => void executable(inputs),
    profiler: () => refuse("usage", "The interpreter has no kernels to profile. Use the target wasm or webgpu."),
  };
}

/** Refuses a graph that still has named sizes, since its time depends on them. */
export function checkSizesFixed(graph: Graph): void {
  const open = namedSizesOf(graph);
  if (open.length > 0)
    refuse("usage", `To be timed, ${graph.name} needs ${open.map((size) => `--dim ${size}=SIZE`).join(" ")}.`);
}

/** Times `graph`, whose sizes must be fixed. Kernels are profiled in separate calls, so as not to slow the timed ones. */
export async function benchmark(graph: Graph, options: BenchOptions = {}): Promise<Benchmark> {
  checkSizesFixed(graph);
  const { inputs = randomInputs(graph), profile, duration = 1000, device, ...compiler } = options;
  const { target = "wasm" } = compiler;
  const prepare = { wasm: wasmRunner, webgpu: gpuRunner, interpreter: interpreterRunner }[target];
  const runner = await prepare(graph, inputs, { ...compiler, threads: await startThreads(compiler) }, device);
  try {
    const { compileMilliseconds, memory } = runner;
    const profiler = profile ? runner.profiler() : undefined;
    const times = await timeCalls(runner, duration);
    return {
      name: graph.name,
      target,
      compileMilliseconds,
      samples: times.length,
      milliseconds: { median: median(times), min: Math.min(...times), max: Math.max(...times) },
      memory: memory && { peak: sum(Object.values(memory)), ...memory },
      ...(profiler && { clock: profiler.clock, kernels: await profileKernels(profiler, duration) }),
    };
  } finally {
    runner.close?.();
  }
}
