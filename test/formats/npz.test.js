import { readFileSync } from "node:fs";
import { unzipSync, zipSync } from "fflate";
import { np, TracefuseError } from "tracefuse";
import { readNpz, writeNpz } from "tracefuse/io";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { npyBytes } from "../support/npy.js";
import { referenceArrays } from "../support/reference-arrays.js";

const plain = (tensors) => Object.entries(tensors).map(([name, x]) => [name, x.dtype, x.shape, [...x.data()]]);
const RAMP = Float32Array.from({ length: 50_000 }, (_, i) => i % 1001);
const archive = (level, count = 6) =>
  Buffer.from(zipSync({ "w.npy": npyBytes("<f4", [count], RAMP.slice(0, count)) }, { level }));

describe("files written by NumPy", () => {
  const { read, cases } = referenceArrays("NumPy", ".npz");
  if (!cases) return;
  const valueIn = (dtype) => ({ int64: BigInt, float32: Math.fround, complex64: Math.fround })[dtype] ?? Number;

  test.each(cases)("%s", (file, tensors) => {
    const wanted = Object.entries(tensors).map(([name, x]) => [name, x.dtype, x.shape, x.data.map(valueIn(x.dtype))]);
    expect(plain(readNpz(read(file))).sort()).toEqual(wanted.sort());
  });
});

test("an archive whose directory is all Zip64", () => {
  const bytes = readFileSync(new URL("../fixtures/arrays/zip64.npz", import.meta.url));
  expect(plain(readNpz(bytes))).toEqual([
    ["größe", "int32", [2], [1, -2]],
    ["a/b", "float32", [], [0.5]],
  ]);
});

test.each([false, true])("a tree comes back, compressed: %s", (compressed) => {
  const tree = { layers: [{ w: np.array(RAMP) }], ["__proto__"]: np.array([1, 2]), step: 3 };
  const bytes = writeNpz(tree, { compressed });
  expect(Object.keys(unzipSync(bytes)).sort()).toEqual(["__proto__.npy", "layers.0.w.npy", "step.npy"]);
  expect(bytes.length < RAMP.byteLength).toBe(compressed);
  expect(Object.getOwnPropertyDescriptor(readNpz(bytes), "__proto__").value.toArray()).toEqual([1, 2]);
  const { layers, step } = readNpz(bytes, { like: tree });
  expect([Buffer.from(layers[0].w.data().buffer).equals(Buffer.from(RAMP.buffer)), step]).toEqual([true, 3]);
});

test("each fault is named", () => {
  const claiming = (size) => {
    const bytes = archive(6, 5000);
    bytes.writeUInt32LE(size, bytes.indexOf("PK\x01\x02") + 24);
    return bytes;
  };
  const flipped = archive(0);
  flipped[flipped.indexOf("PK\x01\x02") - 1] ^= 1;
  for (const [bytes, message] of [
    [flipped, "checksum"],
    [archive(6).subarray(0, 60), "cut off"],
    [claiming(2 ** 31), "cannot hold"],
    [claiming(100_000), "header promises"],
    [zipSync({ "model/data.pkl": Uint8Array.of(1) }), "PyTorch"],
    [Buffer.from("version https://git-lfs.github.com/spec/v1\n"), "Git LFS"],
  ]) {
    expectFailure(() => readNpz(bytes), "invalid-file", message);
  }
});

test.each([0, 6])("a changed byte gives the same values or a coded error, at level %i", (level) => {
  const bytes = archive(level);
  for (let at = 0; at < bytes.length; at++) {
    for (const mutant of [Uint8Array.from(bytes).fill(255 - bytes[at], at, at + 1), bytes.subarray(0, at)]) {
      let result;
      try {
        result = plain(readNpz(mutant));
      } catch (error) {
        if (error instanceof TracefuseError) continue;
        throw error;
      }
      expect(result).toEqual([["w", "float32", [6], [0, 1, 2, 3, 4, 5]]]);
    }
  }
});
