import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { compile, np } from "tracefuse";
import { readNpy } from "tracefuse/io";
import { describe, expect, test } from "vitest";
import { DUMP_STAGES } from "../../compiler/stages.ts";
import { callCli, execute, MAIN, spawnCli, useFolders } from "../support/cli.js";
import { npyBytes } from "../support/npy.js";

const folderWith = useFolders();
const floats = (shape, ...values) => npyBytes("<f4", shape, Float32Array.from(values));
const read = (folder, file) => readFileSync(join(folder, file), "utf8");
const list = (folder, inner) => readdirSync(join(folder, inner)).sort();

const ADD_IR = readFileSync(new URL("../fixtures/cli/add.ir", import.meta.url), "utf8");
const INPUTS = { "a.npy": floats([2, 2], 1, 2, 3, 4), "b.npy": floats([2, 2], 10, 20, 30, 40) };
const RUN_ADD = "run add.ir --input a=a.npy --input b=b.npy --input k=3";
const HEAD = 'import type { Tensor } from "tracefuse";\n\ninterface Unused {\n  x: number;\n}\n';

function expectFailure({ status, stdout, stderr }, code, ...texts) {
  for (const text of [`TracefuseError [${code}]: `, ...texts]) expect(stderr).toContain(text);
  expect({ status, stdout }).toEqual({ status: code === "usage" ? 2 : 1, stdout: "" });
}

function expectSuccess(result) {
  expect(result.status, result.stderr).toBe(0);
  return result.stdout;
}

