import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { afterAll, beforeAll, describe, expect, test, vi } from "vitest";
import { tracefuse } from "../../dist/vite/index.js";
import { execute } from "../support/cli.js";
import { chromiumPath } from "../support/gpu.js";
import { floats, graph, modelBytes, node, port } from "../support/onnx-graphs.js";
import { packInto, recipe } from "../support/tarballs.js";
import { esbuild, viteBuild, viteDev } from "./support/bundlers.js";
import { pageWith, policy, useChromium } from "./support/pages.js";
import { PROGRAMS, RUNTIMES, runIn } from "./support/runtimes.js";

// The recipes of docs/guides/transformers-js.md, as they are printed there, each in a new project with the real transformers.js.

const INSTALL_MILLISECONDS = 600_000;

const scratch = mkdtempSync(join(tmpdir(), "tracefuse-switch-"));
beforeAll(() => vi.stubEnv("TRACEFUSE_CACHE", join(scratch, "cache")));
afterAll(() => {
  vi.unstubAllEnvs();
  rmSync(scratch, { recursive: true });
});

const layer = [node("MatMul", "x,w", "h"), node("Relu", "h", "y")];
const ONNX = modelBytes(graph([port("x", [1, 2])], layer, "y", [floats("w", [2, 2], [1, -2, 3, -4])]));

/** A dependency that `require`s ONNX Runtime, as @ricky0123/vad-web does. */
const COMMONJS_CLIENT = `const ort = require("onnxruntime-web/wasm");
  exports.isTracefuse = "tracefuse" in ort.env;
  exports.run = async (bytes) => {
    const session = await ort.InferenceSession.create(bytes);
    return [...(await session.run({ x: new ort.Tensor("float32", [1, 2], [1, 2]) })).y.data];
  };`;

// transformers.js has a small ONNX model of its own for `matmul`.
const MAIN = `import { env, matmul, Tensor } from "@huggingface/transformers";
  import client from "commonjs-client";
  import ort, { InferenceSession, Tensor as OrtTensor } from "onnxruntime-web";
  const switched = ["tracefuse" in env.backends.onnx, client.isTracefuse, "tracefuse" in ort.env];
  if (switched.includes(false)) throw new Error("Not switched: " + switched);
  const bytes = Uint8Array.of(${ONNX});
  const square = new Tensor("float32", Float32Array.of(1, 2, 3, 4), [2, 2]);
  const session = await InferenceSession.create(bytes);
  console.log(JSON.stringify({
    transformers: (await matmul(square, square)).tolist().flat(),
    required: await client.run(bytes),
    imported: [...(await session.run({ x: new OrtTensor("float32", [2, 1], [1, 2]) })).y.data],
  }));`;
const REPORT = { transformers: [7, 10, 15, 22], required: [7, 0], imported: [5, 0] };

async function install(folder, manifest) {
  mkdirSync(folder);
  packInto(folder);
  writeFileSync(join(folder, "package.json"), JSON.stringify(manifest));
  const flags = ["--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"];
  const { status, stderr } = await execute(folder, "npm", ["install", ...flags]);
  expect(status, stderr).toBe(0);
  mkdirSync(join(folder, "node_modules/commonjs-client"));
  const files = {
    "node_modules/commonjs-client/package.json": '{ "name": "commonjs-client", "version": "1.0.0" }',
    "node_modules/commonjs-client/index.js": COMMONJS_CLIENT,
    "main.js": MAIN,
    "index.html": pageWith("./main.js"),
  };
  for (const [name, text] of Object.entries(files)) writeFileSync(join(folder, name), text);
}

const { open, visit } = useChromium();
const POLICY = policy("'wasm-unsafe-eval'; worker-src 'self' blob:");

async function expectBuiltPage(project) {
  const dist = join(project, "dist");
  if (!existsSync(join(dist, "index.html"))) writeFileSync(join(dist, "index.html"), pageWith("./main.js"));
  try {
    expect(readdirSync(dist, { recursive: true }).filter((file) => file.endsWith(".wasm"))).toEqual([]);
    expect(await visit(dist, { headers: POLICY })).toEqual({ report: REPORT, complaints: [] });
  } finally {
    rmSync(dist, { recursive: true });
  }
}

