// Visits to a page in Chromium, and the memory that they take.

import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { launchWithProfile } from "../../test/support/browser.js";

const SAMPLE_MILLISECONDS = 20;

/** Calls `use` with a folder for a browser's profile, which is empty at first. */
export async function withProfile(use) {
  const profile = mkdtempSync(join(tmpdir(), "tracefuse-profile-"));
  try {
    return await use(profile);
  } finally {
    rmSync(profile, { recursive: true, force: true, maxRetries: 5 });
  }
}

/** Starts a browser, and calls `use` with its page. */
export async function withPage(profile, use) {
  const context = await launchWithProfile(profile);
  try {
    return await use(context.pages()[0]);
  } finally {
    await context.close();
  }
}

/** Opens the site, and calls one of the functions of hosts/page.js. */
export async function callInPage(page, origin, name, ...args) {
  await page.goto(`${origin}/index.html`);
  return page.evaluate(([name, args]) => globalThis[name](...args), [name, args]);
}

function residentBytes(id) {
  try {
    return 1024 * Number(/^VmRSS:\s*(\d+)/m.exec(readFileSync(`/proc/${id}/status`, "utf8"))?.[1] ?? 0);
  } catch {
    // The process has ended, or this is not Linux.
    return 0;
  }
}

/** Runs `visit`, and adds to its result the most memory that the browser's processes held, less that of an empty page. */
export async function withPeakMemory(page, origin, visit) {
  const session = await page.context().browser().newBrowserCDPSession();
  async function sample() {
    const { processInfo } = await session.send("SystemInfo.getProcessInfo");
    return processInfo.reduce((sum, { id }) => sum + residentBytes(id), 0);
  }
  await page.goto(`${origin}/empty.html`);
  // The browser is still starting its services.
  await sleep(1000);
  const empty = await sample();
  let peak = empty;
  let visiting = true;
  const visited = visit().finally(() => {
    visiting = false;
  });
  async function watch() {
    for (; visiting; await sleep(SAMPLE_MILLISECONDS)) peak = Math.max(peak, await sample());
  }
  const [result] = await Promise.all([visited, watch()]);
  return { ...result, peakBytes: empty > 0 ? peak - empty : undefined };
}
