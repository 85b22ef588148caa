import type { ProductKernel } from "../../kernels/kernel.ts";
import { asLoop } from "../../loops/loops.ts";
import type { WasmFamily } from "../family.ts";
import { emitWinograd } from "./emit.ts";
import { describeWinograd, type WinogradSchedule, winogradCandidates, winogradCost } from "./schedule.ts";
import { emitWinogradWeights } from "./weights.ts";

/** A 3 × 3 convolution with constant weights, in Winograd's tiles, which take fewer multiplications. */
export const winograd: WasmFamily<ProductKernel, WinogradSchedule> = {
  name: "winograd",
  kinds: ["product"],
  candidates: winogradCandidates,
  cost: winogradCost,
  describe: describeWinograd,
  emit: (schedule, kernel, { e, work, packed }) => emitWinograd(e, kernel, schedule, work, packed),
  prepacking: (schedule) => ({
    factor: schedule.weights,
    name: `winograd ${schedule.form.side}`,
    loops: [schedule.features, schedule.channels, ...schedule.axes.map(({ tap }) => asLoop(tap))],
    bytes: schedule.packedBytes,
    // The guard takes the plain sum where a tile may be inaccurate.
    keepsPlain: true,
    emit: (e, packed) => emitWinogradWeights(e, schedule, packed),
  }),
};
