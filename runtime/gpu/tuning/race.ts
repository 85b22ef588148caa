// Picks the fastest of some candidates, from times that are noisy. It knows nothing of WebGPU.

/** What is measured. Candidates are numbered from 0, which is the default. */
export interface Stopwatch {
  /** Submits `runs` runs of `candidate`, and returns the milliseconds until they are reported done. */
  time(candidate: number, runs: number): Promise<number>;
}

// A batch of runs must take several times the latency of an empty submit, but must not delay a page's frames.
const BATCH = { minMilliseconds: 4, latencies: 4, maxRuns: 1024 };
// Where an empty submit takes longer than this, the host only polls the GPU, and its times say nothing.
const MAX_LATENCY_MILLISECONDS = 25;
// A rival may be many times slower than the default, and the system resets a GPU that is busy for about two seconds.
const MAX_RUN_MILLISECONDS = 100;
const ROUNDS = 5;
// To win, a rival must take less than `wins` times the default's time. It is dropped at `drops` times that time.
const MARGIN = { wins: 0.95, drops: 3 };

/** The shorter of two measurements, since noise only ever adds time. */
async function bestTime(stopwatch: Stopwatch, candidate: number, runs: number): Promise<number> {
  return Math.min(await stopwatch.time(candidate, runs), await stopwatch.time(candidate, runs));
}

/** The number of the fastest of `count` candidates, or `undefined` if they cannot be timed now. */
export async function race(stopwatch: Stopwatch, count: number): Promise<number | undefined> {
  const latency = await bestTime(stopwatch, 0, 0);
  if (latency > MAX_LATENCY_MILLISECONDS) return undefined;
  const once = await bestTime(stopwatch, 0, 1);
  if (once > MAX_RUN_MILLISECONDS) return undefined;

  const batchMilliseconds = Math.max(BATCH.minMilliseconds, BATCH.latencies * latency);
  let runs = 1;
  let batch = once;
  while (batch < batchMilliseconds && runs < BATCH.maxRuns) {
    runs *= 2;
    batch = await bestTime(stopwatch, 0, runs);
  }

  let rivals: { candidate: number; best: number; wins: number }[] = [];
  for (let candidate = 1; candidate < count; candidate++) {
    // One run shows a hopeless rival before a whole batch of it is queued.
    if ((await bestTime(stopwatch, candidate, 1)) < MARGIN.drops * Math.max(once, BATCH.minMilliseconds))
      rivals.push({ candidate, best: Infinity, wins: 0 });
  }

  // The candidates take turns, so that a GPU that speeds up or slows down favours none.
  let best = batch;
  for (let round = 0; round < ROUNDS && rivals.length > 0; round++) {
    const toBeat = await stopwatch.time(0, runs);
    best = Math.min(best, toBeat);
    for (const rival of rivals) {
      const time = await stopwatch.time(rival.candidate, runs);
      rival.best = Math.min(rival.best, time);
      if (time < toBeat) rival.wins++;
    }
    if (round > 0) rivals = rivals.filter((rival) => rival.best < MARGIN.drops * best);
  }
  const winners = rivals.filter((rival) => rival.wins > ROUNDS / 2 && rival.best < MARGIN.wins * best);
  return winners.sort((a, b) => a.best - b.best)[0]?.candidate ?? 0;
}
