import type { Importer } from "../artefact/assets.ts";
import { inNode } from "../host.ts";
import { WORKER_SOURCE } from "./worker.generated.ts";
import type { InitMessage, InstanceMessage } from "./worker.ts";

/** A worker of any host. */
export interface PoolWorker {
  /** Resolves when the worker has answered its first message, and rejects if it fails to start. */
  readonly ready: Promise<unknown>;
  send(message: InitMessage | InstanceMessage): void;
  stop(): void;
}

/** What is used of Node's `worker_threads`. */
interface NodeThreads {
  Worker: new (source: string, options: object) => NodeWorker;
}

interface NodeWorker extends Pick<Worker, "postMessage" | "terminate"> {
  on(event: string, listener: (value: unknown) => void): this;
  once: NodeWorker["on"];
  unref(): void;
}

const NODE_THREADS = "node:worker_threads";

function spawnInNode({ Worker }: NodeThreads): PoolWorker {
  const source = `import(${JSON.stringify(NODE_THREADS)}).then((threads) => ${WORKER_SOURCE}.serve(threads.parentPort))`;
  const worker = new Worker(source, { eval: true, execArgv: [] });
  const answer = new Promise((resolve, reject) =>
    worker.once("message", resolve).on("error", reject).on("exit", reject),
  );
  return {
    // From then on it does not keep the process alive.
    ready: answer.then(() => worker.unref()),
    send: (message) => worker.postMessage(message),
    stop: () => void worker.terminate(),
  };
}

function spawnInBrowser(): PoolWorker {
  const url = URL.createObjectURL(new Blob([`${WORKER_SOURCE}.serve(self)`], { type: "text/javascript" }));
  const worker = new Worker(url);
  const answer = new Promise((onmessage, onerror) => Object.assign(worker, { onmessage, onerror }));
  return {
    ready: answer.finally(() => URL.revokeObjectURL(url)),
    send: (message) => worker.postMessage(message),
    stop: () => worker.terminate(),
  };
}

/** Returns a function that starts a worker. Either function may throw if the host lacks or forbids workers. */
export async function spawner(importer: Importer): Promise<() => PoolWorker> {
  if (!inNode()) return spawnInBrowser;
  const threads = (await importer(NODE_THREADS)) as NodeThreads;
  return () => spawnInNode(threads);
}
