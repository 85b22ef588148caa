// Autotuning of matmul tiles. The best tile shape depends on the processor and the engine, so a module with large
// products contains a family of tiles, and reads which one to use from a word at the bottom of its memory. All tiles
// give the same bits, so timing them can change only speed.
//
// An engine starts a function in baseline code, and optimises it in the background after it has run for a while. So the
// tiles are timed in a few short rounds, further and further apart, each just before a call that is made anyway. A tile
// is judged by the best speed that it has shown.

/** A family of tiles in a module. */
export interface TileFamily {
  /** The name of the export that runs a fixed product with the selected tile. It takes the address of scratch space. */
  readonly probe: string;
  /** The word of memory that holds the index of the selected tile. It is in the margin, which is never allocated. */
  readonly word: number;
  /** How many tiles there are. The first is used until another has proved faster. */
  readonly count: number;
}

/** Milliseconds, as `performance.now` gives them. */
export type Clock = () => number;

/** The pause after each round but the last, in milliseconds. */
const PAUSES = [5, 15, 45, 135, 400];
// A limit for the whole process. Programs that are dropped before their last round would otherwise never end the
// probing.
const MAX_ROUNDS = 24;

// A sample spans at least this time, and this many ticks: a browser rounds its clock, and shifts each tick at random.
const SAMPLE = { milliseconds: 0.25, ticks: 10, maxRuns: 256 };
const COARSEST_TICK = 0.15;

// A tile must beat the first by this much, which noise seldom does.
const MIN_GAIN = 1.03;

/** Returns the resolution of `clock`, or `Infinity` if it does not advance while code runs, as in workerd. */
function resolutionOf(clock: Clock): number {
  let least = Infinity;
  let last = clock();
  for (let reads = 0, ticks = 0; reads < 20_000 && ticks < 3; reads++) {
    const now = clock();
    if (now > last) {
      least = Math.min(least, now - last);
      ticks++;
    }
    last = now;
  }
  return least;
}

/** How many times in a millisecond `run` runs. */
function speedOf(run: () => void, clock: Clock, milliseconds: number): number {
  const start = clock();
  for (let runs = 1; ; runs++) {
    run();
    const elapsed = clock() - start;
    if (elapsed >= milliseconds || runs === SAMPLE.maxRuns) return elapsed > 0 ? runs / elapsed : 0;
  }
}

/** The measurements of one family of tiles, shared by all instances in the process. */
export class TileChoice {
  /** The number of the fastest tile so far. */
  tile = 0;
  /** Set once nothing more is to be timed. */
  settled = false;
  readonly #speeds: number[] = [];
  #rounds = 0;
  #tick: number | undefined;

  /** Times each of `count` tiles once. */
  round(count: number, run: (tile: number) => void, clock: Clock): void {
    this.#tick ??= resolutionOf(clock);
    if (this.#tick > COARSEST_TICK) {
      this.settled = true;
      return;
    }
    const milliseconds = Math.max(SAMPLE.milliseconds, SAMPLE.ticks * this.#tick);
    const speeds = this.#speeds;
    for (let tile = 0; tile < count; tile++) {
      const speed = speedOf(() => run(tile), clock, milliseconds);
      speeds[tile] = Math.max(speeds[tile] ?? 0, tile === 0 ? speed * MIN_GAIN : speed);
    }
    this.tile = speeds.indexOf(Math.max(...speeds));
    this.settled = ++this.#rounds >= MAX_ROUNDS;
  }
}

const choices = new Map<string, TileChoice>();

/** Returns the process-wide measurements for the family named `key`. */
function tileChoice(key: string): TileChoice {
  if (!choices.has(key)) choices.set(key, new TileChoice());
  return choices.get(key) as TileChoice;
}

/** An AudioWorklet has no clock. */
const hostClock = (): Clock | undefined => globalThis.performance && (() => performance.now());

/** Schedules the timing rounds of one instance. The engine optimises each instance's code separately. */
export class TileProbe {
  readonly #choice: TileChoice;
  readonly #count: number;
  readonly #clock: Clock | undefined;
  #rounds = 0;
  #due: number | undefined;

  constructor(choice: TileChoice, count: number, clock = hostClock()) {
    this.#choice = choice;
    this.#count = count;
    this.#clock = clock;
  }

  /**
   * Returns the tile for the next call, after running a round if one is due. The first call never waits for a round.
   */
  next(run: (tile: number) => void): number {
    const choice = this.#choice;
    const clock = this.#clock;
    if (choice.settled || !clock) return choice.tile;
    if (this.#due === undefined) {
      this.#due = 0;
    } else if (clock() >= this.#due) {
      choice.round(this.#count, run, clock);
      if (this.#rounds === PAUSES.length) choice.settled = true;
      else this.#due = clock() + PAUSES[this.#rounds++];
    }
    return choice.tile;
  }
}

/** Returns a function that selects the tile. Call it before each run, with the memory and scratch space of that run. */
export function tileSetter(
  { probe, word, count }: TileFamily,
  exports: WebAssembly.Exports,
  hasRelaxedTiles: boolean,
): (words: Uint32Array, scratch: number) => void {
  const rounds = new TileProbe(tileChoice(hasRelaxedTiles ? `${probe}, replaced` : probe), count);
  return (words, scratch) => {
    words[word] = rounds.next((tile) => {
      words[word] = tile;
      (exports[probe] as (scratch: number) => void)(scratch);
    });
  };
}
