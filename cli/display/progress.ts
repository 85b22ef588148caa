import type { Phases } from "../../compiler/ir/phases.ts";
import { note } from "../report.ts";

// A compilation that is over sooner than this says nothing.
const QUIET_MILLISECONDS = 3000;

/** Does all of `phases`, and says now and then that `activity` goes on. */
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
