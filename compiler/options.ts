import type { GpuCapabilities } from "../runtime/gpu/manifest.ts";
import { fail } from "./ir/location.ts";
import type { WeightChannels } from "./passes/encodings/channels.ts";
import type { Quantization, QuantizationReport } from "./passes/encodings/quantize.ts";
import type { PassDump } from "./passes/pass.ts";
import type { TargetFeatures } from "./target.ts";

export const TARGETS = ["wasm", "webgpu", "interpreter"] as const;

export type Target = (typeof TARGETS)[number];

/** The targets that code is generated for. */
export type CompiledTarget = Exclude<Target, "interpreter">;

export const QUANTIZATIONS: readonly Quantization[] = ["int4", "int8", "float16"];

export type { Quantization, QuantizationReport };

/** Ways to look inside a compiled function. Each costs nothing while it is off. */
export interface DebugOptions {
  /** Prints the results of every kernel. */
  readonly printOutputs?: boolean;
  /** Fails the call when a kernel reads a NaN or an infinity. */
  readonly checkInputNumerics?: boolean;
  /** Fails the call when a kernel writes a NaN or an infinity. */
  readonly checkOutputNumerics?: boolean;
  /** Fails the call at the first op that makes a NaN from operands that have none. */
  readonly findNaN?: boolean;
  /** Leaves ops on constants to be computed in each call. */
  readonly disableConstantFolding?: boolean;
}

export const DEBUG_OPTION_NAMES = [
  "printOutputs",
  "checkInputNumerics",
  "checkOutputNumerics",
  "findNaN",
  "disableConstantFolding",
] as const satisfies readonly (keyof DebugOptions)[];

/** The options that `jit` and `compile` share. */
export interface CompilerOptions {
  /** Where the function runs. The default is `"wasm"`; for `jit`, `"webgpu"` if an argument is there. */
  readonly target?: Target;
  /** Allows rewrites that hold for real numbers but not for floats, such as `x / 3` to `x * (1 / 3)`. */
  readonly fastMath?: boolean;
  /** Drops every `checkNumerics`, and every assertion and print of `debug`. */
  readonly removeChecks?: boolean;
  /** Gives the same bits on every host, by leaving out relaxed SIMD. It has no effect on WebGPU. */
  readonly deterministic?: boolean;
  /** How many threads share large kernels on wasm. The default is 1. For more, `jit` needs `await initThreads(n)` first. */
  readonly threads?: number;
  /** Called on compiling, with the graph as it was traced and then after each pass. */
  readonly dump?: (step: PassDump) => void;
  /** Stops a call that is still in a loop after this many milliseconds, with the code `timeout`. */
  readonly timeout?: number;
  readonly debug?: DebugOptions;
}

/** The user's options, plus those that only tracefuse's own callers set. */
export interface BuildOptions extends CompilerOptions {
  /**
   * The parameters whose memory the function may overwrite. Each maps to the one result that may reuse it, or to
   * `"any"`.
   */
  readonly donated?: ReadonlyMap<number, number | "any">;
  /** Set where a run that fails a check must leave the donated parameters as they were. */
  readonly rollsBack?: boolean;
  /** Set when the inputs are typed arrays and not tensors, so the program must round its 16-bit float inputs itself. */
  readonly rawInputs?: boolean;
  /** Whether the caller waits for the results, so that a GPU can read back the sizes that depend on data. */
  readonly awaitsResults?: boolean;
  /** The optional features that the host is known to have. */
  readonly features?: Partial<TargetFeatures>;
  /** The GPU that will run the program. Without it, the code runs on every GPU. */
  readonly device?: GpuCapabilities;
  /** Set where the program holds the only copy of its weights, so that storing 16-bit floats in 16 bits saves memory. */
  readonly compactWeights?: boolean;
  /** Shared by the programs of one artefact, so that they encode a weight alike. */
  readonly weightChannels?: WeightChannels;
  readonly quantize?: Quantization;
  /** Called for each function with a report of what `quantize` did. */
  readonly onQuantized?: (report: QuantizationReport) => void;
}

export const COMPILER_OPTION_NAMES = [
  "target",
  "threads",
  "removeChecks",
  "deterministic",
  "fastMath",
  "timeout",
  "dump",
  "debug",
] as const;

// The limit comes from the ticket in `runtime/threads/worker.ts`, which has to hold the number of a kernel's pieces.
const MAX_THREADS = 64;

export const THREAD_COUNTS = `a whole number from 1 to ${MAX_THREADS}`;

export const isThreadCount = (count: number): boolean => Number.isInteger(count) && count >= 1 && count <= MAX_THREADS;

export function checkCompilerOptions(caller: string, options: CompilerOptions): void {
  const { dump, target, timeout } = options;
  if (target !== undefined && !TARGETS.includes(target)) {
    const known = TARGETS.map((name) => `"${name}"`).join(" or ");
    fail("invalid-option", `The target of ${caller} must be ${known}, but got ${JSON.stringify(target)}.`);
  }
  if (dump !== undefined && typeof dump !== "function") {
    fail("invalid-option", `The option dump of ${caller} must be a function, as in ({ text }) => console.log(text).`);
  }
  if (options.threads !== undefined && !isThreadCount(options.threads)) {
    fail("invalid-option", `The option threads of ${caller} must be ${THREAD_COUNTS}.`);
  }
  if (timeout !== undefined && !(Number.isFinite(timeout) && timeout > 0)) {
    fail("invalid-option", `The option timeout of ${caller} must be a finite number of milliseconds, above 0.`);
  }
  for (const flag of ["removeChecks", "deterministic", "fastMath"] as const) {
    if (options[flag] === undefined || typeof options[flag] === "boolean") continue;
    fail("invalid-option", `The option ${flag} of ${caller} must be true or false.`);
  }
}
