import { RELAXED_TILES_SECTION } from "../../runtime/wasm/relaxed-tiles.ts";
import type { Phases } from "../ir/phases.ts";
import { WasmModule } from "./binaryen/builder.ts";

// Relaxed SIMD has a faster multiply-add, but a host without relaxed SIMD rejects any module that uses it. `jit`
// compiles for the host that it runs on. An artefact must run anywhere, so its module is plain, and calls its tile
// functions through a table. If the host allows it, a second module fills that table with relaxed copies of them.

/** Puts the second module in a custom section of `plain`, if any tile function has a relaxed form. */
export function* embedRelaxedTiles(plain: WasmModule): Phases<void> {
  const generators = plain.replaceableTiles;
  if (generators.length === 0) return;
  const relaxed = new WasmModule({ shared: plain.options.shared, relaxedSimd: true });
  try {
    relaxed.fillImportedTable(generators.map((generate) => generate(relaxed)));
    yield* relaxed.shrinkPhases();
    plain.addCustomSection(RELAXED_TILES_SECTION, relaxed.binary());
  } finally {
    relaxed.dispose();
  }
}
