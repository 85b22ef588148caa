import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join, normalize } from "node:path";
import { chromium } from "playwright-core";
import { chromiumPath } from "./gpu.js";

/** The headers under which a page has shared memory. */
export const ISOLATED = { "cross-origin-opener-policy": "same-origin", "cross-origin-embedder-policy": "require-corp" };

const TYPES = { ".js": "text/javascript", ".html": "text/html", ".css": "text/css" };

// Without these, Chromium calls its maker's servers as it starts.
export const QUIET_CHROMIUM = [
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];

const LAUNCH = { executablePath: chromiumPath, args: ["--enable-unsafe-webgpu", ...QUIET_CHROMIUM] };

export const launchChromium = () => chromium.launch(LAUNCH);

/** A browser context that keeps its storage in the folder `profile`, as a user's browser does. */
export const launchWithProfile = (profile) => chromium.launchPersistentContext(profile, LAUNCH);

/**
 * Serves `folder` on the loopback address. A missing file is a 404 or, as with a dev server, the file `fallback`.
 * `onPost(request, response)` answers any POST.
 */
export async function serveFolder(folder, { headers = {}, fallback, types = {}, onPost } = {}) {
  const read = (path) => readFile(join(folder, normalize(path))).catch(() => undefined);
  const server = createServer(async (request, response) => {
    if (onPost && request.method === "POST") return onPost(request, response);
    const wanted = decodeURIComponent(request.url.replace(/\?.*/, ""));
    const found = await read(wanted);
    const [path, content] = found || !fallback ? [wanted, found] : [fallback, await read(fallback)];
    const type = { ...TYPES, ...types }[extname(path)] ?? "application/octet-stream";
    const described = { "content-type": type, "content-length": content?.length ?? 0 };
    response.writeHead(content ? 200 : 404, { ...headers, ...described }).end(content);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const close = () => {
    server.close();
    server.closeAllConnections();
  };
  return { origin: `http://127.0.0.1:${server.address().port}`, close };
}

/** Serves `folder` with `headers`, runs `script` there as a module in Chromium, and gives its default export. */
export async function inChromium(folder, script, headers = {}) {
  await writeFile(join(folder, "page.js"), script);
  await writeFile(join(folder, "index.html"), "<!doctype html><title>tracefuse</title>");
  const [server, browser] = await Promise.all([serveFolder(folder, { headers }), launchChromium()]);
  try {
    const page = await browser.newPage();
    await page.goto(`${server.origin}/index.html`);
    return await page.evaluate('import("./page.js").then((module) => module.default)');
  } finally {
    await browser.close();
    server.close();
  }
}

/** Whether the browser at `path` is installed. If not, it says that `what` is skipped, or in CI it throws. */
export function hasBrowser(name, path, what) {
  if (path) return true;
  if (process.env.TRACEFUSE_HOSTS === "required") throw new Error(`${name} is needed to test ${what}.`);
  console.warn(`Skipping ${what}: there is no ${name}.`);
  return false;
}
