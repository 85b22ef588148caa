import type { TypedArray } from "../../runtime/arrays.ts";
import { PLAIN, sameWeight, type WeightRef, weightKey } from "../../runtime/weights.ts";
import { addTo, memoized } from "../ir/maps.ts";

export const bytesIn = (data: TypedArray): Uint8Array => new Uint8Array(data.buffer, data.byteOffset, data.byteLength);

/** Returns a reference to a constant in its plain layout, without packing. */
export const plainWeight = memoized((data: TypedArray): WeightRef => {
  const source = bytesIn(data);
  return { sources: [source], layout: PLAIN, bytes: source.length, write: (target) => target.set(source) };
});

/** Numbers the weights that one module refers to. Equal weights get the same position. */
export class WeightTable {
  readonly weights: WeightRef[] = [];
  readonly #positions = new Map<WeightRef, number>();
  readonly #byKey = new Map<string, number[]>();

  #find(weight: WeightRef): number | undefined {
    const isSame = (position: number): boolean => sameWeight(this.weights[position], weight);
    return this.#positions.get(weight) ?? this.#byKey.get(weightKey(weight))?.find(isSame);
  }

  has(weight: WeightRef): boolean {
    return this.#find(weight) !== undefined;
  }

  /** The position of `weight`, which is added if it is new. */
  positionOf(weight: WeightRef): number {
    const known = this.#find(weight);
    const position = known ?? this.weights.push(weight) - 1;
    if (known === undefined) addTo(this.#byKey, weightKey(weight), position);
    this.#positions.set(weight, position);
    return position;
  }
}
