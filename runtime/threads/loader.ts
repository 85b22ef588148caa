import type * as Loader from "../wasm/loader.ts";
import { newSharedMemory } from "./memory.ts";
import { Pool } from "./pool.ts";

// The entry of the code that an artefact carries if it was compiled with threads.

type Arguments = Parameters<typeof Loader.load>;

/** `loader`, for models that have a pool of their own. Only `load` can wait for workers to start. */
export function withThreads(loader: typeof Loader, threads: number): typeof Loader {
  const using = (pool: Pool, { manifest, ...assets }: Arguments[0]): Arguments[0] => ({
    ...assets,
    manifest: { ...manifest, memory: newSharedMemory, instantiate: pool.linking(threads, manifest.instantiate) },
  });
  const finished = (pool: Pool, model: object): object =>
    Object.defineProperties(model, { threads: { get: () => pool.size }, close: { value: () => pool.shrink(1) } });
  return {
    loadSync(artefact, options) {
      const pool = new Pool();
      return finished(pool, loader.loadSync(using(pool, artefact), options));
    },
    async load(artefact, options) {
      const pool = new Pool();
      // The workers start while the files are read.
      const { started } = await pool.grow(threads, artefact.importer);
      try {
        const model = await loader.load(using(pool, artefact), options);
        await started;
        return finished(pool, model);
      } catch (error) {
        await started;
        pool.shrink(1);
        throw error;
      }
    },
  };
}
