// How each host other than Node is started on `client.js`.

import { spawn } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { FLAGS, PROGRAMS, QUIET_ENVIRONMENT } from "../../test/hosts/support/runtimes.js";
import { QUIET_CHROMIUM } from "../../test/support/browser.js";
import { chromiumPath } from "../../test/support/gpu.js";

export const CLIENT = fileURLToPath(new URL("client.js", import.meta.url));

/** Without names, Firefox cannot call its maker's servers. The page has an address. */
const FIREFOX_PREFERENCES = 'user_pref("network.dns.disabled", true);';

const start = (program, args, stderr = "ignore") =>
  spawn(program, args, { env: { ...process.env, ...QUIET_ENVIRONMENT }, stdio: ["ignore", "ignore", stderr] });

/** Each takes the server's origin and an empty folder for a profile, and returns the process. */
export const LAUNCHERS = {
  chromium(origin, profile) {
    const flags = ["--headless", "--no-sandbox", `--user-data-dir=${profile}`, ...QUIET_CHROMIUM];
    return start(chromiumPath ?? "chromium", [...flags, `${origin}/index.html`]);
  },

  firefox(origin, profile) {
    writeFileSync(join(profile, "user.js"), FIREFOX_PREFERENCES);
    const flags = ["--headless", "--no-remote", "--profile", profile];
    return start(process.env.FIREFOX ?? "firefox-esr", [...flags, `${origin}/index.html`]);
  },

  bun: (origin) => start(PROGRAMS.Bun ?? "bun", [...FLAGS.Bun, CLIENT, origin], "inherit"),
};
