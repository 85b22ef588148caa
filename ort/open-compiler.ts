import type { OrtEnv } from "./index.ts";
import type { CompileSettings, ModelCompiler, ModelSource } from "./model-compiler.ts";

/** The compiler of a new session. It no longer needs the caller's bytes once its first `readWeights` has resolved. */
export async function openCompiler(
  source: ModelSource,
  settings: CompileSettings,
  _env: OrtEnv,
): Promise<ModelCompiler> {
  const { openLocalCompiler } = await import("./compiler/index.ts");
  return openLocalCompiler(source, settings);
}
