import { cpSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { TracefuseError } from "tracefuse";
import { CheckpointReader } from "tracefuse/node";
import { describe, expect, test } from "vitest";
import { hasReference, referencePath } from "../../conformance/shared.js";
import { openTable } from "../../formats/checkpoint/table.ts";
import { evaluateArtefact } from "../support/artefacts.js";
import { checksum, field, shapeField, writeIndex, writeTable } from "../support/checkpoints.js";
import { execute, MAIN, useFolders } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";

const fileAt = (path) => fileURLToPath(new URL(path, import.meta.url));
const fixture = (name) => readFileSync(fileAt(`../fixtures/checkpoints/${name}`));
const folderOf = useFolders();
const open = (...path) => CheckpointReader.open(join(...path));
const values = (reader, name) => Array.from(reader.getTensor(name).data());
const upTo = (count) => Array.from({ length: count }, (_, i) => i);
const floats = (...numbers) => Buffer.from(Float32Array.from(numbers).buffer);
const entriesOf = (name) =>
  [...openTable(fileAt(`../fixtures/checkpoints/${name}`)).entries()].map(({ key, value }) => [key, value()]);

const DATA = "v2.data-00000-of-00001";
const V2 = { "v2.index": fixture("v2.index"), [DATA]: fixture(DATA) };
const V1 = { "v1.ckpt": fixture("v1.ckpt") };
const SNAPPY = { "v1.ckpt": writeTable(entriesOf("v1.ckpt"), { snappy: true }) };
const LFS = `version https://git-lfs.github.com/spec/v1\noid sha256:${"0".repeat(64)}\nsize 9783\n`;

describe.runIf(hasReference("tf-checkpoints"))("the reference checkpoints", () => {
  const root = referencePath("tf-checkpoints");
  const elementOf = (dtype, value) => {
    if (dtype === "string") return new Uint8Array(value.hex ? Buffer.from(value.hex, "hex") : Buffer.from(value));
    if (dtype === "int64") return BigInt(value);
    return dtype === "float64" || !/float|complex/.test(dtype) ? Number(value) : Math.fround(Number(value));
  };
  const cases = ["v1-plain", "v1-partitioned", "v1-sharded", "saved-model-variables"].concat(
    ["dtypes", "many", "object", "partitioned", "sharded"].map((name) => `v2-${name}`),
  );

  test.for(cases)("%s holds what TensorFlow reads, by its prefix and by its folder", (name) => {
    const { path, tensors } = JSON.parse(readFileSync(join(root, name, "expected.json"), "utf8"));
    const mapOf = (key) => Object.fromEntries(Object.entries(tensors).map(([name, tensor]) => [name, tensor[key]]));
    for (const reader of [open(root, name, path), open(root, name)]) {
      expect(reader.getVariableToShapeMap()).toEqual(mapOf("shape"));
      expect(reader.getVariableToDataTypeMap()).toEqual(mapOf("dtype"));
      for (const [key, { dtype, data }] of Object.entries(tensors)) {
        const got = dtype === "string" ? reader.getStrings(key) : values(reader, key);
        expect(got, key).toEqual(data.map((value) => elementOf(dtype, value)));
      }
    }
  });

  test("V1 shards open by a prefix, a wildcard or one of them, and need them all", () => {
    const folder = folderOf();
    cpSync(join(root, "v1-sharded"), folder, { recursive: true });
    for (const name of ["model.ckpt", "model.ckpt-*", "model.ckpt-00001-of-00002"]) {
      expect(Object.keys(open(folder, name).getVariableToShapeMap())).toHaveLength(10);
    }
    rmSync(join(folder, "model.ckpt-00000-of-00002"));
    expectFailure(() => open(folder), "file-not-found", /shard .*model.ckpt-00000-of-00002 is missing/);
  });
});

describe.each([
  ["V2", V2, "v2"],
  ["V1", V1, "v1.ckpt"],
  ["V1 with Snappy blocks", SNAPPY, "v1.ckpt"],
])("%s", (_, files, path) => {
  const reader = open(folderOf(files), path);

  test("puts slices together along any axes", () => {
    expect(reader.getTensor("grid").shape).toEqual([3, 4, 5]);
    expect(values(reader, "grid")).toEqual(upTo(60));
    expect(values(reader, "long")).toEqual(upTo(8300).map((i) => i % 101));
    const words = reader.getStrings("words").map((bytes) => Buffer.from(bytes).toString("latin1"));
    expect(words).toEqual(["a", "", "\xff\x00", "dd", "e".repeat(200), "f"]);
    expectFailure(() => reader.getTensor("half-saved"), "invalid-file", 'slices of "half-saved" hold 2 of 4');
  });

  test("takes any name as an ordinary one", () => {
    expect(values(reader, "__proto__")).toEqual([1.5, -2]);
    expect(Object.entries(reader.getVariableToShapeMap())).toContainEqual(["__proto__", [2]]);
    expect(Object.entries(reader.getVariableToDataTypeMap())).toContainEqual(["__proto__", "float32"]);
    expect(values(reader, "größe/重み")).toEqual([-(2n ** 62n) - 1n]);
    expect(["grid", "constructor", ""].map((name) => reader.hasTensor(name))).toEqual([true, false, false]);
    expectFailure(() => reader.getTensor("gird"), "invalid-argument", 'The nearest is "grid"');
  });

  test("lists every dtype, and reads those that a tensor can hold", () => {
    expect(reader.getVariableToDataTypeMap()).toMatchObject({ quantized: "qint32", complex128: "complex128" });
    expect(values(reader, "quantized")).toEqual([-70000, 3]);
    expect(values(reader, "uint16")).toEqual([65535, 1]);
    expectFailure(() => reader.getTensor("complex128"), "unsupported-dtype", '"complex128" as complex128');
    expectFailure(() => reader.getTensor("words"), "unsupported-dtype", "getStrings");
    expectFailure(() => reader.getStrings("grid"), "dtype-mismatch", "getTensor");
  });
});

test("a variable that a sharding policy split is read whole, and suggested from its path", () => {
  const reader = CheckpointReader.open(new URL("../fixtures/checkpoints/sharded", import.meta.url));
  expect(values(reader, "grid/.ATTRIBUTES/VARIABLE_VALUE")).toEqual(upTo(60));
  expectFailure(() => reader.getTensor("grid"), "invalid-argument", 'nearest is "grid/.ATTRIBUTES/VARIABLE_VALUE"');
});

test("a big-endian bundle is read", () => {
  const data = floats(1.5, -2).swap32();
  const index = writeIndex({ w: { shape: [2], size: 8, crc: checksum(data) } }, { bigEndian: true });
  expect(values(open(folderOf({ "v2.index": index, [DATA]: data }), "v2"), "w")).toEqual([1.5, -2]);
});

describe("naming a checkpoint", () => {
  const state = (path) => ({ checkpoint: `model_checkpoint_path: "${path}"\n` });
  const bundleAt = (prefix) => ({ [`${prefix}.index`]: V2["v2.index"], [DATA.replace("v2", prefix)]: V2[DATA] });
  const savedModel = { "saved_model.pb": "", ...bundleAt("variables/variables") };

  test.each([
    ["its index", V2, "v2.index"],
    ["a data file", V2, DATA],
    ["a pattern of data files", V2, "v2.data-?????-of-00001"],
    ["a wildcard", V2, "v2*"],
    ["its graph", { ...V2, "v2.meta": "" }, "v2.meta"],
    ["a folder with no other", V2, ""],
    ["a folder with one V1 file", V1, ""],
    ["a state file", { ...V2, ...state("v2") }, "checkpoint"],
    ["a state file with escapes", { ...bundleAt("é"), ...V1, ...state("\\303\\251") }, ""],
    ["a state file that names a subfolder", { ...bundleAt("runs/a"), ...state("runs/a") }, ""],
    ["a moved folder", { ...V2, ...state("/home/someone/run/v2") }, ""],
    ["a folder moved from Windows", { ...V2, ...state("C:\\\\runs\\\\v2") }, ""],
    ["a SavedModel", savedModel, ""],
    ["a SavedModel's file", savedModel, "saved_model.pb"],
    ["a prefix that is also a state file", { ...bundleAt("checkpoint"), ...state("checkpoint") }, "checkpoint"],
  ])("by %s", (_, files, path) => expect(values(open(folderOf(files), path), "grid")).toEqual(upTo(60)));

  test("a copied folder gives its own files, not those that its state file names", () => {
    const original = join(folderOf({ "v2.index": writeIndex({}) }), "v2").replaceAll("\\", "/");
    expect(open(folderOf({ ...V2, ...state(original) })).hasTensor("grid")).toBe(true);
    expect(open(folderOf(state(original))).hasTensor("grid")).toBe(false);
  });

  test("says what is there when it is absent or ambiguous", () => {
    expectFailure(() => open(folderOf(V2), "v3"), "file-not-found", /no checkpoint at .*v3. Its folder has v2/);
    expectFailure(() => open(folderOf({ ...V2, ...bundleAt("b") })), "invalid-argument", "Name one: b, v2");
    expectFailure(() => open(folderOf({ ...V2, ...state("gone") })), "file-not-found", 'names the checkpoint "gone"');
    expectFailure(() => CheckpointReader.open(V2[DATA]), "invalid-argument", "needs a path");
  });
});

describe("a damaged checkpoint", () => {
  const flipped = (bytes, at) => bytes.map((byte, i) => (i === at ? byte ^ 1 : byte));
  const claiming = (tensor) => ({ ...V2, "v2.index": writeIndex({ w: tensor }) });
  const bomb = { snappy: true, tamper: () => [255, 255, 255, 255, 7] };

  test.each([
    [{ [DATA]: V2[DATA] }, "file-not-found", /index .*v2.index is missing/],
    [{ "v2.index": V2["v2.index"] }, "file-not-found", /shard .*v2.data-00000-of-00001 is missing/],
    [{ ...V2, [DATA]: V2[DATA].subarray(0, 900) }, "invalid-file", /00001 is cut off: .* holds 900/],
    [{ ...V2, "v2.index": V2["v2.index"].subarray(0, 700) }, "invalid-file", "v2.index is cut off"],
    [{ ...V2, "v2.index": flipped(V2["v2.index"], 30) }, "invalid-file", /v2.index is corrupted: .* checksum/],
    [{ ...V2, "v2.index": LFS }, "invalid-file", "v2.index is a Git LFS pointer"],
    [{ ...V2, [DATA]: LFS }, "invalid-file", "00001 is a Git LFS pointer"],
    [{ "v1.ckpt": LFS }, "invalid-file", "v1.ckpt is a Git LFS pointer"],
    [{ "v1.ckpt": "" }, "invalid-file", "v1.ckpt is empty"],
    [{ "v1.ckpt": writeTable([["", []]], bomb) }, "invalid-file", /v1.ckpt is corrupted.* too big/],
    [{ checkpoint: "model_checkpoint_path: {" }, "invalid-file", "checkpoint is corrupted"],
    [claiming({ shape: [2 ** 38], size: 2 ** 40 }), "invalid-file", `claims ${2 ** 40} bytes`],
    [claiming({ shape: [2 ** 28], size: 8 }), "invalid-file", 'for "w" in 8 bytes'],
  ])("is refused on opening, case %#", (files, code, message) => {
    expectFailure(() => open(folderOf(files)), code, message);
  });

  test("still gives the tensors whose bytes are whole", () => {
    const reader = open(folderOf({ ...V2, [DATA]: flipped(V2[DATA], 0) }));
    expect(values(reader, "grid")).toEqual(upTo(60));
    expectFailure(() => reader.getTensor("__proto__"), "invalid-file", '"__proto__" does not match its checksum');
  });

  test.each([
    ["V2", V2, "v2.index"],
    ["V1", V1, "v1.ckpt"],
  ])("gives values or coded errors under seeded mutations of %s", (_, files, table) => {
    let seed = 1;
    const below = (count) => {
      seed = (seed * 48271) % 2147483647;
      return seed % count;
    };
    const mutate = (bytes) => {
      const copy = Buffer.from(bytes);
      copy[below(copy.length)] = [0, 127, 255, below(256)][below(4)];
      return below(8) === 0 ? copy.subarray(0, below(copy.length)) : copy;
    };
    const outcomes = new Set();
    const attempt = (action) => {
      try {
        action();
        outcomes.add("value");
      } catch (error) {
        if (!(error instanceof TracefuseError)) throw error;
        outcomes.add(error.code);
      }
    };
    const folder = folderOf(files);
    const entries = entriesOf(table);
    for (let round = 0; round < 200; round++) {
      // Most mutations get a right checksum, or they would never reach what lies behind it.
      const tamper = (block) => (below(4) === 0 ? mutate(block) : block);
      const bytes = round % 4 === 0 ? mutate(files[table]) : writeTable(entries, { snappy: round % 4 === 1, tamper });
      writeFileSync(join(folder, table), bytes);
      if (files[DATA]) writeFileSync(join(folder, DATA), round % 5 === 0 ? mutate(files[DATA]) : files[DATA]);
      attempt(() => {
        const reader = open(folder, table);
        for (const [name, dtype] of Object.entries(reader.getVariableToDataTypeMap())) {
          attempt(() => (dtype === "string" ? reader.getStrings(name) : reader.getTensor(name)));
        }
      });
    }
    expect([...outcomes]).toEqual(expect.arrayContaining(["value", "invalid-file"]));
  });
});

test("a V1 variable is read from a block of megabytes", () => {
  const data = Float32Array.from({ length: 600_000 }, (_, i) => i);
  const listing = field(1, field(1, field(1, "w"), shapeField([data.length]), field(3, 1), field(4, field(1))));
  const slice = field(2, field(3, field(5, new Uint8Array(data.buffer))));
  const table = writeTable([
    ["", listing],
    ["\x00w\x00\x01\x01\x01\x80\x7f", slice],
  ]);
  const got = open(folderOf({ "v1.ckpt": table })).getTensor("w");
  expect(Buffer.compare(new Uint8Array(got.data().buffer), new Uint8Array(data.buffer))).toBe(0);
});

test("listing 1 GB and reading one small tensor adds under 50 MB", async () => {
  const small = floats(1, 2, 3);
  const index = writeIndex({
    large: { shape: [2 ** 14, 2 ** 14], offset: 12, size: 2 ** 30 },
    small: { shape: [3], size: 12, crc: checksum(small) },
  });
  const folder = folderOf({ "v2.index": index, [DATA]: small });
  truncateSync(join(folder, DATA), 12 + 2 ** 30);
  const script = `
    import { CheckpointReader } from ${JSON.stringify(pathToFileURL(fileAt("../../dist/formats/node.js")))};
    import { peakBytes } from ${JSON.stringify(pathToFileURL(fileAt("../../bench/harness/peak-memory.js")))};
    const usage = () => [peakBytes(), process.memoryUsage.rss()];
    const before = usage();
    const reader = CheckpointReader.open("v2");
    const [shapes, small] = [reader.getVariableToShapeMap(), [...reader.getTensor("small").data()]];
    console.log(JSON.stringify({ shapes, small, bytes: Math.max(...usage().map((now, i) => now - before[i])) }));`;
  const { stdout, stderr } = await execute(folder, process.execPath, ["--input-type=module", "-e", script]);
  expect(stderr).toBe("");
  const { bytes, ...read } = JSON.parse(stdout);
  expect(read).toEqual({ shapes: { large: [2 ** 14, 2 ** 14], small: [3] }, small: [1, 2, 3] });
  expect(bytes).toBeLessThan(50e6);
});

test("the example's artefact gives TensorFlow's probabilities", async () => {
  const example = (name) => fileAt(`../../examples/checkpoint/${name}`);
  const json = (name) => JSON.parse(readFileSync(example(name), "utf8")).flat();
  const folder = folderOf();
  const command = [MAIN, "compile", example("circle.ts"), "--inline", "--out", "out"];
  expect(await execute(folder, process.execPath, command)).toMatchObject({ status: 0 });
  const model = evaluateArtefact(readFileSync(join(folder, "out/circle.js"), "utf8")).loadSync();
  const { data } = model.classify(Float32Array.from(json("points.json")));
  expect([...data]).toEqual(json("expected.json").map((value) => expect.closeTo(value, 5)));
});
