// Ctrl-C must end the command at once, even while it is inside wasm or Binaryen. The operating system does that as long
// as the signal has no listener, whereas a listener would have to wait for the event loop. So a listener is installed
// only while files are half written, or while child processes do the work.

const STOPPING_SIGNALS: readonly string[] = ["SIGINT", "SIGTERM", "SIGHUP"];

const beforeStopping: (() => Promise<void>)[] = [];

function release(): void {
  for (const signal of STOPPING_SIGNALS) process.off(signal, stop);
}

function stop(signal: NodeJS.Signals): void {
  release();
  const end = (): boolean => process.kill(process.pid, signal);
  if (beforeStopping.length === 0) end();
  else Promise.allSettled(beforeStopping.map((cleanUp) => cleanUp())).then(end);
}

/** Makes a stopping signal wait for `cleanUp`. This is for a process that does no long work of its own. */
export function onStopping(cleanUp: () => Promise<void>): void {
  if (beforeStopping.push(cleanUp) === 1) for (const signal of STOPPING_SIGNALS) process.on(signal, stop);
}

/** Resolves once the event loop has polled, and so has delivered any signal that was held back. */
export const signalsDelivered = (): Promise<void> =>
  new Promise((resolve) => setImmediate(() => setImmediate(resolve)));

/** Defers the stopping signals until the running code returns to the event loop. */
export function holdSignals(): void {
  if (process.listeners("SIGINT").includes(stop)) return;
  for (const signal of STOPPING_SIGNALS) process.on(signal, stop);
  signalsDelivered().then(release);
}

/** Drops the listeners that a model or its imports add for the stopping signals. */
export function keepSignalsFatal(): void {
  process.on("newListener", (event: string, listener: () => void) => {
    if (STOPPING_SIGNALS.includes(event) && listener !== stop) queueMicrotask(() => process.off(event, listener));
  });
}
