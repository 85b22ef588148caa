// A project's page, built by Vite and served on the loopback address.

import { cpSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "vite";
import { ISOLATED, serveFolder } from "../../test/support/browser.js";
import { CACHE } from "../cache/files.js";
import { BUILD, SIGN_IMAGE, ZOO } from "./projects.js";

/** A library that reached for a CDN or the Hub would fail, and not time the network. */
const OWN_FILES_ONLY = { "content-security-policy": "default-src 'self' blob: data: 'unsafe-eval' 'wasm-unsafe-eval'" };
const TYPES = { ".mjs": "text/javascript", ".wasm": "application/wasm" };

/** kokoro-js has its own version of transformers.js, whose settings it does not export. */
const transformersOfKokoro = (folder) => ({
  name: "transformers-of-kokoro",
  resolveId(id) {
    const importer = join(folder, "node_modules/kokoro-js/dist/kokoro.js");
    return id === "transformers-of-kokoro" ? this.resolve("@huggingface/transformers", importer) : undefined;
  },
});

/** A file that @gutenye/ocr depends on has comments in Latin-1, and Vite reads only UTF-8. */
const clipperInLatin1 = {
  name: "clipper-in-latin-1",
  load: (id) => (id.endsWith("js-clipper/clipper.js") ? readFileSync(id, "latin1") : undefined),
};

export async function serveSite({ name, folder, vitePlugins }) {
  const site = join(BUILD, `site-${name}`);
  rmSync(site, { recursive: true, force: true });
  await build({
    root: join(folder, "clients/hosts"),
    configFile: false,
    logLevel: "error",
    plugins: [transformersOfKokoro(folder), clipperInLatin1, ...(await vitePlugins())],
    build: { outDir: site, reportCompressedSize: false },
  });
  symlinkSync(CACHE, join(site, "zoo"));
  symlinkSync(join(ZOO, "node_modules"), join(site, "packages"));
  cpSync(SIGN_IMAGE, join(site, "sign.png"));
  writeFileSync(join(site, "empty.html"), "<!doctype html><title>An empty page</title>");
  return serveFolder(site, { headers: { ...ISOLATED, ...OWN_FILES_ONLY }, types: TYPES });
}
