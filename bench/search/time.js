// V8 optimises in the background, and a wasm function gets its optimised code only on a later call.
const LEAST = { calls: 8, milliseconds: 40 };

/**
 * The shortest time of each of `runs`, in milliseconds. They take turns, so a busy moment slows them alike. `patience`
 * multiplies how long that goes on. A run returns a list of tensors, which are disposed.
 */
export function shortestTimes(runs, patience = 1) {
  const shortest = runs.map(() => Infinity);
  let spent = 0;
  for (let call = 0; call < patience * LEAST.calls || spent < patience * LEAST.milliseconds; call++) {
    for (const [i, run] of runs.entries()) {
      const start = performance.now();
      for (const result of run()) result.dispose();
      const time = performance.now() - start;
      shortest[i] = Math.min(shortest[i], time);
      // The first call compiles.
      if (call > 0) spent += time;
    }
  }
  return shortest;
}
