import { inNode } from "../runtime/host.ts";
import { BrowserStore } from "./cache/browser-store.ts";
import type { CacheStore } from "./cache/store.ts";
import { type OpenFile, openBlob, readPieces } from "./open-file.ts";

/** The compiler's worker, on any host. */
export interface CompilerWorker {
  send(message: unknown): void;
  /** Sets whether it keeps the process alive. */
  keepAlive(wanted: boolean): void;
  stop(): void;
}

export interface WorkerEvents {
  onMessage(message: unknown): void;
  onFailure(reason: string): void;
}

/** What differs between a browser and Node, Bun or Deno. */
export interface Platform {
  /** Set if a worker cannot use the descriptors of this thread, and so opens each file again by its path. */
  readonly workersReopenFiles: boolean;
  /** The cache, if there is one. `folder` is undefined for the usual place. It may throw where access is forbidden. */
  store(folder: string | undefined): CacheStore | undefined;
  /** Opens the file at `path`, which may be relative to the folder of the file `beside`. */
  openPath(path: string, beside?: string): Promise<OpenFile>;
  /** Returns a private copy of `file`, outside the JavaScript heap if possible. */
  copy(file: OpenFile): Promise<OpenFile>;
  /** Runs `source`, an expression, on a worker, and passes the worker's port to its method `serve`. */
  spawn(source: string, events: WorkerEvents): CompilerWorker;
}

const browser: Platform = {
  workersReopenFiles: false,

  // A page that is not served securely has neither Cache Storage nor Web Crypto.
  store: () => (globalThis.caches && globalThis.crypto?.subtle ? new BrowserStore() : undefined),

  openPath: (path) => Promise.reject(new Error(`A browser cannot open the path ${path}.`)),

  // A browser keeps a Blob in another process, and moves it to disk when memory is short.
  async copy(file) {
    if (file.handle instanceof Blob) return file;
    const parts: Blob[] = [];
    for await (const piece of readPieces(file)) parts.push(new Blob([new Uint8Array(piece)]));
    return openBlob(new Blob(parts));
  },

  spawn(source, { onMessage, onFailure }) {
    const url = URL.createObjectURL(new Blob([source, ".serve(self)"], { type: "text/javascript" }));
    const worker = new Worker(url, { name: "tracefuse compiler" });
    worker.onmessage = ({ data }) => onMessage(data);
    worker.onmessageerror = () => onFailure("its answer could not be received");
    worker.onerror = (event) => {
      event.preventDefault();
      onFailure(event.message ?? "it was not allowed to start");
    };
    return {
      send: (message) => worker.postMessage(message),
      keepAlive() {},
      stop() {
        worker.terminate();
        URL.revokeObjectURL(url);
      },
    };
  },
};

export async function currentPlatform(): Promise<Platform> {
  if (!inNode()) return browser;
  // The `browser` field of package.json empties this module in a page's bundle, which Electron may run.
  return (await import("./node/index.ts")).node ?? browser;
}
