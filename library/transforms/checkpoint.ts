import type { Structure } from "../../runtime/manifest.ts";
import { checkFunction, checkOptions, type NoOptions } from "../core/arguments.ts";
import { currentContext, currentTrace } from "../core/dispatch.ts";
import { toTensor } from "../core/operands.ts";
import { isRecording } from "../core/tape-recording.ts";
import { Tensor } from "../core/tensor.ts";
import { Trace } from "../core/trace.ts";
import { flatten, unflattenLike } from "../core/trees.ts";
import { type AnyFunction, callSynchronously, functionName } from "./functions.ts";
import { wraps } from "./parameter-names.ts";

/**
 * Wraps `f` so that reverse mode saves only its inputs, and recomputes its intermediate values in the backward pass.
 */
export function checkpoint<F extends AnyFunction>(
  f: F,
  options?: NoOptions,
): (...args: Parameters<F>) => ReturnType<F> {
  checkFunction("checkpoint", f);
  checkOptions("checkpoint", options, []);
  return wraps(f, (...args: Parameters<F>) => {
    if (!currentTrace() && !isRecording()) return f(...args);
    const trace = new Trace("region", functionName(f));
    const leaves: unknown[] = [];
    let result: unknown = null;
    let structure: Structure = null;
    // The arguments become captures, like anything else that `f` uses. Arguments that are not tensors are passed
    // unchanged.
    const region = trace.record(() => {
      result = callSynchronously(f, args);
      structure = flatten(result, leaves);
      return { results: leaves.flatMap((leaf) => (leaf instanceof Tensor ? toTensor("checkpoint", leaf) : [])) };
    });
    const outputs = currentContext().apply("checkpoint", trace.captures, { regions: [region] });
    let next = 0;
    const computed = leaves.map((leaf) => (leaf instanceof Tensor ? outputs[next++] : leaf));
    return unflattenLike(result, structure, computed) as ReturnType<F>;
  });
}
