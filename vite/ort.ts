import type { UserConfig } from "vite";

/** `onnxruntime-web` and its builds, such as `onnxruntime-web/webgpu`, but not its files, such as `…/ort-wasm.wasm?url`. */
const ONNX_RUNTIME_WEB = /^onnxruntime-web(?:\/(?:all|jspi|wasm|webgl|webgpu))?$/;

/**
 * Puts `tracefuse/ort` in the place of ONNX Runtime Web. It is an alias, and not a `resolveId` hook, because the dev
 * server bundles dependencies ahead of time, and heeds only aliases there.
 */
export const ortConfig = (): UserConfig => ({
  resolve: {
    alias: [{ find: ONNX_RUNTIME_WEB, replacement: "tracefuse/ort" }],
    // The library that imports it does not depend on tracefuse, so it is looked for in the project.
    dedupe: ["tracefuse"],
  },
});
