import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { copyCount, planRegisterTile } from "../register-tile.ts";
import { describeTeam } from "../teams.ts";
import { type MatvecSchedule, matvecCandidates, matvecCost } from "./schedule.ts";

/**
 * A matrix times one vector, or a few. Memory decides its speed, so the matrix is read once, a `vec4` at a time, and
 * decoded in registers. Each element of a vector serves several results.
 */
export const matvec: WgslFamily<ProductKernel, MatvecSchedule> = {
  name: "matvec",
  kinds: ["product"],
  candidates: (kernel, { target }) => matvecCandidates(kernel, target),
  cost: matvecCost,
  emit(schedule, kernel) {
    const { shape, outer, inner, teams } = schedule;
    const how = `${describeTeam(teams)} for each ${copyCount(outer)} results, ${copyCount(inner)} terms at a time`;
    return [planRegisterTile(kernel, schedule, `matrix-vector ${shape}, ${how}`)];
  },
};
