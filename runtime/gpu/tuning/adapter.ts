// Identifies a GPU adapter, and remembers which candidate schedules were fastest on it.

// Not every software driver calls itself a fallback adapter.
const SOFTWARE = /swiftshader|llvmpipe|lavapipe|software|basic render/i;
// A page keeps this many winners, and forgets the oldest.
const MAX_STORED = 2000;

export function describeAdapter(gpuDevice: GPUDevice): { name: string; isSoftware: boolean } {
  // Deno aborts the process if this is read once the adapter has been collected.
  const adapterInfo = "Deno" in globalThis ? undefined : gpuDevice.adapterInfo;
  const { vendor, architecture, device, description, isFallbackAdapter } = adapterInfo ?? {};
  const name = [vendor, architecture, device, description].filter(Boolean).join(", ");
  return { name, isSoftware: Boolean(isFallbackAdapter) || SOFTWARE.test(name) };
}

/** Only a page's storage is used. Node and Deno have a `localStorage` too, but would warn or write a file. */
const pageStorage = (): Storage | undefined => ("document" in globalThis ? localStorage : undefined);

/** The fastest candidate of each kernel and class of sizes on one adapter. A page keeps them for its next visit. */
export class Winners {
  readonly #item: string | undefined;
  readonly #byKey: Map<string, number>;

  constructor(adapterName: string) {
    this.#item = adapterName ? `tracefuse.tuning ${adapterName}` : undefined;
    this.#byKey = this.#stored();
  }

  #stored(): Map<string, number> {
    try {
      return new Map(JSON.parse((this.#item && pageStorage()?.getItem(this.#item)) ?? "[]"));
    } catch {
      // The browser refuses storage, or the item is damaged. The kernels are timed again.
      return new Map();
    }
  }

  get(key: string): number | undefined {
    return this.#byKey.get(key);
  }

  set(key: string, candidate: number): void {
    this.#byKey.set(key, candidate);
    // Read the stored item again, since other tabs and artefacts add to it.
    const entries = [...this.#stored().set(key, candidate)].slice(-MAX_STORED);
    try {
      if (this.#item) pageStorage()?.setItem(this.#item, JSON.stringify(entries));
    } catch {
      // The winner still lasts as long as the page.
    }
  }
}

const winnersByAdapter = new Map<string, Winners>();

export function winnersOn(adapterName: string): Winners {
  const winners = winnersByAdapter.get(adapterName) ?? new Winners(adapterName);
  // Two adapters that hide their names may differ.
  if (adapterName) winnersByAdapter.set(adapterName, winners);
  return winners;
}
