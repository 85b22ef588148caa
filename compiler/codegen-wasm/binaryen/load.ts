import "./check-host.ts";
import { gunzipSync } from "fflate";
import { decodeBase64 } from "../../../runtime/artefact/base64.ts";
import { startBinaryen } from "./start.ts";
import { BINARYEN_GZIP_BASE64 } from "./wasm.generated.ts";

// Importing Binaryen's package would spend most of its time on a literal of 14 MB. The build has taken the wasm out of
// it. Some versions of Bun have no DecompressionStream.
const wasm = (): Uint8Array<ArrayBuffer> => gunzipSync(decodeBase64(BINARYEN_GZIP_BASE64)) as Uint8Array<ArrayBuffer>;

await startBinaryen(await WebAssembly.compile(wasm()));
