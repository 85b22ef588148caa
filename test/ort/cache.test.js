import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { env, InferenceSession, Tensor } from "tracefuse/ort";
import { expect, onTestFinished, test, vi } from "vitest";
import { makeRoom } from "../../ort/cache/store.ts";
import { FolderStore } from "../../ort/node/folder-store.ts";
import { Connection } from "../../ort/worker/connection.ts";
import { temporaryFolder } from "../support/folders.js";
import { floats, graph, modelBytes, node, port } from "../support/onnx-graphs.js";

const SIZE = 300;

/** y = x * w, where w counts up from `first`. */
function scaling(first) {
  const w = floats(
    "w",
    [SIZE],
    Array.from({ length: SIZE }, (_, i) => first + i),
  );
  return modelBytes(graph([port("x", [SIZE])], [node("Mul", "x,w", "y")], [port("y", [SIZE])], [w]));
}

function useCache(folder = temporaryFolder()) {
  const before = env.tracefuse.cache;
  env.tracefuse.cache = folder;
  onTestFinished(() => {
    env.tracefuse.cache = before;
  });
  return folder;
}

/** Checks the result of a new session of `scaling(first)`. */
async function check(first) {
  const session = await InferenceSession.create(scaling(first), { intraOpNumThreads: 1 });
  const { y } = await session.run({ x: new Tensor("float32", new Float32Array(SIZE).fill(2)) });
  expect([...y.data]).toEqual(Array.from({ length: SIZE }, (_, i) => 2 * (first + i)));
  await session.release();
}

async function usesCompiler(first) {
  const hold = vi.spyOn(Connection, "hold");
  try {
    await check(first);
    return hold.mock.calls.length > 0;
  } finally {
    hold.mockRestore();
  }
}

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
