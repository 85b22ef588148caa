/** Decodes base64, with or without padding. An AudioWorklet has no `atob`. */
export function decodeBase64(padded: string): Uint8Array {
  const text = padded.slice(0, (padded.indexOf("=") + 1 || Infinity) - 1);
  const bytes = new Uint8Array(Math.floor((text.length * 3) / 4));
  for (let i = 0, bits = 0, filled = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    // The six bits of a-z, A-Z, 0-9, "+" and "/", in that order.
    bits = (bits << 6) | (code > 96 ? code - 71 : code > 64 ? code - 65 : code > 47 ? code + 4 : code === 43 ? 62 : 63);
    if (i % 4 > 0) bytes[filled++] = bits >> (6 - 2 * (i % 4));
  }
  return bytes;
}
