import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitQuantized } from "./emit.ts";
import { prepackingOf } from "./panels.ts";
import { describeQuantized, type QuantizedSchedule, quantizedCandidates, quantizedCost } from "./schedule.ts";

/** Products with constant weights of 4 or 8 bits, as integer dot products with activations that are rounded to int16 or int8. */
export const quantized: WasmFamily<ProductKernel, QuantizedSchedule> = {
  name: "quantized",
  kinds: ["product"],
  candidates: quantizedCandidates,
  cost: quantizedCost,
  describe: describeQuantized,
  emit: (schedule, kernel, body) => emitQuantized(kernel, schedule, body),
  prepacking: prepackingOf,
};
