import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { compile, lax, spec, trace } from "tracefuse";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { WasmModule } from "../../compiler/codegen-wasm/binaryen/builder.ts";
import { callCli, execute, MAIN, useFolders } from "../support/cli.js";

describe("the signal of compile", () => {
  const args = [spec("float32", [8, 8])];
  const square = (x) => x.matmul(x).tanh();

  test("one that is aborted already stops it before tracing", async () => {
    const f = vi.fn(square);
    const failure = { code: "aborted", cause: "no need" };
    await expect(compile(f, args, { signal: AbortSignal.abort("no need") })).rejects.toMatchObject(failure);
    expect(f).not.toHaveBeenCalled();
  });

  test("one that a timer aborts stops it, and the module is freed", async () => {
    const controller = new AbortController();
    const { define } = WasmModule.prototype;
    // A slow kernel, during which the timer falls due.
    const defining = vi.spyOn(WasmModule.prototype, "define").mockImplementation(function (...given) {
      setTimeout(() => controller.abort());
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 30);
      return define.apply(this, given);
    });
    const [dispose, binary] = ["dispose", "binary"].map((name) => vi.spyOn(WasmModule.prototype, name));
    onTestFinished(() => vi.restoreAllMocks());
    const error = await compile(square, args, { signal: controller.signal }).catch((failure) => failure);
    expect([error.code, error.cause]).toEqual(["aborted", controller.signal.reason]);
    expect(defining).toHaveBeenCalled();
    expect(binary).not.toHaveBeenCalled();
    expect(dispose).toHaveBeenCalledOnce();
  });

  test("one that is never aborted changes nothing", async () => {
    expect(await compile(square, args, { signal: new AbortController().signal })).toEqual(await compile(square, args));
  });

  test("anything else is refused", async () => {
    await expect(compile(square, args, { signal: new AbortController() })).rejects.toMatchObject({
      code: "invalid-option",
    });
  });
});

describe("the command line", () => {
  const newFolder = useFolders();
  const spin = (x) =>
    lax.whileLoop(
      (y) => y.less(1),
      (y) => y.mul(2),
      x,
    );
  const model = { "spin.ir": String(trace(spin, [spec("float32", [])])) };
  const contents = (folder) =>
    readdirSync(folder, { withFileTypes: true }).map((entry) => [
      entry.name,
      entry.isFile() && readFileSync(join(folder, entry.name), "latin1"),
    ]);

  /** Starts the command after the script `preload`. */
  function start(folder, preload, line) {
    writeFileSync(join(folder, "preload.cjs"), preload);
    const child = spawn(process.execPath, ["-r", "./preload.cjs", MAIN, ...line.split(" ")], { cwd: folder });
    onTestFinished(() => void child.kill("SIGKILL"));
    return child;
  }

  const signalAfterWrite = (signal) => `
    const fs = require("node:fs"), write = fs.writeFileSync;
    fs.writeFileSync = (...args) => (write(...args), process.kill(process.pid, "${signal}"));
    require("node:module").syncBuiltinESMExports();`;

  test("--timeout stops a run", async () => {
    const { status, stderr } = await callCli(newFolder(model), "run spin.ir --input x=0 --timeout 20");
    expect([status, stderr]).toEqual([1, expect.stringMatching(/\[timeout\].*20 ms/)]);
    expect((await callCli(newFolder(model), "run spin.ir --timeout soon")).status).toBe(2);
  });

  test("Ctrl-C ends an endless loop, even if the model listens for it", async () => {
    const folder = newFolder({
      "spin.js": `import { lax } from "tracefuse";
        process.on("SIGINT", () => {});
        export const spin = (x) => lax.whileLoop((y) => y.less(1), (y) => y.mul(2), x);`,
    });
    const announce = `const { Instance } = WebAssembly;
      WebAssembly.Instance = function (module, imports) {
        if (imports?.env?.memory) require("node:fs").writeSync(1, "running");
        return new Instance(module, imports);
      };`;
    const child = start(folder, announce, "run spin.js --spec x=float32[] --input x=0 --out y.npy");
    await once(child.stdout, "data");
    child.kill("SIGINT");
    expect(await once(child, "exit")).toEqual([null, "SIGINT"]);
    expect(readdirSync(folder).filter((name) => name.startsWith("y.npy"))).toEqual([]);
  });

  test("a write that is interrupted, refused or killed leaves a whole artefact", async () => {
    const folder = newFolder(model);
    const out = join(folder, "out");
    await callCli(folder, "compile spin.ir --out whole");
    expect(await once(start(folder, signalAfterWrite("SIGINT"), "compile spin.ir --out out"), "exit")).toEqual([
      null,
      "SIGINT",
    ]);
    const before = contents(out);
    expect(before).toEqual(contents(join(folder, "whole")));

    const other = "compile spin.ir --out out --timeout 9";
    const limited = await execute(folder, "sh", ["-c", `ulimit -f 4; exec "$0" "$1" ${other}`, process.execPath, MAIN]);
    expect([limited.status, limited.stderr]).toEqual([1, expect.stringContaining("[write-failed]")]);
    expect(contents(out)).toEqual(before);

    await once(start(folder, signalAfterWrite("SIGKILL"), other), "exit");
    expect(contents(out).filter(([name]) => !name.endsWith(".tmp"))).toEqual(before);
    await callCli(folder, "compile spin.ir --out out");
    expect(contents(out)).toEqual(before);
  });
});
