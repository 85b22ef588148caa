import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";
import { expect, onTestFinished, test, vi } from "vitest";
import { launchWithProfile, serveFolder } from "../support/browser.js";
import { temporaryFolder } from "../support/folders.js";
import { chromiumPath } from "../support/gpu.js";
import { countWrong, scaling } from "../support/ort-cache.js";
import { projectWith } from "./support/package.js";
import { PROGRAMS, RUNTIMES, runIn } from "./support/runtimes.js";

// The cache of tracefuse/ort, between real processes and between visits to a page.

const ENTRY = new URL("../../dist/ort/index.js", import.meta.url);

// Large enough for the cache to keep a copy of the model.
const SIZE = 1_000_000;

const IMPORTS = `import { readFileSync, rmSync } from "node:fs";
  import * as ort from "tracefuse/ort";
  const countWrong = ${countWrong};`;

const FROM_BYTES = `${IMPORTS}
  console.log(JSON.stringify([await countWrong(ort, readFileSync("model.onnx"), 1, ${SIZE})]));`;

// The first run needs the model again, after its file and the cache have both gone.
const AFTER_REMOVAL = `${IMPORTS}
  const sessions = await Promise.all([readFileSync("model.onnx"), "model.onnx"].map((model) => ort.InferenceSession.create(model)));
  for (const path of ["model.onnx", "cache"]) rmSync(path, { recursive: true });
  const given = (session) => ({ ...ort, InferenceSession: { create: () => session } });
  console.log(JSON.stringify(await Promise.all(sessions.map((session) => countWrong(given(session), undefined, 1, ${SIZE})))));`;

/** The files under `folder`. A file that is written again gets another inode. */
const inodesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .sort()
    .map((name) => [name, statSync(join(folder, name)).ino]);

function programOn(host, program, model) {
  const folder = projectWith({ "main.js": program, "model.onnx": model });
  const cache = join(folder, "cache");
  vi.stubEnv("TRACEFUSE_CACHE", cache);
  onTestFinished(() => vi.unstubAllEnvs());
  const flags = host === "Deno" ? ["run", "--no-remote", "--no-lock", "-A"] : undefined;
  return { cache, run: () => runIn(host, folder, "main.js", flags) };
}

for (const host of RUNTIMES) {
  test.skipIf(!PROGRAMS[host])(`processes of ${host} may fill one cache at once`, async () => {
    const { cache, run } = programOn(host, FROM_BYTES, scaling(1, SIZE));
    expect(await Promise.all([run(), run()])).toEqual([[0], [0]]);
    const filled = inodesIn(cache);
    expect(filled.filter(([name]) => name.endsWith(".part"))).toEqual([]);
    expect(await run()).toEqual([0]);
    expect(inodesIn(cache)).toEqual(filled);
  });

  test.skipIf(!PROGRAMS[host])(`a session in ${host} outlasts its model's file and its cache`, async () => {
    expect(await programOn(host, AFTER_REMOVAL, scaling(1, SIZE, false)).run()).toEqual([0, 0]);
  });
}

const PAGE = `import * as ort from ${JSON.stringify(fileURLToPath(ENTRY))};
  const model = fetch("model.onnx").then(async (response) => new Uint8Array(await response.arrayBuffer()));
  export const run = async () => (${countWrong})(ort, await model, 1, ${SIZE});`;

/** Runs in the page. It changes a bit in the middle of every large entry. */
async function damageLargeEntries() {
  const cache = await caches.open((await caches.keys())[0]);
  for (const key of await cache.keys()) {
    const bytes = new Uint8Array(await (await cache.match(key)).arrayBuffer());
    if (bytes.length < 1e6) continue;
    bytes[bytes.length >> 1] ^= 1;
    await cache.put(key, new Response(bytes));
  }
}

test.skipIf(!chromiumPath)(
  "a page fetches the compiler only on a miss, or if the cache is damaged or full",
  async () => {
    const site = temporaryFolder({
      "index.html": "<!doctype html><title>tracefuse</title>",
      "model.onnx": scaling(1, SIZE),
    });
    const stdin = { contents: PAGE, resolveDir: site };
    await build({ stdin, bundle: true, splitting: true, format: "esm", outdir: site, entryNames: "page" });
    const [server, browser] = await Promise.all([serveFolder(site), launchWithProfile(temporaryFolder())]);
    const [page] = browser.pages();
    const devtools = await browser.newCDPSession(page);
    let scriptBytes = 0;
    page.on("request", (request) => {
      const { pathname, protocol } = new URL(request.url());
      if (protocol === "http:" && pathname.endsWith(".js")) scriptBytes += readFileSync(join(site, pathname)).length;
    });

    /** Makes two sessions at once, and gives the megabytes of script that the page has fetched. */
    async function visit() {
      scriptBytes = 0;
      await page.goto(`${server.origin}/index.html`);
      // A read of the cache must survive the collector.
      const collecting = setInterval(() => devtools.send("HeapProfiler.collectGarbage").catch(() => {}), 100);
      try {
        expect(await page.evaluate('import("./page.js").then(({ run }) => Promise.all([run(), run()]))')).toEqual([
          0, 0,
        ]);
      } finally {
        clearInterval(collecting);
      }
      return scriptBytes / 1e6;
    }

    try {
      expect(await visit()).toBeGreaterThan(3);
      expect(await visit()).toBeLessThan(0.5);
      await page.evaluate(damageLargeEntries);
      expect(await visit()).toBeGreaterThan(3);
      expect(await visit()).toBeLessThan(0.5);

      // The room runs out in the middle of a write, though the browser's estimate has promised enough.
      await devtools.send("Storage.clearDataForOrigin", { origin: server.origin, storageTypes: "cache_storage" });
      await devtools.send("Storage.overrideQuotaForOrigin", { origin: server.origin, quotaSize: 2e6 });
      await page.addInitScript("navigator.storage.estimate = async () => ({ quota: 1e12 })");
      expect(await visit()).toBeGreaterThan(3);
      expect(await visit()).toBeGreaterThan(3);
    } finally {
      await browser.close();
      server.close();
    }
  },
);
