// What ONNX Runtime Web needs to run on Dawn's Node binding, which must have been installed.

import { setFlagsFromString } from "node:v8";
import { describeAdapter } from "./dawn.js";

export const SOFTWARE = (await describeAdapter()).software;
// V8 spends minutes of processor time optimising this build, which is wasted when nothing is timed.
if (SOFTWARE) setFlagsFromString("--no-wasm-dynamic-tiering --no-wasm-tier-up");

// ONNX Runtime uploads from its shared wasm memory. Browsers accept that, but Dawn's Node binding needs a private copy.
const { writeBuffer } = GPUQueue.prototype;
GPUQueue.prototype.writeBuffer = function (buffer, offset, data, ...range) {
  return writeBuffer.call(
    this,
    buffer,
    offset,
    data.buffer instanceof SharedArrayBuffer ? data.slice() : data,
    ...range,
  );
};
