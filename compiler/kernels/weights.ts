import type { TypedArray } from "../../runtime/arrays.ts";
import { PLAIN, sameWeight, type WeightRef, weightKey } from "../../runtime/weights.ts";
import { addTo, memoized } from "../ir/maps.ts";

export const bytesIn = (data: TypedArray): Uint8Array => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

/** A constant as it is. */
export const plainWeight = memoized((data: TypedArray): WeightRef => {
  const source = bytesIn(data);
  return { sources: [source], layout: PLAIN, bytes: source.length, write: (target) => target.set(source) };
});

/** The weights that the code of one module refers to. Those that are the same have one position. */
export class WeightTable {
  readonly weights: WeightRef[] = [];
  readonly #positions = new Map<WeightRef, number>();
  readonly #byKey = new Map<string, number[]>();

  /** The position of `weight`, which is added if it is new. */
  positionOf(weight: WeightRef): number {
    const known = this.#positions.get(weight);
    if (known !== undefined) return known;
    const key = weightKey(weight);
    const twin = this.#byKey.get(key)?.find((position) => sameWeight(this.weights[position], weight));
    const position = twin ?? this.weights.push(weight) - 1;
    if (twin === undefined) addTo(this.#byKey, key, position);
    this.#positions.set(weight, position);
    return position;
  }
}
