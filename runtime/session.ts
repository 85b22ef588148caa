import type { FunctionManifest } from "./manifest.ts";

/**
 * Owns a wasm memory or a GPU device, and the weights and state stored there. All compiled code runs in a session:
 * `jit` and eager ops share one, and each artefact has its own.
 */
export interface Session<Code> {
  load(code: Code): LoadedProgram;
  /** Frees what the session holds. Neither it nor its programs may be used again. */
  close(): void;
}

/** The functions of one compiled module, loaded in a session. */
export interface LoadedProgram {
  readonly functions: readonly FunctionManifest[];
  /** Releases its references to the session's weights. A later call acquires them again. */
  release(): void;
}
