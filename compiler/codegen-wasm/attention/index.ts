import type { AttentionKernel } from "../../kernels/kernel.ts";
import type { WasmFamily } from "../family.ts";
import { emitPacked } from "./packed.ts";
import {
  type AttentionSchedule,
  attentionCandidates,
  attentionCost,
  attentionThreshold,
  describeAttention,
} from "./schedule.ts";
import { emitStreamed } from "./streamed.ts";

/** Attention a few rows at a time, so that its scores stay in the cache. */
export const attention: WasmFamily<AttentionKernel, AttentionSchedule> = {
  name: "attention",
  kinds: ["attention"],
  candidates: attentionCandidates,
  cost: attentionCost,
  threshold: attentionThreshold,
  describe: describeAttention,
  emit: (schedule, kernel, { e, work }) =>
    schedule.method === "packed" ? emitPacked(e, kernel, schedule, work) : emitStreamed(e, kernel, schedule.rows, work),
};
