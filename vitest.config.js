import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path) => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig({
  resolve: {
    alias: [
      { find: /^tracefuse$/, replacement: source("library/index.ts") },
      { find: /^tracefuse\/io$/, replacement: source("formats/io.ts") },
      { find: /^tracefuse\/onnx$/, replacement: source("formats/onnx.ts") },
      { find: /^tracefuse\/node$/, replacement: source("formats/node.ts") },
    ],
  },
  test: {
    include: ["test/**/*.test.js"],
    globalSetup: ["test/support/global-setup.js"],
    setupFiles: ["test/support/setup.js"],
    // Loading Binaryen takes a second, so test files share a process.
    isolate: false,
    maxWorkers: 2,
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
