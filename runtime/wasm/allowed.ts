import { loadFailure } from "../artefact/assets.ts";

const EMPTY_MODULE = [0, 97, 115, 109, 1, 0, 0, 0];

/** Throws unless this host may compile WebAssembly. `otherwise` is advice for hosts where no policy can allow it. */
export function checkWasmAllowed(otherwise: string): void {
  try {
    new WebAssembly.Module(new Uint8Array(EMPTY_MODULE));
  } catch (cause) {
    throw loadFailure(
      `This host forbids compiling WebAssembly. In a page, add 'wasm-unsafe-eval' to script-src in the Content-Security-Policy. ${otherwise} (${(cause as Error).message})`,
    );
  }
}
