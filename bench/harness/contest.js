import { EngineProcess } from "./engine-process.js";
import { ProcessGroup } from "./process-group.js";
import { secondsPerCall } from "./statistics.js";

/** A peer's variant that is this many times slower than its best one gets no further turns. */
const HOPELESS = 2;

export const runsOn = (workload, engine) => workload.engines?.includes(engine.name) ?? !engine.separate;

/** Runs workloads on engines, each engine in its own process, and only one of them at any moment. */
export class Contest {
  #processes;
  #rounds;

  constructor(engines, { rounds, ...engineOptions }) {
    this.#processes = engines.map(
      (engine) => new (engine.separate ? ProcessGroup : EngineProcess)(engine, engineOptions),
    );
    this.#rounds = rounds;
  }

  /**
   * Returns one entry for each variant of each engine: its timed `batches` and, on WebGPU, its `counts`, or the `error`
   * that stopped it.
   */
  async run(workload) {
    const entries = [];
    const entrants = this.#processes.filter(({ engine }) => runsOn(workload, engine));
    for (const child of entrants) entries.push(...(await enter(child, workload)));

    // Short turns, so that a busy spell on the machine falls on all engines alike.
    for (let round = 0; round < this.#rounds; round++) {
      const due = round === 0 ? entries : entries.filter((entry) => isContender(entry, entries));
      for (const entry of due) {
        await attempt(entry, async () => entry.batches.push(...(await entry.child.request("time", entry.variant))));
      }
    }
    for (const entry of entries) await attempt(entry, () => entry.child.request("recheck", entry.variant));
    return { workload, entries };
  }

  close() {
    for (const child of this.#processes) child.close();
  }
}

async function enter(child, workload) {
  const entry = (variant) => ({ child, engine: child.engine, variant, batches: [] });
  try {
    const entries = (await child.request("open", workload.name)).map(entry);
    for (const each of entries) {
      await attempt(each, async () => {
        each.counts = await child.request("warmUp", each.variant);
      });
    }
    return entries;
  } catch (error) {
    return [{ ...entry(""), error: error.message }];
  }
}

async function attempt(entry, action) {
  if (entry.error) return;
  try {
    await action();
  } catch (error) {
    entry.error = error.message;
  }
}

/** Whether an entry's time can still end up in the table. */
function isContender(entry, entries) {
  const siblings = entries.filter(({ engine, error }) => engine === entry.engine && !error);
  return entry.engine.role !== "peer" || secondsPerCall(entry) < HOPELESS * Math.min(...siblings.map(secondsPerCall));
}
