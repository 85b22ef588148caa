import * as plain from "../wasm/loader.ts";
import { WasmSession } from "../wasm/session.ts";
import { newSharedMemory } from "./memory.ts";
import { WorkerPool } from "./pool.ts";

// The entry point of the runtime of an artefact that was compiled with threads. Each model has its own pool.

export { unload } from "../artefact/model.ts";

/** Stops the workers of a session that is dropped without being closed. They would hold its memory for ever. */
let dropped: FinalizationRegistry<WorkerPool> | undefined;

const sessionsWith =
  (pool: WorkerPool): plain.NewSession =>
  (newWeights) => {
    const session = new WasmSession(newSharedMemory(), newWeights, pool);
    if (pool.hasWorkers) {
      dropped ??= new FinalizationRegistry((unused) => unused.shrink(1));
      dropped.register(session.heap, pool);
    }
    return session;
  };

const withThreadCount = (model: object, pool: WorkerPool): object =>
  Object.defineProperty(model, "threads", { get: () => pool.size });

/** This cannot wait for workers to start, so the model runs on one thread. */
export function loadSync(artefact: plain.WasmArtefact, options?: plain.LoadOptions): object {
  const pool = new WorkerPool();
  return withThreadCount(plain.loadSync(artefact, options, sessionsWith(pool)), pool);
}

export async function load(artefact: plain.WasmArtefact, options?: plain.LoadOptions): Promise<object> {
  const pool = new WorkerPool();
  // The workers start while the files are read.
  const { started } = await pool.grow(artefact.manifest.threads ?? 1, artefact.importer);
  try {
    const model = await plain.load(artefact, options, sessionsWith(pool));
    await started;
    return withThreadCount(model, pool);
  } catch (error) {
    await started;
    pool.shrink(1);
    throw error;
  }
}
