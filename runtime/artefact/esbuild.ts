import { decodeBase64 } from "./base64.ts";

// Lets esbuild embed an artefact's files with no configuration. esbuild ignores `new URL(path, import.meta.url)`, but
// it does embed every file that a dynamic import of bytes could match. Using that takes the two tricks below. Without
// them, users would have to configure a loader or copy files by hand.

/**
 * Calls `import(path + end)`. The empty suffix makes the path dynamic, and esbuild replaces the import with the file.
 */
export type BundledImport = (end: "") => Promise<{ default: Uint8Array }>;

/** Returns the file's bytes if esbuild has embedded them. */
export async function fromBundle(bundled: BundledImport | undefined): Promise<Uint8Array | undefined> {
  // Only the function's source shows whether esbuild replaced the import. Calling it to find out would cost every page
  // without esbuild a failing request.
  if (!bundled || /import_*\(/.test(`${bundled}`)) return;
  // esbuild's code calls Uint8Array.fromBase64, which Node 20 and 22 lack. Install a polyfill, and remove it when the
  // last artefact that is loading is done. Artefacts of other builds share the count `borrowers`, so it must keep its
  // name.
  const host = Uint8Array as { fromBase64?: { borrowers?: number } };
  host.fromBase64 ??= Object.assign((text: string) => decodeBase64(text), { borrowers: 0 });
  const polyfill =
    host.fromBase64.borrowers === undefined ? { borrowers: 1 } : (host.fromBase64 as { borrowers: number });
  polyfill.borrowers++;
  try {
    return (await bundled("")).default;
  } catch {
    // The file was missing when the bundle was made.
  } finally {
    if (--polyfill.borrowers === 0) delete host.fromBase64;
  }
}
