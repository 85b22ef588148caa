import { TracefuseError } from "../runtime/errors.ts";
import { hostHasRelaxedSimd } from "../runtime/wasm/relaxed-probe.ts";
import { CachedCompiler } from "./cache/cached-compiler.ts";
import { ModelCache } from "./cache/model-cache.ts";
import type { CacheStore } from "./cache/store.ts";
import { BUILD_VERSION } from "./cache/version.generated.ts";
import { sha256 } from "./hash.ts";
import type { OrtEnv } from "./index.ts";
import type { CompileSettings, ModelCompiler, ModelSource } from "./model-compiler.ts";
import { ModelFiles } from "./model-files.ts";
import { currentPlatform, type Platform } from "./platform.ts";
import { WorkerCompiler } from "./worker/worker-compiler.ts";

function storeOf(platform: Platform, setting: unknown): CacheStore | undefined {
  if (setting === false) return undefined;
  if (setting !== undefined && setting !== true && typeof setting !== "string") {
    throw new TracefuseError("invalid-option", "env.tracefuse.cache must be false, or the path of a folder.");
  }
  try {
    return platform.store(setting === true ? "" : setting);
  } catch {
    // A sandboxed frame may not look at Cache Storage, nor Deno at the environment without permission.
    return undefined;
  }
}

/** The cache key: a hash of everything that affects the compiled code. */
async function keyOf(source: ModelFiles, settings: CompileSettings): Promise<string> {
  const ordered = { ...settings, fixedSizes: Object.entries(settings.fixedSizes).sort() };
  return sha256(JSON.stringify([BUILD_VERSION, hostHasRelaxedSimd(), ordered, await source.fingerprint()]));
}

/**
 * Returns the compiler for a new session. It needs the caller's bytes only until its first `readWeights` has resolved.
 */
export async function openCompiler(given: ModelSource, settings: CompileSettings, env: OrtEnv): Promise<ModelCompiler> {
  const platform = await currentPlatform();
  const store = storeOf(platform, env.tracefuse?.cache);
  const source = await ModelFiles.open(given, platform);
  try {
    const cache = store && new ModelCache(store, await keyOf(source, settings));
    // The copying overlaps with starting the worker or reading the cache. Both of those await it, and report its
    // failure.
    const filesCopied = source.copyCallersData(cache);
    filesCopied.catch(() => {});
    const worker = new WorkerCompiler(source, filesCopied, settings, platform);
    return cache ? new CachedCompiler(cache, source, filesCopied, worker) : worker;
  } catch (error) {
    source.close();
    throw error;
  }
}
