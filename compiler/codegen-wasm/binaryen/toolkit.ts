import type Binaryen from "binaryen";

// Binaryen takes a second to start, and a model can be read and traced without it. So the back end does not import it:
// each entry that may compile imports load.ts, which puts it here.

export let binaryen: typeof Binaryen;

let wasMissed = false;

export function provideBinaryen(loaded: typeof Binaryen): void {
  binaryen = loaded;
}

export function newModule(): Binaryen.Module {
  if (binaryen) return wrapperAt((binaryen as unknown as { _BinaryenModuleCreate(): number })._BinaryenModuleCreate());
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

const wrappers = new Map<number, Binaryen.Module>();
const MOST_WRAPPERS = 32;

/** The methods of the module at `address`. Making them costs 46 KB of long-lived garbage, and addresses come round again. */
function wrapperAt(address: number): Binaryen.Module {
  const known = wrappers.get(address);
  if (known) return known;
  if (wrappers.size === MOST_WRAPPERS) wrappers.clear();
  const wrapper = binaryen.wrapModule(address);
  wrappers.set(address, wrapper);
  return wrapper;
}
