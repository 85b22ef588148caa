import type Binaryen from "binaryen";

// Binaryen takes a second to start, and a model can be read and traced without it. So the back end does not import it:
// each entry that may compile imports load-binaryen.ts, which puts it here.

export let binaryen: typeof Binaryen;

let wasMissed = false;

export function provideBinaryen(loaded: typeof Binaryen): void {
  binaryen = loaded;
}

export function newModule(): Binaryen.Module {
  if (binaryen) return new binaryen.Module();
  wasMissed = true;
  throw new Error("Binaryen has not been loaded.");
}

/** Does `job`, which seldom compiles. If it does after all, it is done again once `load` has provided Binaryen. */
export async function tryWithoutBinaryen<T>(job: () => Promise<T>, load: () => Promise<unknown>): Promise<T> {
  const attempt = job();
  await Promise.allSettled([attempt]);
  if (!wasMissed) return attempt;
  wasMissed = false;
  await load();
  return job();
}
