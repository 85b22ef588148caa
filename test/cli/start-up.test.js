import { existsSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { np } from "tracefuse";
import { writeNpy, writeNpz, writeSafetensors } from "tracefuse/io";
import { expect, test } from "vitest";
import { execute, MAIN, useFolders } from "../support/cli.js";
import { externalModel } from "../support/onnx-graphs.js";

const fixture = (path) => fileURLToPath(new URL(`../fixtures/${path}`, import.meta.url));
const built = (path) => JSON.stringify(new URL(`../../dist/${path}`, import.meta.url));

const x = np.array([1, 2]);
const folder = useFolders()({
  "record.mjs": 'import { register } from "node:module";\nregister("./hooks.mjs", import.meta.url);',
  "hooks.mjs": `import { appendFileSync } from "node:fs";
    export function load(url, context, next) {
      appendFileSync("loaded.txt", url + "\\n");
      return next(url, context);
    }`,
  "x.npy": writeNpy(x),
  "x.npz": writeNpz({ x }),
  "x.safetensors": writeSafetensors({ x }),
  "x.csv": "1,2\n",
  "m.onnx": externalModel("w.bin"),
  "w.bin": Float32Array.of(2),
});

const HEAVY = {
  binaryen: "/binaryen/wasm.generated.js",
  "ts-morph": "/node_modules/ts-morph/",
  formats: "/dist/formats/",
};

/** Runs Node, and gives what it printed and which of the heavy parts it loaded. */
async function loading(...args) {
  const record = join(folder, "loaded.txt");
  if (existsSync(record)) rmSync(record);
  const { status, stdout, stderr } = await execute(folder, process.execPath, ["--import", "./record.mjs", ...args]);
  expect([status, stderr]).toEqual([0, ""]);
  const urls = readFileSync(record, "utf8");
  return { stdout, parts: Object.keys(HEAVY).filter((part) => urls.includes(HEAVY[part])) };
}

const script = (source) => loading("--input-type=module", "-e", source);

test("the library loads Binaryen, and neither ts-morph nor the formats", async () => {
  expect((await script(`import ${built("library/index.js")};`)).parts).toEqual(["binaryen"]);
});

test("the library is a few dozen modules", async () => {
  await script(`import ${built("library/index.js")};`);
  expect(readFileSync(join(folder, "loaded.txt"), "utf8").split("\n").length).toBeLessThan(80);
});

test("its bundle keeps the names of the source, and is the only copy", async () => {
  const { stdout } = await script(`import * as library from ${built("library/index.js")};
    import { Tensor } from ${built("library/core/tensor.js")};
    const names = (functions) => Object.values(functions).flatMap((f) => f?.name ?? []).sort();
    console.log(JSON.stringify([Tensor === library.Tensor, Tensor.name, names(library.np)]));`);
  const names = Object.values(np).flatMap((f) => f?.name ?? []);
  expect(JSON.parse(stdout)).toEqual([true, "Tensor", names.sort()]);
});

test.each(["io", "onnx", "node"])("tracefuse/%s gives tensors that can compile", async (entry) => {
  expect((await script(`import ${built(`formats/${entry}.js`)};`)).parts).toEqual(["binaryen", "formats"]);
});

test("a tensor from tracefuse/io has its methods, though nothing else is imported", async () => {
  const { stdout } = await script(`import { readFileSync } from "node:fs";
    import { readNpy } from ${built("formats/io.js")};
    const x = readNpy(readFileSync("x.npy"));
    const inherited = [];
    for (const key in x) if (!Object.hasOwn(x, key)) inherited.push(key);
    console.log(x.mul(3).T.sum().item(), x.astype("complex64").neg().abs().toArray(), inherited);`);
  expect(stdout).toBe("9 [ 1, 2 ] []\n");
});

test("the Vite plugin loads none of them", async () => {
  expect((await script(`import ${built("vite/index.js")};`)).parts).toEqual([]);
});

test("nor does any help, or the version", async () => {
  const help = await loading(MAIN, "--help");
  const commands = [...help.stdout.matchAll(/^ {2}(\w+) \[options\]/gm)].map(([, name]) => name);
  expect(commands).toEqual(expect.arrayContaining(["compile", "run", "ir", "opt", "bench", "export", "inspect"]));
  expect(help.parts).toEqual([]);
  for (const args of [["--version"], ...commands.map((command) => [command, "--help"])]) {
    expect((await loading(MAIN, ...args)).parts).toEqual([]);
  }
});

test.each([
  ["x.npy", "float32"],
  ["x.npz", "float32"],
  ["x.safetensors", "float32"],
  ["x.csv", "2 values"],
  ["add.ir", "add"],
  [fixture("checkpoints/v2"), "tensors"],
  ["m.onnx", "Mul"],
  [fixture("tf-models/session"), "ops:"],
])("inspect %s needs only the formats", async (file, word) => {
  expect(await loading(MAIN, "inspect", file)).toEqual({ stdout: expect.stringContaining(word), parts: ["formats"] });
});

test("without Binaryen, the large ops and loops that reading a model may run are interpreted", async () => {
  const result = await script(`import { lax, np } from ${built("library/namespaces.js")};
    const doubled = lax.foriLoop(0, 10, (_, x) => x.mul(2), np.array(1));
    console.log(np.ones([100000]).sum().item(), doubled.item());`);
  expect(result).toEqual({ stdout: "100000 1024\n", parts: [] });
});
