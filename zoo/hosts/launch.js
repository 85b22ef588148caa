// How each host other than Node is started on `client.js`.

import { spawn } from "node:child_process";
import { fileURLToPath } from "node:url";
import { FLAGS, PROGRAMS, QUIET_ENVIRONMENT } from "../../test/hosts/support/runtimes.js";
import { QUIET_CHROMIUM } from "../../test/support/browser.js";
import { firefoxPath, prepareFirefox } from "../../test/support/firefox.js";
import { chromiumPath } from "../../test/support/gpu.js";

export const CLIENT = fileURLToPath(new URL("client.js", import.meta.url));

const start = (program, args, stderr = "ignore") =>
  spawn(program, args, { env: { ...process.env, ...QUIET_ENVIRONMENT }, stdio: ["ignore", "ignore", stderr] });

/** Each takes the server's origin and an empty folder for a profile, and returns the process. */
export const LAUNCHERS = {
  chromium(origin, profile) {
    const flags = ["--headless", "--no-sandbox", `--user-data-dir=${profile}`, ...QUIET_CHROMIUM];
    return start(chromiumPath ?? "chromium", [...flags, `${origin}/index.html`]);
  },

  firefox: (origin, profile) =>
    start(firefoxPath ?? "firefox-esr", [...prepareFirefox(profile), `${origin}/index.html`]),

  bun: (origin) => start(PROGRAMS.Bun ?? "bun", [...FLAGS.Bun, CLIENT, origin], "inherit"),
};
