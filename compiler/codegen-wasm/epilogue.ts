import type { ProductKernel } from "../kernels/kernel.ts";
import { type Expr, isWideType, reachable } from "../loops/expr.ts";
import type { Loop } from "../loops/loops.ts";
import { storeRoots } from "../loops/routine.ts";
import { emitStores } from "./accesses.ts";
import type { WasmEmitter } from "./emitter.ts";
import { emitLoop, type LoopRange } from "./loops.ts";
import { bodyCost, stepsFor } from "./nest/schedule.ts";

/**
 * Emits the epilogue of a product: its stores, along `loop` or a `subrange` of it, with `sum` as the value of the
 * product.
 */
export function emitEpilogue(
  e: WasmEmitter,
  { result, stores }: Pick<ProductKernel, "result" | "stores">,
  sum: Expr,
  loop: Loop,
  subrange?: LoopRange,
): void {
  const cost = bodyCost(reachable(stores.flatMap(storeRoots)), stores, loop.variable, true);
  const steps = stepsFor(loop, cost, isWideType(result.type));
  e.withReplacements(new Map([[result, sum]]), () => emitLoop(e, loop, steps, () => emitStores(e, stores), subrange));
}
