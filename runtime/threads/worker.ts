import { instantiate } from "../wasm/relaxed-tiles.ts";

/** How the caller and its workers agree on a job: the positions of the 32-bit words that they share, and their limits. */
export const PROTOCOL = {
  /** Changes whenever there is something new for the workers. It has a cache line to itself, as they spin on it. */
  bell: 0,
  /** The number of the running instance, shifted by `pieceBits`, and how many pieces nobody has claimed. */
  ticket: 16,
  /** The piece after the one that a worker takes next. */
  back: 17,
  unfinished: 18,
  failed: 19,
  kernel: 20,
  job: 21,
  /** How many letters each worker has been sent. */
  letters: 22,
  /** The size of the running instance's memory, in pages, as the caller sees it. */
  pages: 23,
  words: 32,
  pieceBits: 12,
  // Looks at a word before sleeping on it. The most take about 0.2 ms, and waking takes about 0.03.
  leastSpins: 200,
  mostSpins: 20_000,
  spinMilliseconds: 0.2,
} as const;

export type PieceFunction = (job: number, piece: number, thread: number) => void;

/** The first thing that a worker is sent. */
export interface Greeting {
  readonly control: Int32Array;
  readonly thread: number;
  readonly letters: number;
}

/** An instance to help with. Without a module it is one to forget, or one that has threads enough. */
export interface Letter {
  readonly id: number;
  readonly module?: WebAssembly.Module;
  readonly relaxedTiles?: WebAssembly.Module;
  readonly memory?: WebAssembly.Memory;
}

/** The whole of a worker, which `scripts/build.js` bundles into `WORKER_SOURCE`. It answers the greeting once it is ready. */
export function serve(port: MessagePort): void {
  const instances = new Map<number, { exports: WebAssembly.Exports; memory: WebAssembly.Memory; pages?: number }>();
  let greeting: Greeting;
  let received = 0;

  port.onmessage = ({ data }: MessageEvent<Greeting | Letter>) => {
    if ("control" in data) {
      greeting = data;
      received = data.letters;
      port.postMessage(0);
    } else {
      received++;
      // No piece calls an import.
      const env = {
        memory: data.memory as WebAssembly.Memory,
        share: Number,
        poll: Number,
        stage: Number,
        tick: Number,
      };
      if (data.module)
        instances.set(data.id, { exports: instantiate(data.module, env, data.relaxedTiles), memory: env.memory });
      else instances.delete(data.id);
    }

    const p = PROTOCOL;
    const { control, thread } = greeting;
    let spins: number = p.mostSpins;
    for (;;) {
      const bell = Atomics.load(control, p.bell);
      // A letter is delivered only by the event loop.
      if (Atomics.load(control, p.letters) > received) return;
      const ticket = Atomics.load(control, p.ticket);
      const instance = ticket & ((1 << p.pieceBits) - 1) && instances.get(ticket >>> p.pieceBits);
      if (instance) {
        // The job cannot end before a claimed piece does, so its words are read only after the claim.
        if (Atomics.compareExchange(control, p.ticket, ticket, ticket - 1) !== ticket) continue;
        try {
          // A worker can miss that another thread has grown the memory, and `memory.fill` then traps in the new pages.
          // Growing by nothing brings this thread's size up to date.
          if (instance.pages !== control[p.pages]) instance.memory.grow(0);
          instance.pages = control[p.pages];
          const run = instance.exports[`piece ${control[p.kernel]}`] as PieceFunction;
          run(control[p.job], Atomics.sub(control, p.back, 1) - 1, thread);
        } catch {
          Atomics.store(control, p.failed, 1);
        }
        if (Atomics.sub(control, p.unfinished, 1) === 1) Atomics.notify(control, p.unfinished);
        continue;
      }
      let left = spins;
      while (left > 0 && Atomics.load(control, p.bell) === bell) left--;
      if (left > 0) continue;
      // Spinning takes a core from others, so it goes on only while sleeps are short enough for it to have spared them.
      const start = performance.now();
      Atomics.wait(control, p.bell, bell);
      const short = performance.now() - start < p.spinMilliseconds;
      spins = short ? p.mostSpins : Math.max(spins >> 1, p.leastSpins);
    }
  };
}
