// The entry of `tracefuse/onnx`. It needs no file system.

import "../compiler/codegen-wasm/binaryen/load.ts";
import "../library/install.ts";

export type { ImportedModel, ModelPort } from "./imported/model.ts";
export { loadOnnx, type OnnxOptions } from "./onnx/load.ts";
