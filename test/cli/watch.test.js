import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as pause } from "node:timers/promises";
import { np } from "tracefuse";
import { writeNpy } from "tracefuse/io";
import { expect, onTestFinished, test } from "vitest";
import { callCli, execute, MAIN, useFolders } from "../support/cli.js";
import { externalModel } from "../support/onnx-graphs.js";
import { until } from "../support/until.js";

const newFolder = useFolders();

/** Starts `compile --watch`. `after(change)` gives what it printed from the change until it was waiting again. */
function watching(folder, line) {
  const child = spawn(process.execPath, [MAIN, "compile", ...line.split(" "), "--watch"], { cwd: folder });
  onTestFinished(() => void child.kill());
  let log = "";
  child.stderr.on("data", (text) => {
    log += text;
  });
  const after = async (change = () => {}) => {
    const start = log.length;
    await change();
    await until(() => expect(log.slice(start)).toMatch(/watching for changes\n$/));
    return log.slice(start);
  };
  /** Several times as long as a change takes to be announced. */
  const staysQuiet = async () => {
    const before = log;
    await pause(700);
    expect(log).toBe(before);
  };
  return { child, after, staysQuiet };
}

async function resultOf(folder, module, call) {
  const script = `const model = await (await import("${module}")).load(); console.log(${call}.data[0]);`;
  const { stdout, stderr } = await execute(folder, process.execPath, ["--input-type=module", "-e", script]);
  return stderr || Number(stdout);
}

const childrenOf = ({ pid }) => readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);

test("a module is compiled again when anything that it reads changes", async () => {
  const folder = newFolder({
    "package.json": '{ "type": "module" }',
    "m.ts": `import { appendFileSync, existsSync, readFileSync } from "node:fs";
      import type { Tensor } from "tracefuse";
      import { readNpy } from "tracefuse/io";
      import { scale } from "./lib/scale.ts";
      const bias = readNpy(readFileSync(new URL("bias.npy", import.meta.url)));
      const { extra } = await import("./" + "extra.js");
      // What it writes itself, or has compiled to, must not set it off.
      appendFileSync("runs.txt", String(existsSync("runs.txt") && existsSync("m.wasm")));
      export const f = (w: Tensor, x: Tensor<"float32", [1]>) => x.mul(w).mul(scale).add(bias).add(extra);`,
    "lib/scale.ts": "export const scale = ;",
    "extra.js": "export const extra = 0;",
    "bias.npy": writeNpy(np.array([100])),
    "w.json": "[1]",
  });
  const write = (name, content) => writeFileSync(join(folder, name), content);
  const result = () => resultOf(folder, "./m.js", "model.f(Float32Array.of(1))");
  const { child, after, staysQuiet } = watching(folder, "m.ts --weights w=w.json --out .");
  expect(await after()).toMatch(/\[syntax-error\].*\n {2}at lib\/scale.ts:1:22/);

  // A save by renaming, which brings an import of a file whose folder does not exist yet.
  const added = await after(() => {
    write("lib/scale.ts~", 'export { scale } from "../deep/er/value";');
    renameSync(join(folder, "lib/scale.ts~"), join(folder, "lib/scale.ts"));
  });
  expect(added).toContain('Cannot import "../deep/er/value"');
  await after(() => {
    mkdirSync(join(folder, "deep/er"), { recursive: true });
    write("deep/er/value.ts", "export const scale = 2;");
  });
  expect(await result()).toBe(102);
  write("unrelated.ts", "");
  await staysQuiet();

  const burst = await after(() => {
    for (let scale = 10; scale <= 30; scale++) write("deep/er/value.ts", `export const scale = ${scale};`);
    write("bias.npy", writeNpy(np.array([200])));
    write("extra.js", "export const extra = 1000;");
    write("w.json", "[2]");
  });
  expect(burst.match(/.* changed$/gm)).toEqual([expect.stringContaining("and 3 more changed")]);
  expect(await result()).toBe(1260);

  expect(await after(() => rmSync(join(folder, "deep"), { recursive: true }))).toContain("nothing was written");
  expect(await result()).toBe(1260);

  // A build that hangs gives way to the next.
  mkdirSync(join(folder, "deep/er"), { recursive: true });
  write("deep/er/value.ts", 'import fs from "node:fs"; fs.mkdirSync("hung"); for (;;); export const scale = 0;');
  await until(() => expect(readdirSync(folder)).toContain("hung"));
  await after(() => write("deep/er/value.ts", "export const scale = 3;"));
  expect(await result()).toBe(1206);
  await staysQuiet();

  const children = process.platform === "linux" ? childrenOf(child) : [];
  child.kill("SIGINT");
  expect(await once(child, "exit")).toEqual([null, "SIGINT"]);
  for (const pid of children) expect(() => process.kill(Number(pid), 0)).toThrow("ESRCH");
}, 300_000);

test("an ONNX model is compiled again when its external data changes", async () => {
  const folder = newFolder({ "m.onnx": externalModel("data/w.bin"), "data/w.bin": Float32Array.of(2) });
  const result = () => resultOf(folder, "./out/m.js", "model.run({ x: Float32Array.of(3) }).y");
  const { after } = watching(folder, "m.onnx --out out");
  await after();
  expect(await result()).toBe(6);
  expect(await after(() => writeFileSync(join(folder, "data/w.bin"), Float32Array.of(5)))).toContain("w.bin changed");
  expect(await result()).toBe(15);
});

test("nothing is kept of a watcher that has fired", async () => {
  const folder = newFolder({ "input.txt": "" });
  const from = (file) => JSON.stringify(new URL(`../../dist/cli/watch/${file}.js`, import.meta.url));
  const script = `import { writeFileSync } from "node:fs";
    import { setTimeout as pause } from "node:timers/promises";
    import { Dependencies } from ${from("dependencies")};
    import { stampOf } from ${from("stamps")};
    import { DependencyWatcher } from ${from("watcher")};
    async function round(text) {
      const [dependencies, path] = [new Dependencies(), process.cwd() + "/input.txt"];
      dependencies.record({ kind: "read", path, stamp: stampOf(path) });
      pause(200).then(() => writeFileSync(path, text));
      await new Promise((changed) => new DependencyWatcher(dependencies, changed, console.error));
      return new WeakRef(dependencies);
    }
    const rounds = [await round("a"), await round("bb"), await round("ccc")];
    await pause(200);
    gc();
    console.log(rounds.filter((inputs) => inputs.deref()).length);`;
  // That the process ends shows that no folder is watched any more.
  const { stdout, stderr } = await execute(folder, process.execPath, [
    "--expose-gc",
    "--input-type=module",
    "-e",
    script,
  ]);
  expect([stderr, stdout]).toEqual(["", "0\n"]);
});

test("flags that suit no model end the command", async () => {
  expect((await callCli(newFolder(), "compile add.ir --out out --target interpreter --watch")).status).toBe(2);
});
