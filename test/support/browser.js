import { readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join, normalize } from "node:path";
import { chromium } from "playwright-core";
import { chromiumPath } from "./gpu.js";

/** Serves `folder` with `headers` on the loopback address, runs `script` there as a module in Chromium, and gives its default export. */
export async function inChromium(folder, script, headers = {}) {
  await writeFile(join(folder, "page.js"), script);
  await writeFile(join(folder, "index.html"), "<!doctype html><title>tracefuse</title>");
  const server = createServer(async (request, response) => {
    const path = normalize(request.url);
    const content = await readFile(join(folder, path)).catch(() => undefined);
    const type = path.endsWith(".js")
      ? "text/javascript"
      : path.endsWith(".html")
        ? "text/html"
        : "application/octet-stream";
    response.writeHead(content ? 200 : 404, { ...headers, "content-type": type }).end(content);
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  const browser = await chromium.launch({ executablePath: chromiumPath, args: ["--enable-unsafe-webgpu"] });
  try {
    const page = await browser.newPage();
    await page.goto(`http://127.0.0.1:${server.address().port}/index.html`);
    return await page.evaluate('import("./page.js").then((module) => module.default)');
  } finally {
    await browser.close();
    server.close();
  }
}
