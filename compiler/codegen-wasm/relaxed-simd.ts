import { RELAXED_TILES_SECTION } from "../../runtime/wasm/relaxed-tiles.ts";
import type { Phases } from "../ir/phases.ts";
import { WasmModule } from "./binaryen/builder.ts";

// Relaxed SIMD has a multiply-add that may round once, and a module that uses it is refused whole by a host without it.
// `jit` compiles for the host that it is on. An artefact must run splitAnywhere, so its module is plain, and calls its tile
// functions through a table. Where the host allows, a second module fills that table with relaxed copies of them.

/** Puts the second module in a custom section of `plain`, unless that has no tile function that would gain. */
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
