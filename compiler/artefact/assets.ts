import { WEIGHTS_HEADER_BYTES, WEIGHTS_MAGIC } from "../../runtime/assets.ts";
import { hashBytes, type WeightLayout } from "../kernels/weights.ts";

/** The weights file of a build, and the stamp in its header. */
export function weightsFile({ weights, bytes: length }: Pick<WeightLayout, "weights" | "bytes">): {
  bytes: Uint8Array;
  stamp: number;
} {
  const bytes = new Uint8Array(WEIGHTS_HEADER_BYTES + length);
  for (const weight of weights) bytes.set(weight.bytes, WEIGHTS_HEADER_BYTES + weight.offset);
  const stamp = hashBytes(bytes.subarray(WEIGHTS_HEADER_BYTES));
  const header = new DataView(bytes.buffer);
  header.setUint32(0, WEIGHTS_MAGIC, true);
  header.setUint32(4, stamp, true);
  return { bytes, stamp };
}

/** Base64 without padding. */
function encodeBase64(bytes: Uint8Array): string {
  // A multiple of 3, so that only the last piece is padded, and few enough to pass as arguments.
  const PIECE = 3 * 4096;
  const pieces: string[] = [];
  for (let start = 0; start < bytes.length; start += PIECE) {
    pieces.push(btoa(String.fromCharCode(...bytes.subarray(start, start + PIECE))));
  }
  return pieces.join("").replace(/=+$/, "");
}

/** A JavaScript string for `text`, safe inside a `<script>` element too. */
export const stringLiteral = (text: string): string =>
  JSON.stringify(text).replace(/[<\u2028\u2029]/g, (mark) => `\\u${mark.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** The source of an `Asset`. Bundlers recognise `new URL` with a literal path, and copy the file. */
export function assetSource(file: string, inline: Uint8Array | string | undefined): string {
  const place = inline
    ? `inline: ${stringLiteral(typeof inline === "string" ? inline : encodeBase64(inline))}`
    : `url: () => new URL(${stringLiteral(`./${encodeURIComponent(file)}`)}, import.meta.url)`;
  return `{ file: ${stringLiteral(file)}, ${place} }`;
}
