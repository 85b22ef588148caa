import { afterAll, onTestFinished } from "vitest";
import { launchChromium, serveFolder } from "../../support/browser.js";
import { chromiumPath } from "../../support/gpu.js";

if (!chromiumPath && process.env.TRACEFUSE_HOSTS === "required") throw new Error("The tests of hosts need Chromium.");
if (!chromiumPath) console.warn("Skipping the hosts in a browser: there is no Chromium.");

export const pageWith = (script, type = "module") =>
  `<!doctype html><title>tracefuse</title><link rel="icon" href="icon.txt"><script type="${type}" src="${script}"></script>`;

/** Headers for a policy that allows only the page's own files, and whatever `more` adds for scripts. */
export const policy = (more = "") => ({ "content-security-policy": `default-src 'self'; script-src 'self' ${more}` });

/**
 * One Chromium for a file of tests. `open` gives the line of JSON that a page logs, as its `report`, with the errors and
 * warnings before it. Nothing is evaluated from outside, which would be exempt from the page's policy.
 */
export function useChromium() {
  let launched;
  afterAll(async () => (await launched)?.close());

  async function open(url) {
    launched ??= launchChromium();
    const page = await (await launched).newPage();
    const complaints = [];
    const logged = new Promise((resolve, reject) => {
      page.on("pageerror", reject).on("crash", reject);
      page.on("console", (message) => {
        const type = message.type();
        const text = message.text();
        if (type === "log") resolve(JSON.parse(text));
        if (/error|warning/.test(type) && !/icon\./.test(message.location().url)) complaints.push(text);
      });
    });
    try {
      const [report] = await Promise.all([logged, page.goto(url, { waitUntil: "commit" })]);
      return { report, complaints };
    } finally {
      await page.close();
    }
  }

  async function visit(folder, options) {
    const server = await serveFolder(folder, options);
    onTestFinished(server.close);
    return open(`${server.origin}/index.html`);
  }

  return { open, visit };
}
