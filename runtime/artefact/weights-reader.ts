import { hashBytes } from "../weights.ts";
import { type Asset, faultOf, loadFailure, type Stamps, WEIGHTS_HEADER_BYTES } from "./assets.ts";

// A whole number of elements of any dtype, so that none is split between two pieces.
const PIECE_BYTES = 2 ** 20;

/** Puts `piece` in its place. `offset` counts from the end of the file's header. */
export type WeightSink = (piece: Uint8Array, offset: number) => void;

/** Takes a weights file in chunks of any length, hands it on in aligned pieces, and checks that it is of this build. */
export class WeightsReader {
  readonly #asset: Asset;
  readonly #stamps: Stamps;
  readonly #sink: WeightSink;
  readonly #piece: Uint8Array;
  #received = 0;
  #hash = 0;

  constructor(asset: Asset, stamps: Stamps, sink: WeightSink) {
    this.#asset = asset;
    this.#stamps = stamps;
    this.#sink = sink;
    this.#piece = new Uint8Array(Math.min(PIECE_BYTES, stamps.weightBytes));
  }

  push(chunk: Uint8Array): void {
    for (let taken = 0; taken < chunk.length; ) {
      const filled = this.#received % PIECE_BYTES;
      const part = chunk.subarray(
        taken,
        taken + Math.min(PIECE_BYTES - filled, this.#stamps.weightBytes - this.#received),
      );
      if (part.length === 0) this.#refuse();
      this.#piece.set(part, filled);
      taken += part.length;
      this.#received += part.length;
      if (this.#received % PIECE_BYTES === 0 || this.#received === this.#stamps.weightBytes) {
        this.#handOn(this.#piece.subarray(0, filled + part.length));
      }
    }
  }

  /** Throws unless the file was whole and unchanged. */
  end(): void {
    if (this.#received !== this.#stamps.weightBytes || this.#hash !== this.#stamps.weightsStamp) this.#refuse();
  }

  #handOn(piece: Uint8Array): void {
    this.#hash = hashBytes(piece, this.#hash);
    const offset = this.#received - piece.length - WEIGHTS_HEADER_BYTES;
    this.#sink(piece.subarray(Math.max(-offset, 0)), Math.max(offset, 0));
  }

  #refuse(): never {
    // Only the start of a file can tell what else it is.
    throw loadFailure(faultOf(this.#asset, this.#received <= PIECE_BYTES ? this.#piece : ""));
  }
}
