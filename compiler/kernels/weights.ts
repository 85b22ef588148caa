import type { TypedArray } from "../../runtime/arrays.ts";
import type { Weight } from "../../runtime/manifest.ts";
import type { Program } from "./kernel.ts";

const bytesIn = (data: TypedArray): Uint8Array => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

/** FNV-1a, continued from `hash`. */
export function hashBytes(bytes: Uint8Array, hash = 0x811c9dc5): number {
  let state = hash;
  for (let i = 0; i < bytes.length; i++) state = Math.imul(state ^ bytes[i], 0x01000193);
  return state >>> 0;
}

/** The constants of some programs, laid end to end. Those with equal bytes are kept once. */
export class WeightLayout {
  readonly weights: Weight[] = [];
  /** The size of them all. */
  bytes = 0;
  readonly #offsets = new Map<TypedArray, number>();

  constructor(programs: readonly Program[], alignment: number) {
    const alike = new Map<string, Weight[]>();
    for (const home of programs.flatMap((program) => [...program.homes.values()])) {
      if (home.kind !== "constant" || this.#offsets.has(home.data)) continue;
      const bytes = bytesIn(home.data);
      // The start is enough to tell most weights apart, and spares reading them all.
      const key = `${bytes.length} ${hashBytes(bytes.subarray(0, 1024))}`;
      const candidates = alike.get(key) ?? [];
      let weight = candidates.find((other) => other.bytes.every((byte, i) => byte === bytes[i]));
      if (!weight) {
        weight = { offset: this.bytes, bytes };
        this.weights.push(weight);
        alike.set(key, [...candidates, weight]);
        this.bytes += Math.ceil(bytes.length / alignment) * alignment;
      }
      this.#offsets.set(home.data, weight.offset);
    }
  }

  offsetOf(data: TypedArray): number {
    return this.#offsets.get(data) as number;
  }
}
