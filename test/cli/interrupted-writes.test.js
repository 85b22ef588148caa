import { cpSync, lstatSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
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
const EVERY_CALL = "mkdir,writeFile,rename,rm";

/** The last step of `compile`, alone, which starts twenty times sooner: writes the files of one folder to another. */
const WRITER = `
  import { readdirSync, readFileSync } from "node:fs";
  import { writeFiles } from ${JSON.stringify(new URL("../../dist/cli/files/write.js", import.meta.url))};
  const [from, to, times = 1] = process.argv.slice(2);
  const names = new Set(["m.js", ...readdirSync(from)]);
  const files = new Map([...names].map((name) => [to + "/" + name, readFileSync(from + "/" + name)]));
  const earlier = ["m.wasm", "m.weights.bin"].map((name) => to + "/" + name);
  for (let i = 0; i < times; i++) writeFiles(files, { isOwn: () => true, earlier });`;

const LOADER = `
  const results = [];
  for (const folder of process.argv.slice(2)) {
    const loading = (await import("./" + folder + "/m.js")).load();
    results.push(await loading.then((model) => model.f(Float32Array.of(1))[0].data[${SIZE - 1}], (error) => error.code));
  }
  console.log(JSON.stringify(results));`;

const modelOf = (f) => trace(f, [spec("float32", [1])]);
const ramp = (step) => np.array(Array.from({ length: SIZE }, (_, i) => (i + 1) * step));

/** What a reader finds under each name, leaving out temporary files. */
const contents = (folder) =>
  Object.fromEntries(
    readdirSync(folder)
      .filter((name) => !name.endsWith(".tmp"))
      .map((name) => [name, readFileSync(join(folder, name), "latin1")]),
  );
const leftovers = (folder) => readdirSync(folder).filter((name) => name.endsWith(".tmp"));

let folder;
const at = (path) => join(folder, path);
const interrupted = (settings, ...args) =>
  execute(folder, "env", [...settings, process.execPath, "-r", "./killer.cjs", ...args]);

beforeAll(async () => {
  const { irFiles } = await import("../../cli/files/ir.ts");
  const one = ramp(1);
  const two = ramp(2);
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

describe("an interrupted compilation leaves whole files, which never give a wrong number", () => {
  const RESULTS = { old: SIZE, new: 1 + 2 * SIZE, inline: 1 + 2 * SIZE };
  const load = async (...outs) => JSON.parse((await execute(folder, process.execPath, ["loader.js", ...outs])).stdout);

  test.each([
    ["killed", "old", "new", []],
    ["killed, with files to remove", "old", "inline", []],
    ["failing, with files to add", "inline", "old", ["FAIL=1"]],
  ])("%s at each step", async (label, before, after, settings) => {
    const versions = [before, after].map((name) => contents(at(name)));
    const outs = [];
    const wanted = [];
    for (let status; status !== 0; ) {
      const out = `${label.replace(/\W/g, "")}-${outs.length}`;
      cpSync(at(before), at(out), { recursive: true });
      const stop = [`KILL_AT=${outs.length}`, `CALLS=${EVERY_CALL}`, ...settings];
      ({ status } = await interrupted(stop, "writer.js", after, out));
      const found = contents(at(out));
      for (const name in found) expect(versions.map((files) => files[name])).toContain(found[name]);
      const version = found["m.js"] === versions[0]["m.js"] ? 0 : 1;
      const hasParts = Object.entries(versions[version]).every(
        ([name, text]) => found[name] === text || name === "m.d.ts",
      );
      // The new .js file comes last, so it always finds its parts.
      if (version === 1) expect(hasParts).toBe(true);
      if (settings.length > 0) expect(leftovers(at(out))).toEqual([]);
      outs.push(out);
      wanted.push(hasParts ? RESULTS[[before, after][version]] : "load-failed");
    }
    expect(await load(...outs)).toEqual(wanted);
    expect(new Set(wanted).size).toBe(after === "new" ? 3 : 2);

    for (const out of outs) {
      await callCli(folder, `compile b/m.ir --out ${out}`);
      expect([leftovers(at(out)), contents(at(out))]).toEqual([[], contents(at("new"))]);
    }
  });

  test("when two commands write it at once", async () => {
    const writers = ["old", "new"].map((from) => execute(folder, process.execPath, ["writer.js", from, "both", "30"]));
    expect((await Promise.all(writers)).map(({ stderr }) => stderr)).toEqual(["", ""]);
    const own = contents(at("both"))["m.js"] === contents(at("old"))["m.js"] ? RESULTS.old : RESULTS.new;
    expect([[own], ["load-failed"]]).toContainEqual(await load("both"));
    expect(leftovers(at("both"))).toEqual([]);
  });

  test("and a link of the user's is written through", async () => {
    cpSync(at("old"), at("kept"), { recursive: true });
    cpSync(at("inline"), at("linked"), { recursive: true });
    symlinkSync("../kept/m.wasm", at("linked/m.wasm"));
    await callCli(folder, "compile b/m.ir --out linked");
    expect([lstatSync(at("linked/m.wasm")).isSymbolicLink(), contents(at("linked"))]).toEqual([
      true,
      contents(at("new")),
    ]);
  });
});

describe.each([
  ["compile", "compile MODEL --out OUT", 4],
  ["ir", "ir MODEL --out OUT/m.ir", 2],
  ["run", "run MODEL --input x=[1] --out OUT/y.npy", 2],
  ["export", "export MODEL --to onnx --out OUT/m.onnx", 1],
])("%s keeps its earlier output", (command, form, files) => {
  const out = `${command}-out`;
  const lineFor = (model) => form.replace("MODEL", model).replace("OUT", out);

  test("under ulimit -f, and when it is killed before it renames", async () => {
    expect((await callCli(folder, lineFor("a/m.ir"))).status).toBe(0);
    const before = contents(at(out));
    const args = [MAIN, ...lineFor("b/m.ir").split(" ")];

    const limited = await execute(folder, "sh", ["-c", 'ulimit -f 8; exec "$@"', "sh", process.execPath, ...args]);
    expect([limited.status, limited.stderr]).toEqual([1, expect.stringMatching(/\[write-failed\].*too large/)]);
    expect([leftovers(at(out)), contents(at(out))]).toEqual([[], before]);

    expect((await interrupted(["KILL_AT=0", "CALLS=rename"], ...args)).status).toBe(null);
    expect(contents(at(out))).toEqual(before);
    expect(leftovers(at(out))).toHaveLength(files);

    await callCli(folder, lineFor("b/m.ir"));
    expect(leftovers(at(out))).toEqual([]);
    expect(contents(at(out))).not.toEqual(before);
  });
});
