import type { Location } from "../../compiler/ir/location.ts";
import type { Phases } from "../../compiler/ir/phases.ts";
import { TracefuseError } from "../../runtime/errors.ts";

// A pause costs up to 4 ms in a browser, so work runs for several times that long between pauses.
const SLICE_MILLISECONDS = 20;

/** Runs `phases`, pausing so that the host's timers and events can abort `signal`. The error points at `location`. */
export async function finishUnlessAborted<T>(phases: Phases<T>, signal: AbortSignal, location: Location): Promise<T> {
  function check(): void {
    if (!signal.aborted) return;
    const { reason } = signal;
    const detail = typeof reason === "string" ? reason : reason?.message;
    const message = `compile was aborted by its signal${typeof detail === "string" && detail ? `: ${detail}` : "."}`;
    throw Object.assign(new TracefuseError("aborted", message, location.position), { cause: reason });
  }

  try {
    for (;;) {
      check();
      const end = Date.now() + SLICE_MILLISECONDS;
      let step = phases.next();
      while (!step.done && !signal.aborted && Date.now() < end) step = phases.next();
      await new Promise((resolve) => setTimeout(resolve));
      check();
      if (step.done) return step.value;
    }
  } finally {
    phases.return(undefined as T);
  }
}
