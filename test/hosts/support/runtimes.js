import { execFile } from "node:child_process";
import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

// The hosts that are programs. A script for any of them prints one line of JSON, its report.

/** The program in whichever package of `scope` npm chose for this platform. Install scripts only copy it from there. */
function installed(scope, path) {
  const folder = fileURLToPath(new URL(`../node_modules/${scope}`, import.meta.url));
  const found = (existsSync(folder) ? readdirSync(folder) : [])
    .filter((name) => !name.includes("musl"))
    .map((name) => join(folder, name, path))
    .find(existsSync);
  if (found) return found;
  const message = `${path} is not installed. Run: npm ci --ignore-scripts --prefix test/hosts`;
  if (process.env.TRACEFUSE_HOSTS === "required") throw new Error(message);
  console.warn(`Skipping some hosts: ${message}`);
}

export const PROGRAMS = {
  Node: process.execPath,
  Bun: installed("@oven", "bin/bun"),
  Deno: installed("@deno", "deno"),
  workerd: installed("@cloudflare", "bin/workerd"),
};

/** Those that run a file and can read others. */
export const RUNTIMES = ["Node", "Bun", "Deno"];

export const FLAGS = { Node: [], Bun: ["--no-install"], Deno: ["run", "--no-remote", "--no-lock", "--allow-read"] };

export const QUIET_ENVIRONMENT = {
  DENO_NO_UPDATE_CHECK: "1",
  DO_NOT_TRACK: "1",
  BUN_ENABLE_CRASH_REPORTING: "0",
  NO_COLOR: "1",
};

/** The report of a program, which must end by itself and well. */
function reportOf(host, cwd, args) {
  const caches = { DENO_DIR: join(cwd, ".deno"), BUN_RUNTIME_TRANSPILER_CACHE_PATH: "0" };
  const options = {
    cwd,
    env: { ...process.env, ...QUIET_ENVIRONMENT, ...caches },
    timeout: 100_000,
    maxBuffer: 2 ** 26,
  };
  return new Promise((resolve, reject) => {
    execFile(PROGRAMS[host], args, options, (error, stdout, stderr) => {
      const line = /^[{[]["{[\d].*/m.exec(stdout + stderr);
      if (error || !line) reject(error ?? new Error(`${host} gave no report: ${stdout}${stderr}`));
      else resolve(JSON.parse(line[0]));
    });
  });
}

export const runIn = (host, folder, file, flags = FLAGS[host]) => reportOf(host, folder, [...flags, file]);

const MODULE_KINDS = { js: "esModule", wasm: "wasm", bin: "data" };

/** Runs the `test` handler of the first of `files`, which are all the modules of a worker. */
export function runInWorkerd(folder, files) {
  const modules = files.map((file) => `(name = "${file}", ${MODULE_KINDS[file.split(".").at(-1)]} = embed "${file}")`);
  writeFileSync(
    join(folder, "config.capnp"),
    `using Workerd = import "/workerd/workerd.capnp";
    const config :Workerd.Config = (
      services = [(name = "main", worker = (compatibilityDate = "2025-01-01", modules = [${modules}]))]);`,
  );
  return reportOf("workerd", folder, ["test", "config.capnp"]);
}
