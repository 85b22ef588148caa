// The cache folder, and the two ways to fill it: downloading, and running a program.

import { execFileSync } from "node:child_process";
import { createWriteStream, existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";

export const CACHE =
  process.env.TRACEFUSE_ZOO || join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "tracefuse", "zoo");

/** Returns a folder of the cache. If it is missing, `fill` writes a temporary one, which is renamed when it is complete. */
export async function cachedFolder(name, fill) {
  const folder = join(CACHE, name);
  if (existsSync(folder)) return folder;
  mkdirSync(CACHE, { recursive: true });
  const partial = mkdtempSync(join(CACHE, `.partial-${name}-`));
  try {
    await fill(partial);
    if (!existsSync(folder)) renameSync(partial, folder);
  } finally {
    rmSync(partial, { recursive: true, force: true });
  }
  return folder;
}

export async function download(url, path) {
  const response = await fetch(url).catch((error) => {
    throw new Error(`Cannot reach ${url}: ${error.cause?.message ?? error.message}`);
  });
  if (!response.ok) throw new Error(`${url} answered ${response.status} ${response.statusText}.`);
  const megabytes = (bytes) => (bytes / 1e6).toFixed(1);
  const total = Number(response.headers.get("content-length"));
  let received = 0;
  const progress = () =>
    `  ${url.split("/").at(-1)}: ${megabytes(received)}${total ? ` of ${megabytes(total)}` : ""} MB`;

  async function* withProgress(chunks) {
    for await (const chunk of chunks) {
      received += chunk.length;
      if (process.stderr.isTTY) process.stderr.write(`${progress()}\r`);
      yield chunk;
    }
  }
  mkdirSync(dirname(path), { recursive: true });
  await pipeline(response.body, withProgress, createWriteStream(path)).catch((error) => {
    throw new Error(`The download of ${url} failed after ${megabytes(received)} MB: ${error.message}`);
  });
  console.error(progress());
}

/** Runs a program to its end. All that it prints goes to stderr, since stdout is for the report. */
export function run(program, args, cwd) {
  execFileSync(program, args, { cwd, stdio: ["ignore", 2, 2] });
}
