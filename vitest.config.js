import { fileURLToPath } from "node:url";
import { defineConfig } from "vitest/config";

const source = (path) => fileURLToPath(new URL(path, import.meta.url));

/** The suites that start many processes, compile large models or many shaders, or search at random. CI runs them. */
const LONG_SUITES = [
  "cli/bench-command",
  "cli/cli-signatures",
  "cli/install",
  "cli/interrupted-writes",
  "cli/start-up",
  "cli/text-memory",
  "cli/viewer",
  "cli/vite-plugin",
  "cli/watch",
  "compiler/attention-kernel",
  "compiler/bundles",
  "compiler/gpu-products",
  "compiler/schedules",
  "conformance/reference",
  "debugging/cancellation",
  "docs/code",
  "docs/contributing",
  "examples/playground",
  "formats/export-onnx-ops",
  "formats/onnx-models",
  "formats/onnx-reference-models",
  "formats/onnx-reference-webgpu",
  "fuzz/parsers",
  "fuzz/programs",
  "fuzz/random-graphs",
  "fuzz/random-transforms",
  "hosts/artefact",
  "hosts/faults",
  "hosts/library",
  "hosts/ort-cache",
  "hosts/switch",
  "library/parts",
  "library/singular-points",
  "ort/api",
  "ort/memory",
  "ort/reference-models",
  "runtime/gpu-cache",
  "runtime/large-memory",
  "runtime/large-weights",
  "runtime/scale",
  "runtime/tuning",
  "runtime/webgpu",
];
const named = process.argv.some((argument) => /\.test\b/.test(argument));
const left = process.env.TRACEFUSE_TESTS === "all" || named ? [] : LONG_SUITES;
if (left.length > 0) console.warn(`Skipping the long suites: ${left.join(", ")}. TRACEFUSE_TESTS=all runs them.`);

export default defineConfig({
  resolve: {
    alias: [
      { find: /^tracefuse$/, replacement: source("library/index.ts") },
      { find: /^tracefuse\/io$/, replacement: source("formats/io.ts") },
      { find: /^tracefuse\/onnx$/, replacement: source("formats/onnx.ts") },
      { find: /^tracefuse\/node$/, replacement: source("formats/node.ts") },
      { find: /^tracefuse\/ort$/, replacement: source("ort/index.ts") },
    ],
  },
  test: {
    include: ["test/**/*.test.js"],
    exclude: ["**/node_modules/**", ...left.map((name) => `test/${name}.test.js`)],
    globalSetup: ["test/support/global-setup.js"],
    setupFiles: ["test/support/setup.js"],
    // Loading Binaryen takes a second, so test files share a process.
    isolate: false,
    maxWorkers: 2,
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
