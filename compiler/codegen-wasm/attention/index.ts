// Attention, a few queries at a time. Only those rows of scores exist at once, so they stay in the cache and the
// whole score matrix is never stored.
//
//   for each key head                            split among threads
//     for each tile of rows                      a row is one query of one head in the group
//       scores = queries × keys
//       softmax of each row, in place            rows.ts
//       result = scores × values
//
// There are two schedules. If the number of queries is symbolic, the kernel keeps both and picks at each call.
//
//   streamed   1 to 7 queries. Keys and values are read in place, once for up to four heads of a group.
//   packed     8 or more, which repay packing the keys and values of a head for the tiles of `product`. Hidden keys at
//              either end of a row are skipped.
//
// A key is skipped only if a bound on its score proves that its weight is exactly 0 (`skipping.ts`). So one rule
// serves windows, bool masks and additive masks, and a hidden NaN reaches the result as it does in the interpreter.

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
