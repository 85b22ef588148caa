// A matrix times one vector or a few, as when a model decodes one token. A team of threads shares a few results.
//
//   each thread:  for its share of the depth, a run of terms at a time
//     load a `vec4` of the matrix, and decode it in registers
//     sums[vector, column] += vector[terms] · matrix[terms, column]
//   the team adds up its sums, and runs the epilogue
//
// It wins for up to about 8 vectors, which would leave most of a tile of `tiles` empty. Memory decides its speed, so
// it reads the matrix in whole `vec4`s and never stages it in workgroup memory. `../register-tile.ts` writes the
// code.

import type { ProductKernel } from "../../kernels/kernel.ts";
import type { WgslFamily } from "../family.ts";
import { copyCount, planRegisterTile } from "../register-tile.ts";
import { describeTeam } from "../teams.ts";
import { type MatvecSchedule, matvecCandidates, matvecCost } from "./schedule.ts";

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
