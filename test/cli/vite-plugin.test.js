import { mkdirSync, mkdtempSync, readdirSync, readFileSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { chromium } from "playwright-core";
import { build, createServer, preview } from "vite";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import tracefuse, { tracefuse as named } from "../../dist/vite/index.js";
import { flagsOf, mergeOptions, optionsInQuery } from "../../vite/options.ts";
import { TypesFile } from "../../vite/types-file.ts";
import { execute } from "../support/cli.js";
import { chromiumPath, hasGpu } from "../support/gpu.js";
import { externalModel } from "../support/onnx-graphs.js";
import { until } from "../support/until.js";

const TSC = fileURLToPath(new URL("../../node_modules/typescript/bin/tsc", import.meta.url));
if (!chromiumPath) console.warn("Skipping the Vite plugin's tests in a page: Chromium is not installed.");

const scratch = realpathSync(mkdtempSync(join(tmpdir(), "tracefuse-vite-")));
afterAll(() => rmSync(scratch, { recursive: true }));

function write(root, files) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, name)), { recursive: true });
    writeFileSync(join(root, name), content);
  }
  return root;
}

const project = (files) =>
  write(mkdtempSync(join(scratch, "my app ")), {
    "package.json": '{ "type": "module" }',
    "index.html": '<!doctype html><body><script type="module" src="/src/main.ts"></script>',
    "src/model.ts": `import { np, type Tensor } from "tracefuse";
import { scale } from "./scale.ts";
const ramp = np.array(Array.from({ length: 2000 }, (_, i) => i));
export const predict = (x: Tensor<"float32", ["batch", 1]>) => x.mul(ramp).mul(scale);`,
    "src/scale.ts": "export const scale = 2;",
    "src/net.onnx": externalModel("w.bin"),
    "src/w.bin": Float32Array.of(7),
    ...files,
  });

const configOf = (root, options, more) => ({
  root,
  configFile: false,
  logLevel: "silent",
  plugins: [tracefuse(options)],
  server: { host: "127.0.0.1", port: 0 },
  preview: { host: "127.0.0.1", port: 0 },
  ...more,
});

let browser;
beforeAll(async () => {
  if (chromiumPath) browser = await chromium.launch({ executablePath: chromiumPath, args: ["--enable-unsafe-webgpu"] });
});
afterAll(() => browser?.close());

/** Opens the page of `server`, and gives a function that waits for it to show a text. */
async function visit(server) {
  const page = await browser.newPage();
  onTestFinished(async () => {
    await page.close();
    await server.close();
  });
  await page.goto(server.resolvedUrls.local[0], { waitUntil: "commit" });
  const shows = (text) => until(async () => expect(await page.textContent("body")).toBe(text));
  return { page, shows };
}

