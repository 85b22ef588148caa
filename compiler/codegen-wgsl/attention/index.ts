import type { AttentionKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { planAttention } from "./emit.ts";
import { type AttentionSchedule, attentionCandidates, attentionCost } from "./schedule.ts";

/** Attention in one dispatch, with an online softmax. The threads of a query split its keys, and no score is stored. */
export const attention: WgslFamily<AttentionKernel, AttentionSchedule> = {
  name: "attention",
  kinds: ["attention"],
  candidates: (kernel, { target }) => attentionCandidates(kernel, target),
  cost: attentionCost,
  emit: (schedule, kernel) => [planAttention(kernel, schedule)],
};
