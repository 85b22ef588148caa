import { hashBytes } from "../weights.ts";
import { type Asset, type BuildStamps, diagnoseAsset, loadFailure, WEIGHTS_HEADER_BYTES } from "./assets.ts";

// A whole number of elements of any dtype, so that none is split between two pieces.
const PIECE_BYTES = 2 ** 20;

/** Stores `piece`, which begins `offset` bytes after the end of the file's header. */
export type PieceSink = (piece: Uint8Array, offset: number) => void;

/**
 * Receives a weights file in chunks of any length, and passes it to a sink in aligned pieces. It also checks the file's
 * length and hash.
 */
export class WeightsReader {
  readonly #asset: Asset;
  readonly #stamps: BuildStamps;
  readonly #sink: PieceSink;
  readonly #piece: Uint8Array;
  #received = 0;
  #hash = 0;

  constructor(asset: Asset, stamps: BuildStamps, sink: PieceSink) {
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
      if (part.length === 0) this.#fail();
      this.#piece.set(part, filled);
      taken += part.length;
      this.#received += part.length;
      if (this.#received % PIECE_BYTES === 0 || this.#received === this.#stamps.weightBytes) {
        this.#flush(this.#piece.subarray(0, filled + part.length));
      }
    }
  }

  /** Throws unless the file was whole and unchanged. */
  end(): void {
    if (this.#received !== this.#stamps.weightBytes || this.#hash !== this.#stamps.weightsStamp) this.#fail();
  }

  #flush(piece: Uint8Array): void {
    this.#hash = hashBytes(piece, this.#hash);
    const offset = this.#received - piece.length - WEIGHTS_HEADER_BYTES;
    this.#sink(piece.subarray(Math.max(-offset, 0)), Math.max(offset, 0));
  }

  #fail(): never {
    // The diagnosis needs the start of the file, which `#piece` holds only until the second piece arrives.
    throw loadFailure(diagnoseAsset(this.#asset, this.#received <= PIECE_BYTES ? this.#piece : ""));
  }
}
