import { existsSync, lstatSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { np, spec, trace } from "tracefuse";
import { readNpy, writeNpy, writeNpz, writeSafetensors } from "tracefuse/io";
import { describe, expect, test } from "vitest";
import { callCli, spawnCli, useFolders } from "../support/cli.js";
import { externalModel } from "../support/onnx-graphs.js";

const x = np.array([1, 2]);
const large = np.arange(2000).astype("float32");
const irOf = (f) => String(trace(f, [spec("float32", [2])]));
const FILES = {
  "package.json": '{ "type": "module" }',
  "m.ir": irOf((x) => x.mul(2)),
  "pair.ir": irOf((x) => ({ a: x.mul(2), b: x.mul(3) })),
  "x.npy": writeNpy(x),
  "d.npz": writeNpz({ x, labels: x }),
  "w.safetensors": writeSafetensors({ x }),
  "large.npy": writeNpy(large),
  "wide.ir": String(trace((x, w) => w.mul(x), [spec("float32", []), spec("float32", [2000])])),
  "m.onnx": externalModel("w.bin"),
  "w.bin": Float32Array.of(2),
};
const newFolder = useFolders();
const folderWith = (files) => newFolder({ ...FILES, ...files });

const snapshot = (folder) =>
  readdirSync(folder, { recursive: true }).map((name) => {
    const path = join(folder, name);
    return [name, lstatSync(path).isFile() && readFileSync(path, "latin1")];
  });

async function expectRefusal(folder, line, reason, run = callCli) {
  const before = snapshot(folder);
  const { status, stderr } = await run(folder, line);
  expect(stderr).toMatch(new RegExp(`\\[write-failed\\].*${reason}`));
  expect([status, snapshot(folder)]).toEqual([1, before]);
}

const succeed = async (folder, line) => expect(await callCli(folder, line)).toMatchObject({ status: 0 });

describe("a file of the user's, under a name that the command chose", () => {
  const FOREIGN = "tracefuse did not write";
  const FIXED = "wide.ir --weights w=large.npy";

  test.each([
    ["wide.js", `compile ${FIXED} --out .`],
    ["wide.d.ts", `compile ${FIXED} --out .`],
    ["wide.wasm", `compile ${FIXED} --out .`],
    ["wide.weights.bin", `compile ${FIXED} --out .`],
    ["wide.wgsl", `compile ${FIXED} --out . --target webgpu`],
    ["a.safetensors", `ir ${FIXED} --out a.ir`],
    ["steps/00-traced.ir", "ir m.ir --dump steps"],
  ])("%s stays", async (name, line) => {
    await expectRefusal(folderWith({ [name]: "export interface Model {}" }), line, FOREIGN);
    const folder = folderWith();
    await succeed(folder, line);
    await succeed(folder, line);
  });

  test("an array beside the results of run stays, but an earlier result is replaced", async () => {
    await expectRefusal(folderWith({ "y.b.npy": writeNpy(x) }), "run pair.ir --input x=x.npy --out y.npy", FOREIGN);
    const folder = folderWith();
    for (const input of ["x.npy", "[10,20]"]) await succeed(folder, `run pair.ir --input x=${input} --out y.npy`);
    expect(readNpy(readFileSync(join(folder, "y.b.npy"))).toArray()).toEqual([30, 60]);
  });

  test("a dump that was edited or copied is neither replaced nor removed", async () => {
    const folder = folderWith();
    await succeed(folder, "ir m.ir --dump steps");
    const at = (name) => join(folder, "steps", name);
    const text = readFileSync(at("01-EliminateDeadCode.ir"), "utf8");
    writeFileSync(at("01-EliminateDeadCode.ir"), text.replace("mul", "add"));
    writeFileSync(at("02-Mine.ir"), text);
    await expectRefusal(folder, "ir m.ir --dump steps", FOREIGN);
    await succeed(folder, "opt m.ir --passes Simplify --dump steps");
    expect(readdirSync(at("."))).toEqual(["00-traced.ir", "01-EliminateDeadCode.ir", "01-Simplify.ir", "02-Mine.ir"]);
  });

  test("nor is one written through a link, or removed for being empty", async () => {
    const folder = folderWith({ "mine.js": "let a;", "m.wgsl": "" });
    mkdirSync(join(folder, "out"));
    symlinkSync("../mine.js", join(folder, "out/m.js"));
    await expectRefusal(folder, "compile m.ir --out out", FOREIGN);
    await succeed(folder, "compile m.ir --out .");
    expect(existsSync(join(folder, "m.wgsl"))).toBe(true);
  });
});

describe("a file that the command reads", () => {
  const READ = "this command reads it";

  test.each([
    "run m.ir --input d.npz --out d.npz",
    "run m.ir --input x=d.npz:x --out ./deep/../d.npz",
    "run m.ir --input x=link.npy --out x.npy",
    "run m.ir --input x=x.npy --out link.npy",
    "run m.ir --input x=x.npy --out leap/../../x.npy",
    "run m.ir --weights x=w.safetensors --out w.safetensors",
    "export m.ir --const x=x.npy --to onnx --out x.npy",
    "export m.onnx --to onnx --out w.bin",
    "ir m.onnx --format dot --out w.bin",
  ])("stays under %s", async (line) => {
    const folder = folderWith({ "deep/er/notes.txt": "" });
    symlinkSync("x.npy", join(folder, "link.npy"));
    symlinkSync("deep/er", join(folder, "leap"));
    await expectRefusal(folder, line, READ);
  });

  test("stays even if an earlier command wrote it", async () => {
    const folder = folderWith();
    await succeed(folder, "run pair.ir --input x=x.npy --out y.npy");
    await expectRefusal(folder, "run pair.ir --input x=y.a.npy --out y.npy", READ);
    await succeed(folder, "ir wide.ir --weights w=large.npy --out a.ir");
    await expectRefusal(folder, "opt a.ir --passes Simplify --out a", READ);
  });

  test.each(["scale.mjs", "x.npy"])("%s stays, which a module loads as it runs", async (out) => {
    const model = `import { readFile } from "node:fs/promises";
      import { np } from "tracefuse";
      const { scale } = await import(["./scale", "mjs"].join("."));
      const bytes = await readFile(new URL("x.npy", import.meta.url));
      export const f = (x: number) => np.multiply(x, scale * bytes.length);`;
    const folder = folderWith({ "f.ts": model, "scale.mjs": "export const scale = 2;" });
    await expectRefusal(folder, `ir f.ts --out ${out}`, READ, spawnCli);
  });
});

test("a file that --out names, and the command does not read, is replaced", async () => {
  const folder = folderWith();
  await succeed(folder, "run m.ir --input d.npz --out x.npy");
  expect(readNpy(readFileSync(join(folder, "x.npy"))).toArray()).toEqual([2, 4]);
});
