import type { Attributes } from "../../compiler/ir/attributes.ts";
import type { Graph } from "../../compiler/ir/graph.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import type { Context } from "../../compiler/tracing/context.ts";
import { eager } from "../execution/eager.ts";
import { isRecording, recordingOver } from "./recording.ts";
import type { Tensor } from "./tensor.ts";
import type { Trace } from "./trace.ts";

let innermost: Trace | undefined;

/** The trace that is recording, if any. */
export const currentTrace = (): Trace | undefined => innermost;

/** Where ops go now: to the innermost trace, or to be run at once, and in either case past the gradient tapes. */
export function currentContext(): Context<Tensor> {
  const context = innermost ?? eager;
  return isRecording() ? recordingOver(context) : context;
}

/** Calls `f` with its ops going to `trace`, or running at once if there is none. */
export function within<T>(trace: Trace | undefined, f: () => T): T {
  const saved = innermost;
  innermost = trace;
  try {
    return f();
  } finally {
    innermost = saved;
  }
}

/** Computes the primitive `kind` of complex `inputs` from their parts. It returns nothing for one that takes them whole. */
type ComplexArithmetic = (kind: OpKind, inputs: readonly Tensor[], attributes?: Attributes) => Tensor | undefined;

let onParts: ComplexArithmetic;

/** Complex arithmetic is written with the ops that call `apply`, so this file cannot import it. `install.ts` passes it in. */
export function setComplexArithmetic(arithmetic: ComplexArithmetic): void {
  onParts = arithmetic;
}

/** Runs or records a primitive of one result. Its operands must already have the dtypes that it wants. */
export function apply(
  kind: OpKind,
  inputs: readonly Tensor[],
  attributes?: Attributes,
  regions?: readonly Graph[],
): Tensor {
  const written = inputs[0]?.type.dtype === "complex64" && onParts(kind, inputs, attributes);
  return written || currentContext().apply(kind, inputs, { attributes, regions })[0];
}
