import type { Expr } from "../loops/expr.ts";
import type { WgslWriter } from "./writer.ts";

/** How the threads of a workgroup divide into teams, each of which shares a reduction. */
export interface Teams {
  readonly size: number;
  /** The number of teams in a workgroup. */
  readonly count: number;
  /**
   * Whether a team is consecutive threads. Otherwise the teams are interleaved, and consecutive threads are in
   * different teams.
   */
  readonly adjacent: boolean;
  /** Set when the parts are combined by subgroup operations. The team is then the whole workgroup. */
  readonly subgroups?: boolean;
}

/** A smaller workgroup would leave part of a warp idle. */
export const MIN_SUBGROUP_TEAM = 32;

/** Declares `lane`, a thread's place in its team, and `team`, the number of that team in the dispatch. */
export function placeInTeam(w: WgslWriter, { size, count, adjacent }: Teams): { lane: Expr; team: Expr } {
  const lane = w.named(w.let(adjacent ? `thread % ${size}i` : `thread / ${count}i`, "lane"));
  const inGroup = adjacent ? `thread / ${size}i` : `thread % ${count}i`;
  return { lane, team: w.named(w.let(`group * ${count}i + ${inGroup}`, "team")) };
}

export const describeTeam = ({ size, subgroups }: Teams): string =>
  size === 1 ? "a thread" : `${size} threads${subgroups ? " in subgroups" : ""}`;