describe("vite build", () => {
  let root;
  const settings = () => configOf(root, { models: { "src/net.onnx": { deterministic: true } } }, { base: "/under/" });

  beforeAll(async () => {
    root = project({
      "src/main.ts": `import { load } from "./model.ts?tracefuse";
        import { load as loadForGpu } from "./net.onnx?tracefuse&target=webgpu";
        import address from "./net.onnx?url";
        const scores: Float32Array = (await load()).predict(Float32Array.of(3)).data;
        const worker = new Worker(new URL("./worker.ts", import.meta.url), { type: "module" });
        const answer = await new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
        Object.assign(window, {
          onGpu: () => loadForGpu().then((net) => net.run({ x: Float32Array.of(4) }).then(({ y }) => y.data[0])),
        });
        document.body.textContent = [scores[1000], answer, typeof address].join();`,
      "src/worker.ts": `import { load } from "./net.onnx";
        load().then((net) => postMessage(net.run({ x: Float32Array.of(3) }).y.data[0]));`,
      "src/urls.d.ts": 'declare module "*?url" { const address: string; export default address; }',
      "tsconfig.json": JSON.stringify({
        compilerOptions: { strict: true, noEmit: true, module: "esnext", moduleResolution: "bundler", types: [] },
        include: ["src"],
        exclude: ["src/model.ts"],
      }),
    });
    await build(settings());
  }, 300_000);

  test("emits the code and the weights as hashed assets", () => {
    const assets = readdirSync(join(root, "dist/assets")).map((name) => name.replace(/-[\w-]{8}\./, "-HASH."));
    const ours = assets.filter((name) => !/\.(?:js|onnx)$/.test(name));
    expect(ours.sort()).toEqual(["model-HASH.wasm", "model.weights-HASH.bin", "net-HASH.wasm", "net-HASH.wgsl"]);
  });

  test.skipIf(!chromiumPath)("runs under a base, in a page and in its worker", async () => {
    const { page, shows } = await visit(await preview(settings()));
    await shows("6000,21,string");
    if (hasGpu) expect(await page.evaluate("onGpu()")).toBe(28);
  });

  test("gives each import the types of its own methods", async () => {
    const check = () => execute(root, process.execPath, [TSC, "--pretty", "false"]);
    expect(await check()).toEqual({ status: 0, stdout: "", stderr: "" });
    write(root, {
      "src/wrong.ts": `import { load } from "./model.ts?tracefuse";
        import { load as loadNet } from "./net.onnx";
        (await load()).predict(Int32Array.of(3));
        (await load()).run();
        (await loadNet()).run({ input: Float32Array.of(3) });
        (await loadNet()).run({ x: Float32Array.of(3) }).then;`,
    });
    const lines = [...(await check()).stdout.matchAll(/^src\/wrong.ts\((\d+),/gm)].map(([, line]) => Number(line));
    expect(lines).toEqual([3, 4, 5, 6]);
  });

  test("for a server, gives a module that needs no other file", async () => {
    write(root, {
      "src/server.ts": `import { load } from "./net.onnx?tracefuse&const=x=[5]";
        console.log((await load()).run().y.data[0]);`,
    });
    await build(configOf(root, {}, { build: { ssr: "src/server.ts", outDir: "server" } }));
    expect(await execute(root, process.execPath, ["server/server.js"])).toMatchObject({ stdout: "35\n" });
  });

  test("fails on an option that the command line refuses", async () => {
    const broken = project({ "src/main.ts": 'export * from "./net.onnx?tracefuse&target=tpu";' });
    await expect(build(configOf(broken))).rejects.toThrow(/TracefuseError \[usage\].*tpu.*wasm, webgpu/);
  });
});

test.skipIf(!chromiumPath)(
  "vite dev shows an error at the user's line, and reloads when any input changes",
  async () => {
    const root = project({
      "src/scale.ts": 'import { np } from "tracefuse";\nexport const scale = np.ones([2]).add(np.ones([3]));',
      "src/main.ts": `import { load } from "./model.ts?tracefuse";
        import { load as loadNet } from "./net.onnx";
        const x = Float32Array.of(3);
        document.body.textContent = [(await load()).predict(x).data[1], (await loadNet()).run({ x }).y.data[0]].join();`,
      "src/private.js": 'import fs from "node:fs"; fs.mkdirSync("ran");',
    });
    const server = await (await createServer(configOf(root))).listen();
    const { page, shows } = await visit(server);
    const overlay = (part) => page.locator(`vite-error-overlay .${part}`).textContent({ timeout: 90_000 });
    expect(await overlay("message-body")).toContain("TracefuseError [shape-mismatch]");
    expect(await overlay("file")).toContain("src/scale.ts:2:35");
    expect(await overlay("frame")).toContain("2 | export const scale");

    write(root, { "src/scale.ts": "export const scale = 2;" });
    await shows("6,21");
    write(root, { "src/w.bin": Float32Array.of(10) });
    await shows("6,30");
    write(root, { "src/scale.ts": "export const scale = ;" });
    expect(await overlay("message-body")).toContain("TracefuseError [syntax-error]");
    write(root, { "src/scale.ts": "export const scale = 5;" });
    await shows("15,30");

    // Only an import compiles a file, and never a request.
    await fetch(`${server.resolvedUrls.local[0]}src/private.js?tracefuse`);
    expect(readdirSync(root)).not.toContain("ran");
  },
  300_000,
);

describe("options", () => {
  test("the plugin is both the default export and a named one", () => expect(named).toBe(tracefuse));

  test("those of an import override those of the plugin", () => {
    const general = { fastMath: true, findNaN: true, dim: { n: 1, m: 2 }, const: { k: [1, 2] }, function: "f" };
    const query = optionsInQuery("tracefuse=label&fast-math=false&dim=n=3&function=g&function=h&const=e=1e+3&inline");
    expect(flagsOf(mergeOptions(general, query)).join(" ")).toBe(
      "--inline --function=g --function=h --dim=n=3 --dim=m=2 --const=k=[1,2] --const=e=1e+3 --find-nan",
    );
  });

  test("a stray or malformed one is refused", () => {
    expect(() => tracefuse({ out: "x" })).toThrow('no option "out"');
    expect(() => tracefuse({ models: { "a.ts": { dim: "n=1" } } })).toThrow("dim must be an object");
    expect(() => optionsInQuery("tracefuse&dump=x")).toThrow('no option "dump"');
    expect(() => optionsInQuery("tracefuse&dim=3")).toThrow("dim=NAME=VALUE");
  });
});

test("the types of two models of one name are never confused, and last as long as their imports", () => {
  const root = project({ "a/m.onnx": "", "b/m.onnx": "", "a/x.ts": '"./m.onnx"', "b/x.ts": '"./m.onnx"' });
  const warnings = [];
  const declare = (folder, specifier) => {
    const file = new TypesFile(join(root, "env.d.ts"), (warning) => warnings.push(warning));
    file.declare(
      specifier,
      join(root, folder, "m.onnx"),
      join(root, folder, "x.ts"),
      `export type ${folder} = {\n};\n`,
    );
    return [...readFileSync(join(root, "env.d.ts"), "utf8").matchAll(/"\*\/(.*)" \{\n {2}export type (\w)/g)].map(
      ([, ending, type]) => `${ending} ${type}`,
    );
  };
  expect(declare("a", "./m.onnx")).toEqual(["m.onnx a"]);
  expect(declare("b", "./m.onnx")).toEqual([]);
  expect(warnings).toEqual([expect.stringContaining('"m.onnx?tracefuse=other"')]);
  write(root, { "b/x.ts": '"./m.onnx?tracefuse=b"' });
  expect(declare("b", "./m.onnx?tracefuse=b")).toEqual(["m.onnx a", "m.onnx?tracefuse=b b"]);
});

test("what the user wrote in the file of types stays", () => {
  const MINE = "declare const mine: 1;\n";
  const root = project({ "m.onnx": "", "x.ts": '"./m.onnx"', "mine.d.ts": MINE });
  const textOf = (name) => readFileSync(join(root, name), "utf8");
  const declare = (name, types) =>
    new TypesFile(join(root, name), () => {}).declare("./m.onnx", join(root, "m.onnx"), join(root, "x.ts"), types);
  expect(() => declare("mine.d.ts", "")).toThrow("not written by tracefuse");
  expect(textOf("mine.d.ts")).toBe(MINE);

  declare("env.d.ts", "export type A = 1;\n");
  const generated = textOf("env.d.ts");
  writeFileSync(join(root, "env.d.ts"), generated + MINE);
  for (const name of ["B", "A"]) declare("env.d.ts", `export type ${name} = 1;\n`);
  expect(textOf("env.d.ts")).toBe(`${MINE}\n${generated}`);
});