describe.concurrent("a module as the model", () => {
  test("compile makes a typed method of each export, and it loads under a CommonJS project", async () => {
    const folder = folderWith({
      "package.json": '{ "type": "commonjs" }',
      "use.mjs": `import { load } from "./out/network.js";
        const model = await load();
        const x = Float32Array.of(1, 2, 3, 4);
        const layer = { w: Float32Array.of(0, 1, 1, 0), b: Float32Array.of(1, 1) };
        const results = [model.predict(x), model.gradient(x.subarray(2)), model.dense(layer, x)];
        results.push(model.step({ layers: [layer] }, x, 0.5).total);
        console.log(results.map(({ data }) => data.join()).join(" "));`,
    });
    expect(expectSuccess(await spawnCli(folder, "compile network.ts --out out"))).toBe("");
    expect(list(folder, "out")).toEqual(["network.d.ts", "network.js", "network.wasm", "package.json"]);
    expect(read(folder, "out/network.d.ts")).toContain("Scales each column.");
    const used = await execute(folder, process.execPath, ["use.mjs"]);
    expect(used).toEqual({ status: 0, stdout: "10,200,30,400 6,8 3,2,5,4 7\n", stderr: "" });
  });

  test("run takes nested inputs and numbers, and keeps the model's logging off stdout", async () => {
    const folder = folderWith({ ...INPUTS, "w.npy": floats([2, 2], 0, 1, 1, 0), "bias.npy": floats([2], 1, 1) });
    const inputs =
      "--input params.layers.0.w=w.npy --input params.layers.0.b=bias.npy --input x=a.npy --input rate=0.5";
    const result = await spawnCli(folder, `run network.ts --function default ${inputs} --json`);
    expect(JSON.parse(expectSuccess(result))).toEqual({
      y: { dtype: "float32", shape: [2, 2], data: [1.5, 1, 2.5, 2] },
      total: { dtype: "float32", shape: [], data: [7] },
    });
    expect(result.stderr).toBe("the model is loading\n");
  });

  test("ir lists the functions when there are several", async () => {
    expectFailure(
      await spawnCli(folderWith(), "ir network.ts"),
      "usage",
      "--function",
      "step, dense, gradient, predict",
    );
  });

  test("the traced stage shows constants, checks and barriers, and --remove-checks leaves none", async () => {
    const folder = folderWith();
    const traced = expectSuccess(await spawnCli(folder, "ir checked.ts --stage traced"));
    const optimized = expectSuccess(
      await spawnCli(folder, "ir checked.ts --stage optimized --remove-checks --dim n=3"),
    );
    for (const op of ["arith.constant", "check_numerics", "stop_gradient"]) {
      expect(traced).toContain(op);
      expect(optimized).not.toContain(op);
    }
    expect(optimized).toContain("%x: f32[3]");
  });

  test("a NaN fails its check, at the line of the check", async () => {
    const result = await spawnCli(folderWith({ "x.npy": floats([2], 1, NaN) }), "run checked.ts --input x=x.npy");
    expectFailure(result, "check-failed", "Checking b : Tensor had NaN values\n  at checked.ts:4:13   const b = check");
  });

  test("a JavaScript model is declared by --spec and its inputs", async () => {
    const model = 'import { np } from "tracefuse";\nexport const f = (p, x) => np.add(x.mul(p.k), p.biases[0]);';
    const folder = folderWith({ ...INPUTS, "m.js": model, "package.json": "{}" });
    const inputs = "--input x=a.npy --input p.k=2 --input p.biases.0=b.npy";
    const result = await spawnCli(folder, `run m.js --spec x=float32[n,2] ${inputs}`);
    expect(result).toEqual({ status: 0, stdout: "output: float32[2, 2]\n[[12, 24],\n [36, 48]]\n", stderr: "" });
  });

  test("a number that meets an integer tensor is not truncated", async () => {
    const model = `${HEAD}export const f = (x: Tensor<"int32", []>, n: number) => x.mul(n);`;
    const result = await spawnCli(folderWith({ "m.ts": model }), "run m.ts --input x=3 --input n=0.5");
    expectFailure(result, "number-out-of-range", "n is used as int32");
  });

  const withBody = (body) => `${HEAD}export function f(x: Tensor<"float32", [2, 3]>) {\n  ${body}\n}\n`;
  const windows = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;
  test.each([
    [
      "a shape mismatch",
      { "m.ts": windows(withBody("return x.matmul(x);")) },
      "shape-mismatch",
      "m.ts:7:12   return x",
    ],
    ["an exception", { "m.ts": withBody("return x.nope(1);") }, "invalid-model", "not a function\n  at m.ts:7:12"],
    ["no annotation", { "m.ts": `${HEAD}export const f = (x) => x;` }, "missing-annotation", "at m.ts:6:19"],
    ["bad TypeScript", { "m.ts": 'import "./h";', "h.ts": `${HEAD}let a = ;` }, "syntax-error", "at h.ts:6:9   let a"],
    ["bad JavaScript", { "m.ts": 'import "./h.mjs";', "h.mjs": "\nlet a;\nlet a;" }, "syntax-error", "at h.mjs:2:5"],
    ["bad JSON", { "m.ts": 'import "./w.json";', "w.json": "[1," }, "syntax-error", "w.json is not valid JSON"],
    ["a missing import", { "m.ts": `${HEAD}import "./gone.js";` }, "load-failed", "at m.ts:6:8"],
    ["a missing export", { "m.ts": `${HEAD}import { gone } from "tracefuse";\ngone();` }, "load-failed", "m.ts:6:10"],
  ])("%s is located, and nothing is written", async (_, files, code, text) => {
    const folder = folderWith(files);
    expectFailure(await spawnCli(folder, "compile m.ts --out out"), code, text);
    expect(existsSync(join(folder, "out"))).toBe(false);
  });

  test("a write that fails leaves the earlier artefact whole", async () => {
    const folder = folderWith({ "out/add.js": "// Compiled by tracefuse.", "out/add.weights.bin": "TFW1" });
    const script = 'ulimit -f 1; exec "$0" "$1" compile add.ir --out out';
    expectFailure(await execute(folder, "sh", ["-c", script, process.execPath, MAIN]), "write-failed", "too large");
    expect(list(folder, "out")).toEqual(["add.js", "add.weights.bin"]);
    expect(read(folder, "out/add.js")).toBe("// Compiled by tracefuse.");
  });

  test("--help loads neither Binaryen nor ts-morph", async () => {
    const folder = folderWith({
      "guard.mjs": 'import { register } from "node:module";\nregister("./hooks.mjs", import.meta.url);',
      "hooks.mjs": `export function resolve(specifier, context, next) {
        if (/binaryen|ts-morph/.test(specifier)) throw new Error(specifier);
        return next(specifier, context);
      }`,
    });
    const help = await execute(folder, process.execPath, ["--import", "./guard.mjs", MAIN, "--help"]);
    expect(expectSuccess(help)).toMatch(/compile.*run.*ir/s);
  });
});

