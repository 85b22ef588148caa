import { literal } from "./literal.ts";

// Writes the JavaScript with which an artefact finds its files. runtime/artefact/assets.ts reads them.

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

/** Returns the source of an `Asset` that is embedded in the .js file. */
export function inlineAsset(file: string, content: Uint8Array | string): string {
  const field = typeof content === "string" ? `inline: ${literal(content)}` : `base64: "${encodeBase64(content)}"`;
  return `{ file: ${literal(file)}, ${field} }`;
}

/** Returns the source of `import(argument)`, with the comments that make Vite and webpack ignore it. */
export const unbundledImport = (argument: string): string =>
  `import(/* @vite-ignore */ /* webpackIgnore: true */ ${argument})`;

// As base64, a larger file would make a bundle slow to build and to parse.
const BUNDLED_BYTES = 16 * 2 ** 20;

/** Finds the URL of a bundle that has no `import.meta.url`: a script, a worker's script or a CommonJS module. */
export const SCRIPT_URL = `const scriptUrl = typeof __filename === "string" ? \`file:\${__filename.replace(/[%#?]/g, escape)}\` : globalThis.document?.currentScript?.src || globalThis.location?.href;`;

export const fitsBundle = (content: Uint8Array | string): boolean => content.length <= BUNDLED_BYTES;

/**
 * Returns the source of an `Asset` that is a file beside the module, in a form that each bundler understands.
 *
 * Vite and webpack copy the file when they see `new URL` with a literal path. esbuild does not, but it embeds the files
 * that an import with a computed path could match. The `try` stops esbuild from warning that a script has no
 * `import.meta`. A file that is too large for a bundle falls back on `SCRIPT_URL`.
 */
export function fileAsset(file: string, content: Uint8Array | string): string {
  // Vite looks the path up as it is written, so only what a URL would misread is escaped.
  const path = literal(`./${file.replace(/[%#?\\\t\n\r]/g, encodeURIComponent)}`);
  const url = `url() { try { return new URL(${path}, import.meta.url); }`;
  const bytes = unbundledImport(`${literal(`./${file}`)} + end, { with: { type: "bytes" } }`);
  const rest = fitsBundle(content)
    ? `finally {} }, bundled: (end) => ${bytes}`
    : `catch { return new URL(${path}, scriptUrl); } }`;
  return `{ file: ${literal(file)}, ${url} ${rest} }`;
}
