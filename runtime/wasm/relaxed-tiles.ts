// An artefact's module has only plain SIMD, and calls its tile functions through the table that it exports as `tiles`.
// A small second module has the same functions in relaxed SIMD, and puts them in that table as it is instantiated.

/** The second module, unless the host lacks relaxed SIMD or, as workerd does, forbids compiling bytes. */
export function compileRelaxedTiles(hex: string | undefined): WebAssembly.Module | undefined {
  const digits = hex?.match(/../g);
  try {
    return digits ? new WebAssembly.Module(Uint8Array.from(digits, (pair) => Number.parseInt(pair, 16))) : undefined;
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