describe("usage", () => {
  test("--version is that of the package", async () => {
    const { version } = JSON.parse(readFileSync(new URL("../../package.json", import.meta.url)));
    expect(expectSuccess(await callCli(folderWith(), "--version"))).toBe(`${version}\n`);
  });

  test.each([
    ["frobnicate", "unknown command"],
    ["compile add.ir", "--out"],
    ["compile add.ir --out out --target interpreter", "no artefact"],
    ["ir add.ir --stage late", DUMP_STAGES.join(", ")],
    ["ir add.ir --dim n=-1", "whole number"],
    ["ir add.ir --dim n=1 --dim n=2", "twice"],
    ["ir add.ir --dim m=1", "named sizes are: n."],
    ["ir add.ir --spec a=float32[2", "x=float32[batch,784]"],
    ["ir add.ir --function sub", "functions are: add."],
    ["run add.ir --input a.npy", "x=FILE.npy"],
    ["run add.ir --input a=a.npy", "--input b=FILE.npy (float32[n, 2]), --input k="],
    [`${RUN_ADD} --input c=1`, "inputs are: a, b, k."],
    [`${RUN_ADD} --out y.txt`, ".npy, .npz or .safetensors"],
  ])("%s", async (line, text) => expectFailure(await callCli(folderWith(INPUTS), line), "usage", text));
});

describe("a model that cannot be read", () => {
  const files = { "dir.ts/x": "", "empty.ts": "", "m.py": "x", "wide.ir": Buffer.from(ADD_IR, "utf16le") };
  test.each([
    ["gone.ts", "file-not-found", "gone.ts does not exist"],
    ["dir.ts", "invalid-file", "dir.ts is a folder"],
    ["empty.ts", "invalid-model", "empty.ts is empty"],
    ["m.py", "invalid-model", "m.py has the unknown extension .py"],
    ["wide.ir", "invalid-file", "wide.ir is not UTF-8"],
    ["bad.ir", "invalid-ir", "at bad.ir:3:16   %0 = add %a, %c"],
  ])("%s", async (model, code, text) => {
    const folder = folderWith({ ...files, "bad.ir": ADD_IR.replace("%a, %b", "%a, %c") });
    expectFailure(await callCli(folder, `ir ${model}`), code, text);
  });
});

describe("run", () => {
  const runWith = (files, flags = "") => callCli(folderWith({ ...INPUTS, ...files }), `${RUN_ADD} ${flags}`);
  const PRINTED = "output.0: float32[2, 2]\n[[11, 22],\n [33, 44]]\noutput.1: int32[]\n6\n";

  test.each(["wasm", "interpreter"])("prints each result on %s", async (target) => {
    expect(await runWith({}, `--target ${target}`)).toEqual({ status: 0, stdout: PRINTED, stderr: "" });
  });

  test("reads IR text with a byte-order mark and CRLF", async () => {
    expect(expectSuccess(await runWith({ "add.ir": `\uFEFF${ADD_IR.replaceAll("\n", "\r\n")}` }))).toBe(PRINTED);
  });

  test("--json spells out the numbers that JSON lacks", async () => {
    const files = { "a.npy": floats([2, 2], NaN, -Infinity, -0, 0.1), "b.npy": floats([2, 2], 0, 0, -0, 0) };
    expect(JSON.parse(expectSuccess(await runWith(files, "--json")))["output.0"].data).toEqual([
      "NaN",
      "-Infinity",
      "-0",
      0.1,
    ]);
  });

  test("--out writes a file for each of several results, and says so", async () => {
    const folder = folderWith(INPUTS);
    const result = await callCli(folder, `${RUN_ADD} --out out/y.npy`);
    expect(expectSuccess(result)).toBe("");
    expect(result.stderr).toContain("y.output.1.npy");
    expect(list(folder, "out")).toEqual(["y.output.0.npy", "y.output.1.npy"]);
    expect([...readNpy(readFileSync(join(folder, "out/y.output.0.npy"))).data()]).toEqual([11, 22, 33, 44]);
  });

  test("--out takes a lone result", async () => {
    const lone = ADD_IR.replace("(f32[n, 2], i32[])", "i32[]").replace("return %0, %1", "return %1");
    const folder = folderWith({ ...INPUTS, "add.ir": lone });
    expectSuccess(await callCli(folder, `${RUN_ADD} --out y.npy`));
    expect(readNpy(readFileSync(join(folder, "y.npy"))).item()).toBe(6);
  });

  test("NumPy's default dtypes are converted, with a note", async () => {
    const { stdout, stderr } = await runWith({
      "a.npy": npyBytes("<f8", [2, 2], Float64Array.of(1 + 1e-12, 2, 3, 4)),
      "b.npy": npyBytes("<i8", [2, 2], BigInt64Array.of(10n, 20n, 30n, 40n)),
    });
    expect(stdout).toBe(PRINTED);
    expect(stderr).toMatch(/a\.npy from float64 to float32.*b\.npy from int64 to float32/s);
  });

  test.each([
    [npyBytes("<i8", [2, 2], BigInt64Array.of(1n, 2n, 3n, 2n ** 24n + 1n)), "number-out-of-range", "holds 16777217"],
    [
      floats([1, 2], 1, 2),
      "shape-mismatch",
      "b must be float32[n, 2] with n = 2 (from a), but b.npy holds float32[1, 2]",
    ],
    [floats([4], 1, 2, 3, 4), "shape-mismatch", "b.npy holds float32[4]"],
    [INPUTS["b.npy"].subarray(0, -1), "invalid-file", "b.npy is cut off"],
    [floats([1e12, 2], 1, 2), "invalid-file", "b.npy is cut off"],
    ["1,2\n3,4\n", "invalid-file", "b.npy is not in the .npy format"],
  ])("a faulty input is named (%#)", async (bytes, code, text) => {
    expectFailure(await runWith({ "b.npy": bytes }), code, text);
  });

  test("--dim holds the inputs to a size", async () => {
    expectFailure(await runWith({}, "--dim n=1"), "shape-mismatch", "a must be float32[1, 2]");
  });
});

