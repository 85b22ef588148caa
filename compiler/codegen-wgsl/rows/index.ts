import type { ProductKernel, ReductionKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { planRows } from "./emit.ts";
import { type RowsSchedule, rowsCandidates, rowsCost } from "./schedule.ts";

/**
 * A team of threads shares each row, and combines its parts in a tree or by subgroups. A team of one gives pooling.
 * It can run any product, with a team for each result.
 */
export const rows: WgslFamily<ReductionKernel | ProductKernel, RowsSchedule> = {
  name: "rows",
  kinds: ["reduction", "product"],
  candidates: (kernel, { target }) => rowsCandidates(kernel, target),
  cost: rowsCost,
  emit: (schedule, kernel) => [planRows(kernel, schedule)],
};