const SWITCHED = JSON.parse(recipe("json", "overrides"));
const notOnnxRuntime = Object.entries(SWITCHED.dependencies).filter(([name]) => !name.startsWith("onnxruntime"));
const UNSWITCHED = { type: "module", dependencies: Object.fromEntries(notOnnxRuntime) };

describe("with overrides", () => {
  const project = join(scratch, "overrides");
  beforeAll(() => install(project, SWITCHED), INSTALL_MILLISECONDS);

  test("neither package of ONNX Runtime is installed", () => {
    const { packages } = JSON.parse(readFileSync(join(project, "package-lock.json"), "utf8"));
    const installed = Object.entries(packages).filter(([path]) => /onnxruntime-(?:node|web)$/.test(path));
    expect(installed.map(([, { name }]) => name)).toEqual(["tracefuse-ort", "tracefuse-ort"]);
  });

  for (const host of RUNTIMES) {
    test.skipIf(!PROGRAMS[host])(`${host} runs transformers.js, and clients that import or require`, async () => {
      vi.stubEnv("TRACEFUSE_CACHE", join(scratch, `cache-${host}`));
      const flags = host === "Deno" ? ["run", "--no-remote", "--no-lock", "-A"] : undefined;
      expect(await runIn(host, project, "main.js", flags)).toEqual(REPORT);
    });
  }

  test("every build of ONNX Runtime Web is tracefuse/ort, to import and to require", async () => {
    const real = createRequire(import.meta.url).resolve("onnxruntime-web");
    const { exports } = JSON.parse(readFileSync(join(real, "../../package.json"), "utf8"));
    const builds = Object.keys(exports).filter((path) => !/\.\w+$/.test(path));
    const names = ["onnxruntime-node", ...builds.map((path) => `onnxruntime-web${path.slice(1)}`)];
    const script = `(async () => {
      const { InferenceSession } = await import("tracefuse/ort");
      for (const name of ${JSON.stringify(names)}) {
        const imported = await import(name);
        const same = [imported, imported.default].every((api) => api.InferenceSession === InferenceSession);
        if (same && require(name) === require("tracefuse/ort")) console.log(name);
      }
    })()`;
    const { stdout } = await execute(project, process.execPath, ["--input-type=commonjs", "-e", script]);
    expect(stdout.trim().split("\n")).toEqual(names);
  });

  test.skipIf(!chromiumPath)("a page needs no configuration of its bundler", async () => {
    await viteBuild(project);
    await expectBuiltPage(project);
  });
});

describe.skipIf(!chromiumPath)("in a page whose project has ONNX Runtime Web", () => {
  const project = join(scratch, "aliases");
  const viteConfig = join(project, "vite.config.js");
  beforeAll(async () => {
    await install(project, UNSWITCHED);
    writeFileSync(viteConfig, recipe("js", "vite.config.js"));
  }, INSTALL_MILLISECONDS);

  test("vite build", async () => {
    await viteBuild(project, viteConfig);
    await expectBuiltPage(project);
  });

  test("vite dev", async () => {
    const { url, warnings } = await viteDev(project, {}, viteConfig);
    expect({ ...(await open(url)), warnings }).toEqual({ report: REPORT, complaints: [], warnings: [] });
  });

  test("esbuild", async () => {
    const [, ...words] = recipe("sh", "esbuild").match(/[^\s\\]+/g);
    await esbuild(project, words.join(" "));
    await expectBuiltPage(project);
  });

  const hasWebpack = existsSync(new URL("node_modules/webpack", import.meta.url));
  test.skipIf(!hasWebpack && process.env.TRACEFUSE_HOSTS !== "required")("webpack", async () => {
    const file = join(project, "webpack.config.js");
    writeFileSync(file, recipe("js", "webpack.config.js"));
    const { default: config } = await import(pathToFileURL(file));
    const webpack = promisify(createRequire(import.meta.url)("webpack"));
    const place = { context: project, output: { path: join(project, "dist") } };
    // Minifying would only take time.
    const stats = await webpack({ ...config, ...place, mode: "production", optimization: { minimize: false } });
    expect(stats.toJson({ all: false, errors: true }).errors).toEqual([]);
    await expectBuiltPage(project);
  });
});

test("the plugin's option ort is true or false", () => {
  expect(() => tracefuse({ ort: "yes" })).toThrow("The option ort must be true or false.");
});
