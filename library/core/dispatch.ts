import type { Attributes } from "../../compiler/ir/attributes.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import type { Context } from "../../compiler/tracing/context.ts";
import { eager } from "../execution/eager.ts";
import { isRecording, withTapeRecording } from "./tape-recording.ts";
import type { Tensor } from "./tensor.ts";
import type { Trace } from "./trace.ts";

// Sends each op to the current context: the innermost trace, which records it, or `eager`, which runs it.

let innermost: Trace | undefined;

/** The trace that is recording, if any. */
export const currentTrace = (): Trace | undefined => innermost;

/** Returns the context that receives ops now. While a gradient tape is recording, the tape sees the ops too. */
export function currentContext(): Context<Tensor> {
  const context = innermost ?? eager;
  return isRecording() ? withTapeRecording(context) : context;
}

/** Calls `f` with its ops going to `trace`, or running eagerly if `trace` is undefined. */
export function withTrace<T>(trace: Trace | undefined, f: () => T): T {
  const saved = innermost;
  innermost = trace;
  try {
    return f();
  } finally {
    innermost = saved;
  }
}

/**
 * Computes a primitive of complex `inputs` from their real and imaginary parts. Returns undefined for a primitive that
 * takes complex operands directly.
 */
type ComplexArithmetic = (kind: OpKind, inputs: readonly Tensor[], attributes?: Attributes) => Tensor | undefined;

let complexArithmetic: ComplexArithmetic;

/** Complex arithmetic is written with the ops that call `apply`, so this file cannot import it. `install.ts` passes it in. */
export function setComplexArithmetic(arithmetic: ComplexArithmetic): void {
  complexArithmetic = arithmetic;
}

/**
 * Runs or records a primitive with one result. The operands must already have the dtypes that the primitive requires.
 */
export function apply(
  kind: OpKind,
  inputs: readonly Tensor[],
  attributes?: Attributes,
  regions?: readonly Graph[],
): Tensor {
  const expanded = inputs[0]?.type.dtype === "complex64" && complexArithmetic(kind, inputs, attributes);
  return expanded || currentContext().apply(kind, inputs, { attributes, regions })[0];
}
