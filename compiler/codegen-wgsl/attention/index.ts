// Attention in one dispatch, with an online softmax, so no score is ever stored. A workgroup takes a few queries of
// one head, and its threads split their keys.
//
//   each thread:  for each key in its slice
//     if score > peak:  scale total and sums by exp(peak - score);  peak = score
//     total += exp(score - peak);  sums += exp(score - peak) * value
//   the slices of a query agree on one peak, and add up their totals and sums in workgroup memory
//
// The loop over keys has no barrier. A single query gets all the threads of its workgroup, so the same code serves a
// prompt and one token. No key is skipped. The candidates differ only in their threads and queries for each
// workgroup.

import type { AttentionKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { planAttention } from "./emit.ts";
import { type AttentionSchedule, attentionCandidates, attentionCost } from "./schedule.ts";

export const attention: WgslFamily<AttentionKernel, AttentionSchedule> = {
  name: "attention",
  kinds: ["attention"],
  candidates: (kernel, { target }) => attentionCandidates(kernel, target),
  cost: attentionCost,
  emit: (schedule, kernel) => [planAttention(kernel, schedule)],
};
