import { decodeBase64 } from "../artefact/base64.ts";

// An artefact's module has only plain SIMD, and calls its tile functions through the table that it exports as `tiles`.
// A small second module has the same functions in relaxed SIMD, and puts them in that table as it is instantiated.

/** The second module, unless the host lacks relaxed SIMD or, as workerd does, forbids compiling bytes. */
export function compileRelaxedTiles(base64: string | undefined): WebAssembly.Module | undefined {
  try {
    return base64 ? new WebAssembly.Module(decodeBase64(base64) as Uint8Array<ArrayBuffer>) : undefined;
  } catch {
    return undefined;
  }
}

/** Instantiates `module`, with the tile functions of `relaxedTiles` in place of its own. */
export function instantiate(
  module: WebAssembly.Module,
  env: WebAssembly.ModuleImports,
  relaxedTiles?: WebAssembly.Module,
): WebAssembly.Exports {
  const { exports } = new WebAssembly.Instance(module, { env });
  if (relaxedTiles) new WebAssembly.Instance(relaxedTiles, { env: { memory: env.memory, tiles: exports.tiles } });
  return exports;
}
