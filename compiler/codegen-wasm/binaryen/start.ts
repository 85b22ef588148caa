import type Binaryen from "binaryen";
import factory from "./script.generated.ts";
import { hasBinaryen, provideBinaryen } from "./toolkit.ts";

/** Emscripten's factory, which scripts/build-compiler-worker.js takes out of Binaryen's package. */
type Factory = (options: {
  instantiateWasm(imports: WebAssembly.Imports, receive: (instance: WebAssembly.Instance) => void): void;
}) => Promise<typeof Binaryen>;

/** Starts Binaryen from its compiled wasm, unless it has started already. */
export async function startBinaryen(module: WebAssembly.Module): Promise<void> {
  if (hasBinaryen()) return;
  const started = await new Promise<typeof Binaryen>((resolve, reject) => {
    (factory as Factory)({
      instantiateWasm: (imports, receive) => void WebAssembly.instantiate(module, imports).then(receive, reject),
    }).then(resolve, reject);
  });
  // Modules of one copy mean nothing to another.
  if (!hasBinaryen()) provideBinaryen(started);
}
