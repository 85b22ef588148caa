import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { env, InferenceSession, Tensor } from "tracefuse/ort";
import { expect, onTestFinished, test, vi } from "vitest";
import { makeRoom } from "../../ort/cache/store.ts";
import { FolderStore } from "../../ort/node/folder-store.ts";
import { Connection } from "../../ort/worker/connection.ts";
import { temporaryFolder } from "../support/folders.js";
import { externalModel } from "../support/onnx-graphs.js";
import { countWrong, scaling } from "../support/ort-cache.js";

// The weight takes several pieces, but the model is too small to be copied into the cache.
const SIZE = 200_000;

function useCache(folder = temporaryFolder()) {
  const before = env.tracefuse.cache;
  env.tracefuse.cache = folder;
  onTestFinished(() => {
    env.tracefuse.cache = before;
  });
  return folder;
}

async function check(first) {
  expect(await countWrong({ InferenceSession, Tensor }, scaling(first, SIZE), first, SIZE)).toBe(0);
}

async function startsCompiler(action) {
  const hold = vi.spyOn(Connection, "hold");
  try {
    await action();
    return hold.mock.calls.length > 0;
  } finally {
    hold.mockRestore();
  }
}

const usesCompiler = (first) => startsCompiler(() => check(first));

const filesIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile());

test("a hit needs no compiler, and other weights miss", async () => {
  useCache();
  expect(await usesCompiler(1)).toBe(true);
  expect(await usesCompiler(1)).toBe(false);
  expect(await usesCompiler(2)).toBe(true);
});

test.each([
  ["has a bit flipped", (bytes) => bytes.map((byte, i) => (i === 9 ? byte ^ 1 : byte))],
  ["has a bit flipped near its end", (bytes) => bytes.map((byte, i) => (i === bytes.length - 65 ? byte ^ 1 : byte))],
  ["is cut off", (bytes) => bytes.subarray(0, -1)],
  ["is empty", () => new Uint8Array()],
])("an entry that %s is compiled again, and mended", async (_, damage) => {
  const folder = useCache();
  await check(1);
  const files = filesIn(folder);
  expect(files.length).toBeGreaterThan(2);
  for (const file of files) {
    writeFileSync(file, damage(readFileSync(file)));
    expect(await usesCompiler(1)).toBe(true);
    expect(await usesCompiler(1)).toBe(false);
  }
});

test("sessions may fill one cache at once", async () => {
  useCache();
  await Promise.all([check(1), check(1), check(1)]);
  expect(await usesCompiler(1)).toBe(false);
});

test("the cache's copy of a model is mended before a later variant is compiled from it", async () => {
  const folder = useCache();
  const size = 2 * SIZE;
  const model = scaling(1, size, false);
  await (await InferenceSession.create(model, { intraOpNumThreads: 1 })).release();
  const copy = filesIn(folder).find((file) => statSync(file).size === model.length);
  writeFileSync(copy, scaling(2, size, false));
  expect(await countWrong({ InferenceSession, Tensor }, model, 1, size)).toBe(0);
});

test("a model whose external data has changed gives the new results", async () => {
  useCache();
  const folder = temporaryFolder({ "model.onnx": externalModel("w.bin") });
  const beside = (w) => {
    writeFileSync(join(folder, "w.bin"), Float32Array.of(w));
    return InferenceSession.create(join(folder, "model.onnx"));
  };
  const given = (w) =>
    InferenceSession.create(externalModel("w.bin"), { externalData: [{ path: "w.bin", data: Float32Array.of(w) }] });
  for (const create of [beside, given]) {
    const compiled = [];
    for (const w of [3, 3, 5, 5, 3]) {
      async function run() {
        const session = await create(w);
        expect([...(await session.run({ x: new Tensor("float32", [2]) })).y.data]).toEqual([2 * w]);
        await session.release();
      }
      compiled.push(await startsCompiler(run));
    }
    expect(compiled.slice(0, 4)).toEqual([true, false, true, false]);
  }
});

test("a cache that cannot be written costs only time", async () => {
  useCache(join(temporaryFolder({ file: "" }), "file", "cache"));
  await check(1);
  expect(await usesCompiler(1)).toBe(true);
});

test("eviction takes the least recently used model, and only its own files", async () => {
  const folder = useCache(temporaryFolder({ "notes.txt": "mine" }));
  for (const first of [1, 2, 1]) await check(first);
  const usage = await new FolderStore(folder).usage();
  const total = usage.reduce((sum, { bytes }) => sum + bytes, 0);
  for (const { model } of usage) writeFileSync(join(folder, `tracefuse-ort-${model}`, "notes.txt"), "mine");
  for (const first of [2, 1]) await check(first);
  expect(await makeRoom(new FolderStore(folder, total), 1, "")).toBe(true);
  expect(filesIn(folder).filter((file) => file.endsWith("notes.txt"))).toHaveLength(3);
  expect(await usesCompiler(1)).toBe(false);
  expect(await usesCompiler(2)).toBe(true);
});
