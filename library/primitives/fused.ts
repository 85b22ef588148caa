import { hasBinaryen } from "../../compiler/codegen-wasm/binaryen/toolkit.ts";
import type { Dim } from "../../compiler/ir/dim.ts";
import { formatType, type TensorType } from "../../compiler/ir/types.ts";
import { currentTrace } from "../core/dispatch.ts";
import { isRecording } from "../core/tape-recording.ts";
import type { Tensor } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { KERNEL_THRESHOLD } from "../execution/eager.ts";
import { type Executable, makeExecutable } from "../execution/executable.ts";
import { LruCache } from "../execution/lru-cache.ts";
import { LongSizeNames } from "../execution/named-sizes.ts";
import { filled } from "./pointwise.ts";

// Compile a function once its small, uncompiled calls have taken this long in total, which is about what compiling
// costs.
const HOT_MILLISECONDS = 40;

// Below this many elements a function is never compiled, which also saves the cache lookup.
const MIN_ELEMENTS = 128;

type CompositeBody = (...inputs: Tensor[]) => Tensor[];

const programs = new LruCache<{ milliseconds: number; executable?: Executable }>(128, ({ executable }) =>
  executable?.release(),
);

function compile(types: readonly TensorType[], body: CompositeBody): Executable {
  const trace = new Trace("composite", "fused");
  return makeExecutable(
    trace.record(() => ({ results: body(...types.map((type) => trace.parameter(type))) })),
    {},
  );
}

/**
 * Calls `body(...inputs)`. A large or frequent eager call runs as one compiled program, so that passes can optimize
 * across its ops. The program is cached under `key` and serves all lengths.
 *
 * - `key` must identify everything that `body` closes over. That must not include a tensor or the size of a long axis.
 * - `body` must give the same results compiled as on the reference evaluator. A sum of floats does not.
 */
export function runFused(key: string, inputs: readonly Tensor[], body: CompositeBody): Tensor[] {
  if (currentTrace() || isRecording() || inputs.some(({ device }) => device !== "cpu")) return body(...inputs);
  const elements = Math.max(...inputs.map(({ size }) => size));
  if (elements < MIN_ELEMENTS) return body(...inputs);
  const sizes = new LongSizeNames(inputs.map(({ type }) => type));
  const types = inputs.map(({ type }) => sizes.inType(type));
  const program = programs.getOrCreate(`${key} ${types.map(formatType)}`, () => ({ milliseconds: 0 }));
  if ((elements >= KERNEL_THRESHOLD || program.milliseconds >= HOT_MILLISECONDS) && hasBinaryen()) {
    program.executable ??= compile(types, body);
    return program.executable(inputs);
  }
  const start = performance.now();
  const results = body(...inputs);
  program.milliseconds += performance.now() - start;
  return results;
}

/** Returns an empty tensor whose first size is `size`. Use it to pass `runFused` a size that no other input has. */
export const sizeCarrier = (size: Dim): Tensor => filled([size, 0], 0, "int32");
