// The entry of the code that an artefact carries if it has bytes inline. An AudioWorklet has no `atob`.

/** The bytes of base64 without padding. */
export function decode(text: string): Uint8Array {
  const bytes = new Uint8Array(Math.floor((text.length * 3) / 4));
  for (let i = 0, bits = 0, filled = 0; i < text.length; i++) {
    const code = text.charCodeAt(i);
    bits = (bits << 6) | (code > 96 ? code - 71 : code > 64 ? code - 65 : code > 47 ? code + 4 : code === 43 ? 62 : 63);
    if (i % 4 > 0) bytes[filled++] = bits >> (6 - 2 * (i % 4));
  }
  return bytes;
}
