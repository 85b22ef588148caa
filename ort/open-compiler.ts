import { TracefuseError } from "../runtime/errors.ts";
import { hostHasRelaxedSimd } from "../runtime/wasm/relaxed-probe.ts";
import { CachedCompiler } from "./cache/cached-compiler.ts";
import { Entries } from "./cache/entries.ts";
import { sha256 } from "./cache/hash.ts";
import type { Store } from "./cache/store.ts";
import { BUILD_VERSION } from "./cache/version.generated.ts";
import type { OrtEnv } from "./index.ts";
import { KeptSource } from "./kept-source.ts";
import type { CompileSettings, ModelCompiler, ModelSource } from "./model-compiler.ts";
import { currentPlatform, type Platform } from "./platform.ts";
import { WorkerCompiler } from "./worker/worker-compiler.ts";

function storeOf(platform: Platform, setting: unknown): Store | undefined {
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

/** A hash of all that decides what is compiled. */
async function keyOf(source: KeptSource, settings: CompileSettings): Promise<string> {
  const ordered = { ...settings, fixedSizes: Object.entries(settings.fixedSizes).sort() };
  return sha256(JSON.stringify([BUILD_VERSION, hostHasRelaxedSimd(), ordered, await source.fingerprint()]));
}

/** The compiler of a new session. It no longer needs the caller's bytes once its first `readWeights` has resolved. */
export async function openCompiler(given: ModelSource, settings: CompileSettings, env: OrtEnv): Promise<ModelCompiler> {
  const platform = await currentPlatform();
  const store = storeOf(platform, env.tracefuse?.cache);
  const source = await KeptSource.open(given, platform);
  try {
    const entries = store && new Entries(store, await keyOf(source, settings));
    // Meanwhile the worker starts, or the cache is read. Either of those reports a failure.
    const isKept = source.keep(entries);
    isKept.catch(() => {});
    const worker = new WorkerCompiler(source, isKept, settings, platform);
    return entries ? new CachedCompiler(entries, source, isKept, worker) : worker;
  } catch (error) {
    source.close();
    throw error;
  }
}
