import fc from "fast-check";
import { np, TracefuseError } from "tracefuse";
import { readNpy, writeNpy } from "tracefuse/io";
import { describe, expect, test } from "vitest";
import { parseNpy } from "../../formats/arrays/npy.ts";
import { npyBytes } from "../support/npy.js";
import { referenceArrays } from "../support/reference-arrays.js";

const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  float32: Float32Array,
};

const coded = (code, text) => expect.objectContaining({ code, reason: expect.stringContaining(text) });

describe("files written by NumPy", () => {
  const { read, cases } = referenceArrays("NumPy", ".npy");
  if (!cases) return;
  const valueIn = (dtype) => (x) =>
    dtype === "int64" ? BigInt(x) : dtype === "float32" || dtype === "complex64" ? Math.fround(x) : Number(x);

  test.each(cases)("%s", (file, { dtype, shape, data, error }) => {
    const word = error ?? { string: "string" }[dtype];
    if (word) return expect(() => readNpy(read(file))).toThrow(coded("unsupported-dtype", word));

    const parsed = parseNpy(read(file), file);
    expect({ ...parsed, data: [...parsed.data] }).toEqual({ dtype, shape, data: data.map(valueIn(dtype)) });
    const tensor = readNpy(read(file));
    expect([tensor.dtype, tensor.shape, tensor.data()]).toEqual([dtype, shape, parsed.data]);
  });

  test.each([...Object.keys(ARRAYS), "int64", "float16", "float64", "complex64", "rank-1", "size-0", "size-0-matrix"])(
    "%s is written as NumPy wrote it",
    (name) => {
      const bytes = read(`${name}.npy`);
      expect(Buffer.from(writeNpy(readNpy(bytes)))).toEqual(bytes);
    },
  );

  test("an .npz is named for what it is", () => {
    expect(() => readNpy(read("stored.npz"))).toThrow(coded("invalid-file", ".npz"));
  });
});

describe("readNpy and writeNpy", () => {
  const sample = npyBytes("<f4", [2, 3], Float32Array.of(1, 2, 3, 4, 5, 6));

  test.each(Object.keys(ARRAYS))("%s survives a round trip in any shape", (dtype) => {
    for (const shape of [[], [0], [5], [2, 0, 3], [2, 3, 4], Array(32).fill(1)]) {
      const length = shape.reduce((a, b) => a * b, 1);
      const data = ARRAYS[dtype].from({ length }, (_, i) => (dtype === "bool" ? i % 2 : (i - 7) * 1234.5));
      const back = readNpy(writeNpy(np.array(data, { dtype, shape })));
      expect([back.dtype, back.shape, back.data()]).toEqual([dtype, shape, data]);
    }
  });

  test("a tensor that was read has its methods, and does not share the bytes", () => {
    const bytes = Uint8Array.from(sample);
    const tensor = readNpy(bytes.buffer);
    bytes.fill(0);
    expect(tensor.sum().item()).toBe(21);
  });

  test("the bytes may lie at any offset", () => {
    expect(readNpy(Uint8Array.of(0, ...sample).subarray(1)).shape).toEqual([2, 3]);
  });

  test("any byte but 0 is true", () => {
    expect(readNpy(npyBytes("|b1", [3], Uint8Array.of(0, 2, 255))).data()).toEqual(Uint8Array.of(0, 1, 1));
  });

  test("Fortran order and big-endian bytes go together", () => {
    const bytes = npyBytes(">i2", [2, 2], Uint8Array.of(0, 1, 0, 2, 0, 3, 1, 0), { fortran: true });
    expect([...readNpy(bytes).data()]).toEqual([1, 3, 2, 256]);
  });

  test("a file cut off anywhere is refused", () => {
    expect(() => readNpy(new Uint8Array())).toThrow(coded("invalid-file", "is empty"));
    for (let length = 1; length < sample.length; length++) {
      expect(() => readNpy(sample.subarray(0, length))).toThrow(coded("invalid-file", "cut off"));
    }
  });

  test.each([
    ["more data than there is", [1e14, 1e14], "cut off"],
    ["less data than there is", [1], "longer"],
    ["a negative size", [-2], "shape"],
    ["a fractional size", [0.5, 4], "shape"],
  ])("a header that claims %s is refused", (_, shape, text) => {
    expect(() => readNpy(npyBytes("<f4", shape, Float32Array.of(1, 2)))).toThrow(coded("invalid-file", text));
  });

  test("a path is not bytes", () => {
    expect(() => readNpy("x.npy")).toThrow(coded("invalid-argument", "bytes of a file"));
  });

  test("a damaged file gives a tensor or a coded error", () => {
    const edits = fc.array(fc.tuple(fc.nat(sample.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 });
    const survives = (changes) => {
      const bytes = Uint8Array.from(sample);
      for (const [at, byte] of changes) bytes[at] = byte;
      try {
        return readNpy(bytes).size === 6;
      } catch (error) {
        return error instanceof TracefuseError;
      }
    };
    fc.assert(fc.property(edits, survives), { seed: 1, numRuns: 2000 });
  });
});
