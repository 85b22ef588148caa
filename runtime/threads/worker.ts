import { instantiate } from "../wasm/relaxed-tiles.ts";

// The code of a worker thread, which scripts/build.js bundles into `WORKER_SOURCE`. pool.ts is the caller's side.
// A job is one launch of a kernel, split into pieces that threads claim through a shared array of control words.

/** The index of each control word. */
export const CONTROL = {
  /** Incremented whenever there is a new job or message. Workers spin on it, so it has its own cache line. */
  signal: 0,
  /** `(instance id << PIECE_BITS) | unclaimed pieces`. A thread claims a piece by decrementing it. */
  ticket: 16,
  /** One past the piece that a worker takes next. Workers take pieces from the back. */
  back: 17,
  /** How many pieces have not finished. */
  unfinished: 18,
  /** Set if a piece has thrown on a worker. */
  failed: 19,
  /** The number of the kernel. */
  kernel: 20,
  /** The address of the kernel's arguments. */
  job: 21,
  /** How many instance messages each worker has been sent. */
  messages: 22,
  /** The size of the running instance's memory, in pages, as the caller sees it. */
  pages: 23,
} as const;

export const CONTROL_WORDS = 32;
export const PIECE_BITS = 12;
export const PIECE_MASK = 2 ** PIECE_BITS - 1;

// How often a thread polls a word before it sleeps. MAX_SPINS take about SPIN_MILLISECONDS, and waking takes about 0.03 ms.
const MIN_SPINS = 200;
export const MAX_SPINS = 20_000;
const SPIN_MILLISECONDS = 0.2;

export type PieceFunction = (job: number, piece: number, thread: number) => void;

/** The first message to a worker, which answers it once it is ready. */
export interface InitMessage {
  readonly control: Int32Array;
  readonly thread: number;
  /** How many instance messages were sent before this worker existed. */
  readonly messages: number;
}

/** Tells a worker of a new instance. Without a module, the worker is not needed for the instance, and forgets it. */
export interface InstanceMessage {
  readonly id: number;
  readonly module?: WebAssembly.Module;
  readonly relaxedTiles?: WebAssembly.Module;
  readonly memory?: WebAssembly.Memory;
}

interface Instance {
  readonly exports: WebAssembly.Exports;
  readonly memory: WebAssembly.Memory;
  /** The size of the memory when this worker last ran a piece. */
  pages?: number;
}

type Instances = Map<number, Instance>;

function updateInstances(instances: Instances, { id, module, memory, relaxedTiles }: InstanceMessage): void {
  // No piece calls an import, so any function will do for each.
  const env = { memory: memory as WebAssembly.Memory, share: Number, poll: Number, stage: Number, tick: Number };
  if (module) instances.set(id, { exports: instantiate(module, env, relaxedTiles), memory: env.memory });
  else instances.delete(id);
}

/** Runs a piece that this worker has claimed. The job cannot end before that piece does, so its words are safe to read. */
function runPiece({ control, thread }: InitMessage, instance: Instance): void {
  try {
    // A worker can miss that another thread has grown the memory, and `memory.fill` then traps in the new pages.
    // Growing by nothing brings this thread's size up to date.
    if (instance.pages !== control[CONTROL.pages]) instance.memory.grow(0);
    instance.pages = control[CONTROL.pages];
    const run = instance.exports[`piece ${control[CONTROL.kernel]}`] as PieceFunction;
    run(control[CONTROL.job], Atomics.sub(control, CONTROL.back, 1) - 1, thread);
  } catch {
    Atomics.store(control, CONTROL.failed, 1);
  }
  if (Atomics.sub(control, CONTROL.unfinished, 1) === 1) Atomics.notify(control, CONTROL.unfinished);
}

/** Waits until the signal is no longer `seen`: first by spinning, then by sleeping. Returns the spins for the next wait. */
function waitForSignal(control: Int32Array, seen: number, spins: number): number {
  for (let left = spins; left > 0; left--) if (Atomics.load(control, CONTROL.signal) !== seen) return spins;
  // Spinning takes a core from other work. Keep it up only while sleeps are so short that spinning could avoid them.
  const start = performance.now();
  Atomics.wait(control, CONTROL.signal, seen);
  return performance.now() - start < SPIN_MILLISECONDS ? MAX_SPINS : Math.max(spins >> 1, MIN_SPINS);
}

/** Runs pieces until a message is on its way. It must then return, because only the event loop delivers messages. */
function workUntilMessage(init: InitMessage, instances: Instances, received: number): void {
  const { control } = init;
  let spins = MAX_SPINS;
  for (;;) {
    const signal = Atomics.load(control, CONTROL.signal);
    if (Atomics.load(control, CONTROL.messages) > received) return;
    const ticket = Atomics.load(control, CONTROL.ticket);
    const instance = ticket & PIECE_MASK && instances.get(ticket >>> PIECE_BITS);
    if (!instance) spins = waitForSignal(control, signal, spins);
    else if (Atomics.compareExchange(control, CONTROL.ticket, ticket, ticket - 1) === ticket) runPiece(init, instance);
  }
}

export function serve(port: MessagePort): void {
  const instances: Instances = new Map();
  let init: InitMessage;
  let received = 0;

  port.onmessage = ({ data }: MessageEvent<InitMessage | InstanceMessage>) => {
    if ("control" in data) {
      init = data;
      received = data.messages;
      port.postMessage(0);
    } else {
      received++;
      updateInstances(instances, data);
    }
    workUntilMessage(init, instances, received);
  };
}
