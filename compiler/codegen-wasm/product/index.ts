import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitProduct } from "./emit.ts";
import { prepackingOf } from "./prepacking.ts";
import { describeProduct, type ProductSchedule, productCandidates, productCost, productThreshold } from "./schedule.ts";
import { windowCost } from "./window-cost.ts";

/** Matmul and convolution as register tiles over packed panels. */
export const product: WasmFamily<ProductKernel, ProductSchedule> = {
  name: "product",
  kinds: ["product"],
  candidates: productCandidates,
  cost: (schedule, sizeOf) => productCost(schedule, sizeOf) + windowCost(schedule, sizeOf),
  threshold: productThreshold,
  describe: describeProduct,
  emit: (schedule, kernel, { e, work, packed }) => emitProduct(e, kernel, schedule, work, packed),
  prepacking: prepackingOf,
};
