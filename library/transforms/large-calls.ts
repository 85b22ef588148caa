import { hasBinaryen } from "../../compiler/codegen-wasm/binaryen/toolkit.ts";
import type { Dim } from "../../compiler/ir/dim.ts";
import { currentTrace } from "../core/dispatch.ts";
import type { Tensor } from "../core/tensor.ts";
import { KERNEL_THRESHOLD } from "../execution/eager.ts";
import { jit } from "./jit.ts";

/**
 * Wraps `body` so that a large eager call runs under `jit`. Op by op, it would compile a kernel for each op and store
 * every intermediate result. `work` is about how many elements the call computes. `settings` are plain data, and each
 * new value recompiles.
 */
export function jitWhenLarge<Operands extends Record<string, Tensor | undefined>, Settings, Result>(
  body: (operands: Operands, settings: Settings) => Result,
): (work: Dim, operands: Operands, settings: Settings) => Result {
  let compiled: typeof body | undefined;
  return (work, operands, settings) => {
    if (currentTrace() || (work as number) < KERNEL_THRESHOLD || !hasBinaryen()) return body(operands, settings);
    compiled ??= jit(body, { staticArgnums: 1 }) as unknown as typeof body;
    return compiled(operands, settings);
  };
}
