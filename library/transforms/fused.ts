import { hasBinaryen } from "../../compiler/codegen-wasm/binaryen/toolkit.ts";
import type { Dim } from "../../compiler/ir/dim.ts";
import { currentTrace } from "../core/dispatch.ts";
import type { Tensor } from "../core/tensor.ts";
import { KERNEL_THRESHOLD } from "../execution/eager.ts";
import { jit } from "./jit.ts";

/**
 * `body`, which a large eager call runs as one compiled program. Op by op, it would compile a kernel for each and store
 * every intermediate result. `work` is about how many elements it computes. Each new value of `settings`, which are
 * plain data, compiles it again.
 */
export function fused<Operands extends Record<string, Tensor | undefined>, Settings, Result>(
  body: (operands: Operands, settings: Settings) => Result,
): (work: Dim, operands: Operands, settings: Settings) => Result {
  let compiled: typeof body | undefined;
  return (work, operands, settings) => {
    if (currentTrace() || (work as number) < KERNEL_THRESHOLD || !hasBinaryen()) return body(operands, settings);
    compiled ??= jit(body, { staticArgnums: 1 }) as unknown as typeof body;
    return compiled(operands, settings);
  };
}
