import { WEIGHTS_HEADER_BYTES, WEIGHTS_MAGIC } from "../../runtime/artefact/assets.ts";
import { hashBytes, type WeightRef } from "../../runtime/weights.ts";

/**
 * The weights of an artefact as they are laid out in memory. The file holds the first part, and `setup` computes the
 * rest.
 */
export interface WeightImage {
  readonly file: Uint8Array;
  /** Where each weight begins, counted from the end of the file's header. */
  readonly offsets: readonly number[];
  /** The size of the whole in memory. */
  readonly bytes: number;
}

/** Lays out `weights` end to end, with the stored ones first. On wasm, a `table` of their offsets precedes them. */
export function weightImage(weights: readonly WeightRef[], alignment: number, table: boolean): WeightImage {
  const aligned = (bytes: number): number => Math.ceil(bytes / alignment) * alignment;
  const offsets: number[] = [];
  let end = table ? aligned(4 * weights.length) : 0;
  const place = (isStored: boolean): number => {
    for (const [position, { bytes, write }] of weights.entries()) {
      if (Boolean(write) !== isStored) continue;
      offsets[position] = end;
      end += aligned(bytes);
    }
    return end;
  };
  const file = new Uint8Array(WEIGHTS_HEADER_BYTES + place(true));
  const bytes = place(false);

  const body = file.subarray(WEIGHTS_HEADER_BYTES);
  if (table) new Uint32Array(file.buffer, WEIGHTS_HEADER_BYTES, weights.length).set(offsets);
  for (const [position, weight] of weights.entries()) {
    weight.write?.(body.subarray(offsets[position], offsets[position] + weight.bytes));
  }
  new Uint32Array(file.buffer, 0, 2).set([WEIGHTS_MAGIC, hashBytes(body)]);
  return { file, offsets, bytes };
}
