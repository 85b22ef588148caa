// The entry of `tracefuse/node`: the readers that need a file system.

import "../compiler/codegen-wasm/binaryen/load.ts";
import "../library/install.ts";

export { CheckpointReader } from "./checkpoint/reader.ts";
export type { ImportedModel, ModelPort } from "./imported/model.ts";
export { loadOnnxFile } from "./onnx/file.ts";
export { loadTensorFlow, type TensorFlowOptions } from "./tensorflow/load.ts";
