import { literal } from "./literal.ts";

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

/** The source of an `Asset` that the module carries. */
export function inlineAsset(file: string, content: Uint8Array | string): string {
  const field = typeof content === "string" ? `inline: ${literal(content)}` : `base64: "${encodeBase64(content)}"`;
  return `{ file: ${literal(file)}, ${field} }`;
}

/** `import()` of what `argument` gives, which Vite and webpack leave to the host. */
export const unseenImport = (argument: string): string =>
  `import(/* @vite-ignore */ /* webpackIgnore: true */ ${argument})`;

// As base64, a larger file would make a bundle slow to build and to parse.
const BUNDLED_BYTES = 16 * 2 ** 20;

/** Where a script, a worker's script or a CommonJS module is: what a bundle has in place of `import.meta.url`. */
export const SCRIPT_URL = `const scriptUrl = typeof __filename === "string" ? \`file:\${__filename.replace(/[%#?]/g, escape)}\` : globalThis.document?.currentScript?.src || globalThis.location?.href;`;

export const fitsBundle = (content: Uint8Array | string): boolean => content.length <= BUNDLED_BYTES;

/**
 * The source of an `Asset` that lies beside the module. Vite and webpack see `new URL` with a literal path, and copy the file.
 * esbuild does not, but it alone embeds the files that an import of a computed path may mean. Inside `try`, it does not warn
 * that a script has no `import.meta`. A file that does not fit a bundle needs `SCRIPT_URL`.
 */
export function fileAsset(file: string, content: Uint8Array | string): string {
  // Vite looks the path up as it is written, so only what a URL would misread is escaped.
  const path = literal(`./${file.replace(/[%#?\\\t\n\r]/g, encodeURIComponent)}`);
  const url = `url() { try { return new URL(${path}, import.meta.url); }`;
  const bytes = unseenImport(`${literal(`./${file}`)} + end, { with: { type: "bytes" } }`);
  const rest = fitsBundle(content)
    ? `finally {} }, bundled: (end) => ${bytes}`
    : `catch { return new URL(${path}, scriptUrl); } }`;
  return `{ file: ${literal(file)}, ${url} ${rest} }`;
}
