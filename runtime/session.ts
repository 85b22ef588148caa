import type { FunctionManifest } from "./manifest.ts";

/**
 * The owner of a wasm memory or a GPU device, and of the weights and the state that lie there. All compiled code runs in
 * one: `jit` and eager ops share a session, and an artefact has its own.
 */
export interface Session<Code> {
  load(code: Code): Program;
  /** Frees what the session holds. Neither it nor its programs may be used again. */
  close(): void;
}

/** The functions of one compiled module, loaded in a session. */
export interface Program {
  readonly functions: readonly FunctionManifest[];
  /** Gives up its share of the session's weights. A later call takes them again. */
  release(): void;
}
