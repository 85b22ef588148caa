import { existsSync } from "node:fs";
import { join } from "node:path";
import type { CompiledFiles } from "./compilation.ts";

const OWN_FILE = /new URL\("\.\/([^"]+)", import\.meta\.url\)/g;

// Vite's asset URLs may be relative to the site's root. In an inline worker, the location is `blob:` plus the page's origin.
const BASE = 'globalThis.location?.href.replace(/^blob:/, "")';

/** The artefact's module, with each of its files imported as an asset, which Vite then serves, or hashes and emits. */
export function moduleOf({ folder, source }: CompiledFiles): string {
  const imports: string[] = [];
  const body = source.replace(OWN_FILE, (whole, name: string) => {
    const file = join(folder, decodeURIComponent(name));
    if (!existsSync(file)) return whole;
    const address = `assetAddress${imports.length}`;
    imports.push(`import ${address} from ${JSON.stringify(`${file.replaceAll("\\", "/")}?url&no-inline`)};\n`);
    return `new URL(${address}, ${BASE})`;
  });
  return imports.join("") + body;
}
