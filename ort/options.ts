import type { Env, InferenceSession } from "onnxruntime-common";
import { TracefuseError } from "../runtime/errors.ts";
import type { ModelPort } from "../runtime/manifest.ts";
import type { CompileSettings } from "./model-compiler.ts";

// Reads the options of a session. Those that are not named here tune ONNX Runtime's insides, and do nothing.

export type SessionOptions = InferenceSession.SessionOptions;

export interface ProviderChoice {
  readonly target: CompileSettings["target"];
  readonly device?: GPUDevice;
}

const TARGETS = new Map<unknown, ProviderChoice["target"]>([
  ["wasm", "wasm"],
  ["cpu", "wasm"],
  ["webgpu", "webgpu"],
]);

// The most that a module can be compiled for.
const MAX_THREADS = 64;

function refuse(reason: string): never {
  throw new TracefuseError("invalid-option", reason);
}

/** The execution providers to try, in order. Like ONNX Runtime, it skips those that it does not have. */
export function providersOf({ executionProviders = [] }: SessionOptions): ProviderChoice[] {
  if (!Array.isArray(executionProviders)) refuse('executionProviders must be an array, such as ["wasm"].');
  if (executionProviders.length === 0) return [{ target: "wasm" }];
  const configs = executionProviders.map((config) => (typeof config === "string" ? { name: config } : Object(config)));
  const choices = new Map<string, ProviderChoice>();
  for (const { name, device } of configs) {
    const target = TARGETS.get(name);
    if (target && !choices.has(target)) choices.set(target, { target, device });
  }
  if (choices.size > 0) return [...choices.values()];
  const asked = configs.map(({ name }) => JSON.stringify(name)).join(", ");
  return refuse(`No available backend found: the execution providers are wasm, cpu and webgpu, not ${asked}.`);
}

function checkedCount(name: string, count: unknown): number {
  if (Number.isSafeInteger(count) && (count as number) >= 0) return count as number;
  return refuse(`${name} must be a whole number that is not negative, but is ${String(count)}.`);
}

/** How many threads the options ask for. 0 leaves the choice to the host. */
export function requestedThreads({ intraOpNumThreads }: SessionOptions, env: Env): number {
  const own = checkedCount("intraOpNumThreads", intraOpNumThreads ?? 0);
  return Math.min(own || checkedCount("env.wasm.numThreads", env.wasm.numThreads ?? 0), MAX_THREADS);
}

export function fixedSizesOf({ freeDimensionOverrides = {} }: SessionOptions): Record<string, number> {
  if (typeof freeDimensionOverrides !== "object") refuse("freeDimensionOverrides must be an object of sizes, by name.");
  return Object.fromEntries(
    Object.entries(freeDimensionOverrides ?? {}).map(([name, size]) => [
      name,
      checkedCount(`The size "${name}" in freeDimensionOverrides`, size),
    ]),
  );
}

/** For each of `outputs`, whether it is to stay on the GPU. */
export function staysOnGpu(
  { preferredOutputLocation: preferred }: SessionOptions,
  outputs: readonly ModelPort[],
): boolean[] {
  return outputs.map(({ name }) => {
    const location = (typeof preferred === "string" ? preferred : preferred?.[name]) ?? "cpu";
    if (!["cpu", "cpu-pinned", "gpu-buffer"].includes(location)) {
      refuse(`The preferredOutputLocation of "${name}" must be "cpu" or "gpu-buffer", but is "${location}".`);
    }
    return location === "gpu-buffer";
  });
}

/** Refuses the options that cannot be ignored, because a program would notice. */
export function checkSupported({ optimizedModelFilePath }: SessionOptions): void {
  if (!optimizedModelFilePath) return;
  throw new TracefuseError("unsupported", "optimizedModelFilePath is not supported: there is no optimized ONNX model.");
}

/** The `logSeverityLevel` of a warning. */
const WARNING = 2;

export const showsWarnings = ({ logSeverityLevel }: SessionOptions, { logLevel }: Env): boolean =>
  logSeverityLevel === undefined ? logLevel !== "error" && logLevel !== "fatal" : logSeverityLevel <= WARNING;
