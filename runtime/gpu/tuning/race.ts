// Picks the fastest of some candidates, from times that are noisy. It knows nothing of WebGPU.

/** What is measured. Candidates are numbered from 0, which is the default. */
export interface Stopwatch {
  /** The milliseconds from submitting `runs` runs of `candidate` to hearing that they are done. */
  time(candidate: number, runs: number): Promise<number>;
}

// A batch of runs must outlast the wait for an empty submit many times over, but not hold up the frames of a page.
const BATCH = { leastMilliseconds: 4, latencies: 4, mostRuns: 1024 };
// Where an empty submit takes longer than this, the host only polls the GPU, and its times say nothing.
const LONGEST_LATENCY = 25;
// A rival may be many times slower than the default, and the system resets a GPU that is busy for about two seconds.
const LONGEST_RUN = 100;
const ROUNDS = 5;
// A rival must take less than this share of the default's time. It leaves the race at that multiple of it.
const MARGIN = { wins: 0.95, drops: 3 };

/** The least of a few times, since noise only ever adds to one. */
async function leastTime(stopwatch: Stopwatch, candidate: number, runs: number): Promise<number> {
  return Math.min(await stopwatch.time(candidate, runs), await stopwatch.time(candidate, runs));
}

/** The number of the fastest of `count` candidates, or `undefined` if they cannot be timed now. */
export async function race(stopwatch: Stopwatch, count: number): Promise<number | undefined> {
  const latency = await leastTime(stopwatch, 0, 0);
  if (latency > LONGEST_LATENCY) return undefined;
  const once = await leastTime(stopwatch, 0, 1);
  if (once > LONGEST_RUN) return undefined;

  const wanted = Math.max(BATCH.leastMilliseconds, BATCH.latencies * latency);
  let runs = 1;
  let batch = once;
  while (batch < wanted && runs < BATCH.mostRuns) {
    runs *= 2;
    batch = await leastTime(stopwatch, 0, runs);
  }

  let rivals: { candidate: number; least: number; wins: number }[] = [];
  for (let candidate = 1; candidate < count; candidate++) {
    // One run shows a hopeless rival before a whole batch of it is queued.
    if ((await leastTime(stopwatch, candidate, 1)) < MARGIN.drops * Math.max(once, BATCH.leastMilliseconds))
      rivals.push({ candidate, least: Infinity, wins: 0 });
  }

  // The candidates take turns, so that a GPU that speeds up or slows down favours none.
  let least = batch;
  for (let round = 0; round < ROUNDS && rivals.length > 0; round++) {
    const toBeat = await stopwatch.time(0, runs);
    least = Math.min(least, toBeat);
    for (const rival of rivals) {
      const time = await stopwatch.time(rival.candidate, runs);
      rival.least = Math.min(rival.least, time);
      if (time < toBeat) rival.wins++;
    }
    if (round > 0) rivals = rivals.filter((rival) => rival.least < MARGIN.drops * least);
  }
  const winners = rivals.filter((rival) => rival.wins > ROUNDS / 2 && rival.least < MARGIN.wins * least);
  return winners.sort((a, b) => a.least - b.least)[0]?.candidate ?? 0;
}
