// Reductions, with a team of threads for each row.
//
//   for each reduction
//     each thread:  for its share of the row:  total = combine(total, element)
//     the team combines its totals, in a tree or with subgroup operations
//   each thread:  for its share of the row:  store the results along the row
//   the first thread:  store the results that the row has one of
//
// A thread with at most 9 elements keeps them in registers, so softmax and layer norm read memory once. A team of one
// thread needs no barrier, and wins for short rows, as in pooling, or when there are enough rows to fill the GPU. The
// family can also run any product, with a team for each result, so it is the fallback for those that no other family
// takes.

import type { ProductKernel, ReductionKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { planRows } from "./emit.ts";
import { type RowsSchedule, rowsCandidates, rowsCost } from "./schedule.ts";

export const rows: WgslFamily<ReductionKernel | ProductKernel, RowsSchedule> = {
  name: "rows",
  kinds: ["reduction", "product"],
  candidates: (kernel, { target }) => rowsCandidates(kernel, target),
  cost: rowsCost,
  emit: (schedule, kernel) => [planRows(kernel, schedule)],
};
