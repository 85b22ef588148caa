import type Binaryen from "binaryen";

// Binaryen is slow to start, and a model can be read and traced without it. So the back end does not import it:
// each entry that may compile imports load.ts, which puts it here.

export let binaryen: typeof Binaryen;

export function provideBinaryen(loaded: typeof Binaryen): void {
  binaryen = loaded;
}

/** Whether wasm can be generated. Only `tracefuse inspect` uses the library without that. */
export const hasBinaryen = (): boolean => binaryen !== undefined;

export function newModule(): Binaryen.Module {
  if (!hasBinaryen()) throw new Error("Binaryen has not been loaded.");
  return wrapperAt((binaryen as unknown as { _BinaryenModuleCreate(): number })._BinaryenModuleCreate());
}

const wrappers = new Map<number, Binaryen.Module>();
const MAX_WRAPPERS = 32;

/**
 * The JavaScript wrapper of the module at `address`. Creating one leaves 46 KB of long-lived garbage, and addresses
 * are reused, so they are cached.
 */
function wrapperAt(address: number): Binaryen.Module {
  const known = wrappers.get(address);
  if (known) return known;
  if (wrappers.size === MAX_WRAPPERS) wrappers.clear();
  const wrapper = binaryen.wrapModule(address);
  wrappers.set(address, wrapper);
  return wrapper;
}
