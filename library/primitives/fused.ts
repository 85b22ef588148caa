import { hasBinaryen } from "../../compiler/codegen-wasm/binaryen/toolkit.ts";
import type { Dim } from "../../compiler/ir/dim.ts";
import { formatType, type TensorType } from "../../compiler/ir/types.ts";
import { currentTrace } from "../core/dispatch.ts";
import { isRecording } from "../core/recording.ts";
import type { Tensor } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { BoundedCache } from "../execution/bounded-cache.ts";
import { KERNEL_THRESHOLD } from "../execution/eager.ts";
import { type Executable, makeExecutable } from "../execution/executable.ts";
import { NamedSizes } from "../execution/named-sizes.ts";
import { filled } from "./pointwise.ts";

// Once its small calls have taken this many elements, a function has cost about as much time as compiling it does.
const HOT_ELEMENTS = 4 * KERNEL_THRESHOLD;

// Below this many elements a function is never compiled, and costs no look-up.
const LEAST_ELEMENTS = 128;

type Body = (...inputs: Tensor[]) => Tensor[];

const programs = new BoundedCache<{ elements: number; executable?: Executable }>(128, ({ executable }) =>
  executable?.release(),
);

function compile(types: readonly TensorType[], body: Body): Executable {
  const trace = new Trace("composite", "fused");
  return makeExecutable(
    trace.record(() => ({ results: body(...types.map((type) => trace.parameter(type))) })),
    {},
  );
}

/**
 * `body(...inputs)`. Outside any trace, a large or frequent call runs as one cached program for all lengths, so that passes
 * see its ops together. `key` must tell apart all that `body` closes over, which may be no tensor and no long size.
 * The ops of `body` must have the same results in a kernel as on the reference evaluator, which a sum of floats has not.
 */
export function fused(key: string, inputs: readonly Tensor[], body: Body): Tensor[] {
  if (currentTrace() || isRecording() || inputs.some(({ device }) => device !== "cpu")) return body(...inputs);
  const elements = Math.max(...inputs.map(({ size }) => size));
  if (elements < LEAST_ELEMENTS) return body(...inputs);
  const sizes = new NamedSizes(inputs.map(({ type }) => type));
  const types = inputs.map(({ type }) => sizes.inType(type));
  const program = programs.obtain(`${key} ${types.map(formatType)}`, () => ({ elements: 0 }));
  program.elements += elements;
  if ((elements < KERNEL_THRESHOLD && program.elements < HOT_ELEMENTS) || !hasBinaryen()) return body(...inputs);
  program.executable ??= compile(types, body);
  return program.executable(inputs);
}

/** A tensor without elements whose first size is `size`. It passes a size to `fused` that no other input has. */
export const sizeCarrier = (size: Dim): Tensor => filled([size, 0], 0, "int32");
