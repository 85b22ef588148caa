import { cpSync, existsSync, lstatSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { np, spec, trace } from "tracefuse";
import { beforeAll, describe, expect, test } from "vitest";
import { callCli, execute, MAIN, useFolders } from "../support/cli.js";

const newFolder = useFolders();
const SIZE = 2000;

/** Kills its process before the change to the file system that has the number `KILL_AT`, among those named by `CALLS`. */
const KILLER = `
  const fs = require("node:fs");
  let left = Number(process.env.KILL_AT);
  for (const name of process.env.CALLS.split(",")) {
    const original = fs[name + "Sync"];
    fs[name + "Sync"] = (...args) => {
      if (left-- !== 0) return original(...args);
      if (process.env.FAIL) throw Object.assign(new Error("no space"), { code: "ENOSPC" });
      process.kill(process.pid, "SIGKILL");
    };
  }
  require("node:module").syncBuiltinESMExports();`;
const EVERY_CALL = "mkdir,writeFile,link,symlink,rename,rm,rmdir,unlink";

/** The last step of `compile`, alone, which starts twenty times sooner: writes the files of one folder to another. */
const WRITER = `
  import { readdirSync, readFileSync } from "node:fs";
  import { writeFiles } from ${JSON.stringify(new URL("../../dist/cli/files/write.js", import.meta.url))};
  const [from, to, times = 1] = process.argv.slice(2);
  const files = new Map(readdirSync(from).map((name) => [to + "/" + name, readFileSync(from + "/" + name)]));
  const stale = ["m.wasm", "m.weights.bin"].map((name) => to + "/" + name).filter((path) => !files.has(path));
  for (let i = 0; i < times; i++) writeFiles(files, "m.ir", stale);`;

const LOADER = `
  const results = [];
  for (const folder of process.argv.slice(2)) {
    const model = await (await import("./" + folder + "/m.js")).load();
    results.push(model.f(Float32Array.of(1))[0].data[${SIZE - 1}]);
  }
  console.log(JSON.stringify(results));`;

const modelOf = (f) => trace(f, [spec("float32", [1])]);
const ramp = (step) => np.array(Array.from({ length: SIZE }, (_, i) => (i + 1) * step));

/** What a reader finds under each name, leaving out the staging. */
const contents = (folder) =>
  Object.fromEntries(
    readdirSync(folder)
      .filter((name) => !name.endsWith(".tmp") && existsSync(join(folder, name)))
      .map((name) => [name, readFileSync(join(folder, name), "latin1")]),
  );
const leftovers = (folder) => readdirSync(folder).filter((name) => !lstatSync(join(folder, name)).isFile());

let folder;
const at = (path) => join(folder, path);
const interrupted = (settings, ...args) =>
  execute(folder, "env", [...settings, process.execPath, "-r", "./killer.cjs", ...args]);

beforeAll(async () => {
  const { irFiles } = await import("../../cli/files/ir.ts");
  const [one, two] = [ramp(1), ramp(2)];
  const graphs = {
    a: modelOf(function f(x) {
      return [x.mul(one), x.sub(one)];
    }),
    b: modelOf(function f(x) {
      return [x.add(two), x.div(two)];
    }),
  };
  folder = newFolder({
    ...Object.fromEntries(Object.entries(graphs).flatMap(([name, graph]) => [...irFiles(`${name}/m.ir`, graph)])),
    "package.json": '{ "type": "module" }',
    "killer.cjs": KILLER,
    "writer.js": WRITER,
    "loader.js": LOADER,
  });
  for (const line of ["a/m.ir --out old", "b/m.ir --out new", "b/m.ir --out inline --inline"]) {
    expect((await callCli(folder, `compile ${line}`)).status).toBe(0);
  }
  expect(Object.keys(contents(at("old")))).toEqual(["m.d.ts", "m.js", "m.wasm", "m.weights.bin"]);
});

describe("an artefact is wholly the old or wholly the new", () => {
  test.each([
    ["killed", "old", "new", []],
    ["killed, with files to remove", "old", "inline", []],
    ["failing, with files to add", "inline", "old", ["FAIL=1"]],
  ])("%s at each step", async (label, before, after, settings) => {
    const notes = { "notes.txt": "mine" };
    const whole = [before, after].map((name) => ({ ...contents(at(name)), ...notes }));
    const [outs, versions] = [[], []];
    for (let step = 0; step < 100; step++) {
      const out = `${label.replace(/\W/g, "")}-${step}`;
      cpSync(at(before), at(out), { recursive: true });
      writeFileSync(at(`${out}/notes.txt`), "mine");
      const { status } = await interrupted(
        [`KILL_AT=${step}`, `CALLS=${EVERY_CALL}`, ...settings],
        "writer.js",
        after,
        out,
      );
      const found = contents(at(out));
      const version = found["m.js"] === whole[0]["m.js"] ? 0 : 1;
      expect(found).toEqual(whole[version]);
      // A write that says it failed has changed nothing.
      if (settings.length > 0) expect([status, version]).toEqual(status === 0 ? [0, 1] : [1, 0]);
      outs.push(out);
      versions.push(version);
      if (status === 0 && version === 1 && (settings.length === 0 || step > 40)) break;
    }
    expect(versions.filter((version) => version === 0).length).toBeGreaterThan(10);
    expect(versions.filter((version) => version === 1).length).toBeGreaterThan(5);

    const { stdout, stderr } = await execute(folder, process.execPath, ["loader.js", ...outs]);
    const results = [before, after].map((name) => (name === "old" ? SIZE : 1 + 2 * SIZE));
    expect([stderr, stdout.trim()]).toEqual(["", JSON.stringify(versions.map((version) => results[version]))]);

    const { writeFiles } = await import("../../cli/files/write.ts");
    for (const out of outs) {
      const again = Object.entries(contents(at("new"))).map(([name, text]) => [
        at(`${out}/${name}`),
        Buffer.from(text, "latin1"),
      ]);
      writeFiles(new Map(again), "m.ir");
      expect([leftovers(at(out)), contents(at(out))]).toEqual([[], { ...contents(at("new")), ...notes }]);
    }
  });

  test("when two commands write it at once", async () => {
    const writers = ["old", "new"].map((from) => execute(folder, process.execPath, ["writer.js", from, "both", "30"]));
    expect((await Promise.all(writers)).map(({ stderr }) => stderr)).toEqual(["", ""]);
    expect([contents(at("old")), contents(at("new"))]).toContainEqual(contents(at("both")));
    expect(leftovers(at("both"))).toEqual([]);
  });

  test("where links cannot be made", async () => {
    writeFileSync(
      at("no-links.cjs"),
      'require("node:fs").symlinkSync = () => { throw Object.assign(new Error(), { code: "EPERM" }); };',
    );
    cpSync(at("old"), at("plain"), { recursive: true });
    await execute(folder, process.execPath, ["-r", "./no-links.cjs", "writer.js", "inline", "plain"]);
    expect([leftovers(at("plain")), contents(at("plain"))]).toEqual([[], contents(at("inline"))]);
  });

  test("and a link of the user's is written through", async () => {
    cpSync(at("old"), at("kept"), { recursive: true });
    cpSync(at("inline"), at("linked"), { recursive: true });
    symlinkSync("../kept/m.wasm", at("linked/m.wasm"));
    await callCli(folder, "compile b/m.ir --out linked");
    expect([leftovers(at("linked")), contents(at("linked"))]).toEqual([["m.wasm"], contents(at("new"))]);
  });
});

describe.each([
  ["compile", "compile MODEL --out OUT", 3],
  ["ir", "ir MODEL --out OUT/m.ir", 1],
  ["run", "run MODEL --input x=[1] --out OUT/y.npy", 1],
  ["export", "export MODEL --to onnx --out OUT/m.onnx", 0],
])("%s keeps its earlier output", (command, form, renames) => {
  const out = `${command}-out`;
  const lineFor = (model) => form.replace("MODEL", model).replace("OUT", out);

  test("under ulimit -f, and when it is killed between two files", async () => {
    expect((await callCli(folder, lineFor("a/m.ir"))).status).toBe(0);
    const before = contents(at(out));
    const args = [MAIN, ...lineFor("b/m.ir").split(" ")];

    const limited = await execute(folder, "sh", ["-c", 'ulimit -f 8; exec "$@"', "sh", process.execPath, ...args]);
    expect([limited.status, limited.stderr]).toEqual([1, expect.stringMatching(/\[write-failed\].*too large/)]);
    expect([leftovers(at(out)), contents(at(out))]).toEqual([[], before]);

    expect((await interrupted([`KILL_AT=${renames}`, "CALLS=rename"], ...args)).status).toBe(null);
    expect(contents(at(out))).toEqual(before);
    expect(leftovers(at(out))).toHaveLength(renames + 1);

    await callCli(folder, lineFor("b/m.ir"));
    expect(leftovers(at(out))).toEqual([]);
    expect(contents(at(out))).not.toEqual(before);
  });
});
