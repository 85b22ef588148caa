import type { Phases } from "../../compiler/ir/phases.ts";
import { note } from "../report.ts";

// Progress is printed this often, so a shorter compilation prints none.
const QUIET_MILLISECONDS = 3000;

/** Runs `phases` to the end, and prints the progress of `activity` every few seconds. */
export function withProgress<T>(activity: string, phases: Phases<T>, now = () => performance.now()): T {
  const start = now();
  let due = start + QUIET_MILLISECONDS;
  for (let done = 1; ; done++) {
    const step = phases.next();
    if (step.done) return step.value;
    if (now() < due) continue;
    note(`${activity}: ${done} steps done in ${Math.round((now() - start) / 1000)} s`);
    due = now() + QUIET_MILLISECONDS;
  }
}
