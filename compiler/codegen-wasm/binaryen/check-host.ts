import { checkWasmAllowed } from "../../../runtime/wasm/allowed.ts";

// Binaryen is WebAssembly itself, and starts as it is imported. This runs first, to say why that would fail.
checkWasmAllowed("In workerd, use an artefact that `tracefuse compile` has made, and not the library.");
