import { decodeBase64 } from "./base64.ts";

// esbuild ignores `new URL(path, import.meta.url)`, but it embeds the files that an import of bytes may mean. Using that
// takes two tricks, and without them its users would have to configure a loader or copy files by hand.

/** An `import()` of a file's path plus `end`, in whose place esbuild puts the file. */
export type BundledImport = (end: "") => Promise<{ default: Uint8Array }>;

/** The file, if esbuild has put it in the place of the import. */
export async function fromBundle(bundled: BundledImport | undefined): Promise<Uint8Array | undefined> {
  // Only the function's source tells whether the import is still there. Trying it would cost every other page a failing request.
  if (!bundled || /import_*\(/.test(`${bundled}`)) return;
  // esbuild's code calls Uint8Array.fromBase64, which Node 20 and 22 lack. One is lent for as long as any artefact waits for it.
  const host = Uint8Array as { fromBase64?: { borrowers?: number } };
  host.fromBase64 ??= Object.assign((text: string) => decodeBase64(text), { borrowers: 0 });
  const lent = host.fromBase64.borrowers === undefined ? { borrowers: 1 } : (host.fromBase64 as { borrowers: number });
  lent.borrowers++;
  try {
    return (await bundled("")).default;
  } catch {
    // The file was missing when the bundle was made.
  } finally {
    if (--lent.borrowers === 0) delete host.fromBase64;
  }
}
