import { BINARYEN_GZIP_BASE64 } from "../../compiler/codegen-wasm/binaryen/wasm.generated.ts";
import { decodeBase64 } from "../../runtime/artefact/base64.ts";
import { pause, piecesOf } from "../pieces.ts";

// Whole groups of four characters, which inflate to about a megabyte.
const PIECE_CHARACTERS = 2 ** 18;

/** Binaryen's wasm. The session's thread prepares it, as it has nothing else to do while the worker reads the model. */
export async function compileBinaryen(): Promise<WebAssembly.Module> {
  const pieces = piecesOf(BINARYEN_GZIP_BASE64.length, PIECE_CHARACTERS);
  const compressed = new ReadableStream<BufferSource>({
    async pull(controller) {
      await pause();
      const range = pieces.shift();
      if (range) controller.enqueue(decodeBase64(BINARYEN_GZIP_BASE64.slice(...range)) as Uint8Array<ArrayBuffer>);
      else controller.close();
    },
  });
  const wasm = await new Response(compressed.pipeThrough(new DecompressionStream("gzip"))).arrayBuffer();
  return WebAssembly.compile(wasm);
}
