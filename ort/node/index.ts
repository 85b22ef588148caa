import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { homedir, tmpdir } from "node:os";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";
import { TracefuseError } from "../../runtime/errors.ts";
import { explainReadError } from "../../runtime/host.ts";
import { copyToMemory, type OpenFile, readPieces } from "../open-file.ts";
import type { Platform } from "../platform.ts";
import { openDiskFile } from "./disk-file.ts";
import { FolderStore } from "./folder-store.ts";

// The platform of Node, Bun and Deno.

const pathOf = (location: string): string => (/^file:/i.test(location) ? fileURLToPath(location) : location);

function userCacheFolder(): string {
  const { XDG_CACHE_HOME, LOCALAPPDATA } = process.env;
  if (XDG_CACHE_HOME && isAbsolute(XDG_CACHE_HOME)) return XDG_CACHE_HOME;
  if (process.platform === "win32" && LOCALAPPDATA) return LOCALAPPDATA;
  // Deno needs a further permission for `homedir`.
  return join(process.env.HOME || homedir(), process.platform === "darwin" ? "Library/Caches" : ".cache");
}

async function openPath(given: string, beside?: string): Promise<OpenFile> {
  const path = beside === undefined ? pathOf(given) : join(dirname(beside), given);
  try {
    return await openDiskFile(resolve(path));
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    throw new TracefuseError(...explainReadError(path, code, message));
  }
}

/**
 * Copies `file` to a temporary file that is unlinked at once, so that nothing is left behind however the process ends.
 */
async function copyToTemporaryFile(file: OpenFile): Promise<OpenFile> {
  const folder = await mkdtemp(join(tmpdir(), "tracefuse-"));
  try {
    const path = join(folder, "model");
    await writeFile(path, readPieces(file));
    return await openDiskFile(path);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}

/** The modules that the bundled compiler requires. Not every host gives a worker `require`. */
const REQUIRED = ["node:fs", "node:path", "node:util"];

const workerScript = (source: string): string => `
  Promise.all(${JSON.stringify(["node:worker_threads", ...REQUIRED])}.map((name) => import(name))).then(([threads, ...modules]) => {
    const require = (name) => modules[${JSON.stringify(REQUIRED)}.indexOf(name)];
    const { parentPort } = threads;
    const port = { postMessage: (...args) => parentPort.postMessage(...args) };
    parentPort.on("message", (data) => port.onmessage({ data }));
    ${source}.serve(port);
  })`;

const IN_DENO = "Deno" in globalThis;

export const node: Platform = {
  workersReopenFiles: IN_DENO,

  store(folder = process.env.TRACEFUSE_CACHE) {
    if (/^(?:false|off|0)$/i.test(folder ?? "")) return undefined;
    const isUsual = !folder || /^(?:true|on|1)$/i.test(folder);
    return new FolderStore(isUsual ? join(userCacheFolder(), "tracefuse", "ort") : resolve(pathOf(folder)));
  },

  openPath,

  // In Deno a worker opens files by path, so it could not read an unlinked one.
  copy: (file) => (IN_DENO ? copyToMemory(file) : copyToTemporaryFile(file).catch(() => copyToMemory(file))),

  spawn(source, { onMessage, onFailure }) {
    const worker = new Worker(workerScript(source), { eval: true, execArgv: [] });
    worker.on("message", onMessage);
    worker.on("error", (error) => onFailure(error.message));
    worker.on("exit", () => onFailure("it has ended"));
    return {
      send: (message) => worker.postMessage(message),
      keepAlive: (wanted) => (wanted ? worker.ref() : worker.unref()),
      stop: () => void worker.terminate(),
    };
  },
};