describe("ir", () => {
  test.each(DUMP_STAGES)("shows the %s stage", async (stage) => {
    expect(expectSuccess(await callCli(folderWith(), `ir add.ir --stage ${stage}`))).toContain("add");
  });

  test("--out writes text that reads back", async () => {
    const folder = folderWith();
    expectSuccess(await callCli(folder, "ir add.ir --dim n=5 --out fixed.ir"));
    expect(expectSuccess(await callCli(folder, "ir fixed.ir"))).toBe(ADD_IR.replaceAll("[n,", "[5,"));
  });

  test.each([
    ["add.ir", "the model itself"],
    [".", "not a plain file"],
    ["add.ir/x.ir", "a file stands where a folder should be"],
  ])("--out %s is refused", async (out, text) => {
    expectFailure(await callCli(folderWith(), `ir add.ir --out ${out}`), "write-failed", text);
  });
});

describe("compile", () => {
  test("it removes the parts of an earlier build, and no other file of their names", async () => {
    const folder = folderWith({ "package.json": '{ "type": "module" }' });
    const weights = np.arange(2000).astype("float32");
    for (const target of ["wasm", "webgpu"]) {
      const { files } = await compile((x) => x.mul(weights), [weights], { target, name: "add" });
      for (const [name, content] of Object.entries(files)) writeFileSync(join(folder, name), content);
    }
    const parts = () => list(folder, ".").filter((name) => /^add\.w/.test(name));
    const all = ["add.wasm", "add.weights.bin", "add.wgsl"];
    expect(parts()).toEqual(all);
    expectSuccess(await callCli(folder, "compile add.ir --out . --inline"));
    expect(parts()).toEqual([]);
    for (const name of all) writeFileSync(join(folder, name), "// build 1 of mine");
    expectSuccess(await callCli(folder, "compile add.ir --out . --inline"));
    expect(parts()).toEqual(all);
  });

  test("a function named then is refused for its name, and not called as a promise's", async () => {
    const source =
      'import type { Tensor } from "tracefuse"; export const then = (x: Tensor<"float32", [2]>) => x.add(1);';
    const { stderr } = await spawnCli(folderWith({ "then.ts": source }), "compile then.ts --out out");
    expect(stderr).toContain('A function named "then"');
  });

  test("an exported class is not a function of the model, but a frozen function is", async () => {
    const source = "export class Layer {}\nexport const f = Object.freeze(function (x) { return x.neg(); });";
    const listing = expectSuccess(await spawnCli(folderWith({ "m.mjs": source }), "inspect m.mjs --spec x=float32[2]"));
    expect(listing.match(/^function .*/gm)).toEqual(["function f"]);
  });

  test("an expression that is too long for TypeScript is refused with a remedy", async () => {
    const source = `export const f = (x) => x${".add(1)".repeat(20_000)};`;
    const { stderr } = await spawnCli(folderWith({ "long.ts": source }), "compile long.ts --out out");
    expect(stderr).toMatch(/^TracefuseError \[limit-exceeded\]: .*long.ts nests .* Split a long expression/);
  });

  test("no package.json is added where it would change the meaning of other scripts", async () => {
    const folder = folderWith({ "package.json": "{}", "out/lib/legacy.js": "module.exports = 1;" });
    const result = await callCli(folder, "compile add.ir --out out");
    expectSuccess(result);
    expect(result.stderr).toContain('"type": "module"');
    expect(list(folder, "out")).not.toContain("package.json");
  });
});
