// Playwright drives only its own patched Firefox. The stock one is opened on a page, which posts its report back.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { json } from "node:stream/consumers";
import { serveFolder } from "./browser.js";

/** The Firefox on the PATH, or the one that FIREFOX names. */
export const firefoxPath =
  process.env.FIREFOX ??
  process.env.PATH.split(delimiter)
    .flatMap((folder) => ["firefox-esr", "firefox"].map((name) => join(folder, name)))
    .find(existsSync);

/** Sets up the empty folder `profile`, and returns the flags that start a headless Firefox with it. */
export function prepareFirefox(profile) {
  // Without DNS, Firefox cannot call its maker's servers. The page is at a numeric address.
  writeFileSync(join(profile, "user.js"), 'user_pref("network.dns.disabled", true);');
  return ["--headless", "--no-remote", "--profile", profile];
}

/** Serves `folder`, calls `action(argument)` in a page of it in Firefox, and returns the result. `action` is sent as text. */
export async function inFirefox(folder, action, argument, timeout = 100_000) {
  const script = `(${action})(${JSON.stringify(argument)})
    .then((result) => ({ result }), (error) => ({ error: String(error) }))
    .then((report) => fetch("/", { method: "POST", body: JSON.stringify(report) }));`;
  const profile = join(folder, "profile");
  mkdirSync(profile);
  writeFileSync(join(folder, "page.js"), script);
  writeFileSync(
    join(folder, "index.html"),
    '<!doctype html><meta charset="utf-8"><body><script src="page.js"></script>',
  );

  let onPost;
  const posted = new Promise((resolve) => {
    onPost = (request, response) => resolve(json(request).finally(() => response.end()));
  });
  const server = await serveFolder(folder, { onPost });
  const flags = prepareFirefox(profile);
  const firefox = spawn(firefoxPath, [...flags, `${server.origin}/index.html`], { stdio: "ignore", timeout });
  const exited = once(firefox, "exit").then(() => ({
    error: "Firefox ended, or timed out, before the page reported.",
  }));
  try {
    const { result, error } = await Promise.race([posted, exited]);
    if (error) throw new Error(error);
    return result;
  } finally {
    firefox.kill();
    server.close();
    await exited;
  }
}
