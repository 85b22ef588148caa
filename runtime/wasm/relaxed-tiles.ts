// How an artefact uses relaxed SIMD and still loads on hosts without it. Its main module has only plain SIMD, and calls
// its tile functions through an exported table, `tiles`. A small second module has the same functions in relaxed SIMD.
// Instantiating that one overwrites the entries of the table.

/**
 * The second module is stored in this custom section of the main one. There they compress together, and the host does
 * not validate it.
 */
export const RELAXED_TILES_SECTION = "relaxed-tiles";

/** Compiles the second module, unless the host lacks relaxed SIMD, or forbids compiling bytes as workerd does. */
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
