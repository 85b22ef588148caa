// An artefact's module has only plain SIMD, and calls its tile functions through the table that it exports as `tiles`.
// A small second module has the same functions in relaxed SIMD, and puts them in that table as it is instantiated.

/** The custom section of the first module that holds the second. There the two compress together, and no host validates it. */
export const RELAXED_TILES_SECTION = "relaxed-tiles";

/** The second module of `module`, unless the host lacks relaxed SIMD or, as workerd does, forbids compiling bytes. */
export function compileRelaxedTiles(module: WebAssembly.Module): WebAssembly.Module | undefined {
  try {
    const [bytes] = WebAssembly.Module.customSections(module, RELAXED_TILES_SECTION);
    return bytes && new WebAssembly.Module(bytes);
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
