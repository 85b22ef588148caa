import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { build, createLogger, createServer } from "vite";
import { expect, onTestFinished } from "vitest";
import { execute } from "../../support/cli.js";

// The bundlers, with no configuration but where they listen and log, unless they are given a file.

const ESBUILD = join(dirname(createRequire(import.meta.url).resolve("esbuild/package.json")), "bin/esbuild");

/** Runs the command, which must neither fail nor warn. */
export async function esbuild(folder, line) {
  const { status, stderr } = await execute(folder, ESBUILD, [...line.split(" "), "--log-level=warning"]);
  expect({ status, stderr }).toEqual({ status: 0, stderr: "" });
}

function logged(root, configFile = false) {
  const warnings = [];
  const keep = (message) => warnings.push(message);
  const customLogger = { ...createLogger("silent"), warn: keep, warnOnce: keep, error: keep };
  return { warnings, config: { root, configFile, logLevel: "warn", customLogger } };
}

/** Builds `root`/dist, and gives the warnings. */
export async function viteBuild(root, configFile) {
  const { warnings, config } = logged(root, configFile);
  await build(config);
  return warnings;
}

/** Starts the dev server until the test ends. `warnings` grows as it serves. */
export async function viteDev(root, headers, configFile) {
  const { warnings, config } = logged(root, configFile);
  const server = await createServer({ ...config, server: { host: "127.0.0.1", port: 0, headers } });
  onTestFinished(() => server.close());
  await server.listen();
  return { url: server.resolvedUrls.local[0], warnings };
}
