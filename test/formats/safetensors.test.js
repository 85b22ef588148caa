import fc from "fast-check";
import { jit, np, optim, parseIR, spec, TracefuseError, trace } from "tracefuse";
import { readSafetensors, writeSafetensors } from "tracefuse/io";
import { describe, expect, test } from "vitest";
import { isDType } from "../../compiler/ir/dtype.ts";
import { formatSafetensors, parseSafetensors } from "../../formats/arrays/safetensors.ts";
import { decodeElements, encodeElements } from "../../formats/bytes/elements.ts";
import { expectFailure } from "../support/errors.js";
import { referenceArrays } from "../support/reference-arrays.js";

/** A file put together by hand. `header` is text, or an object to write as JSON. */
function fileOf(header, body = new Uint8Array(), claimed) {
  const json = Buffer.from(typeof header === "string" ? header : JSON.stringify(header));
  const length = BigUint64Array.of(claimed ?? BigInt(json.length));
  return Buffer.concat([Buffer.from(length.buffer), json, Buffer.from(body.buffer)]);
}
const entry = (shape, begin, end, dtype = "F32") => ({ dtype, shape, data_offsets: [begin, end] });
const PAIR = Float32Array.of(1.5, -2);
const contents = (tensor) => [tensor.dtype, tensor.shape, [...tensor.data()]];

describe("files written by the safetensors package", () => {
  const { read, cases } = referenceArrays("the safetensors package", ".safetensors");
  if (!cases) return;
  const valueIn = (dtype) => (x) => (dtype === "int64" ? BigInt(x) : dtype === "float32" ? Math.fround(x) : Number(x));

  test.each(cases)("%s is read, and written again byte for byte", (file, expected) => {
    const parsed = parseSafetensors(read(file), file);
    const arrays = new Map([...parsed.entries.keys()].map((name) => [name, parsed.read(name)]));
    expect([...arrays.keys()].sort()).toEqual(Object.keys(expected).sort());
    for (const [name, { dtype, shape, data }] of Object.entries(expected)) {
      const array = arrays.get(name);
      const values = data.map(valueIn(dtype));
      expect({ ...array, data: [...array.data] }).toEqual({ dtype, shape, data: values });
      if (!isDType(dtype)) continue;
      const tree = readSafetensors(read(file), { like: { [name]: spec(dtype, shape) } });
      expect(contents(tree[name])).toEqual([dtype, shape, values]);
    }
    const metadata = Object.keys(parsed.metadata).length > 0 ? parsed.metadata : undefined;
    expect(Buffer.from(formatSafetensors(arrays, metadata))).toEqual(read(file));
  });
});

describe("elements", () => {
  const bitsOf = (dtype, data) => [...new Uint16Array(encodeElements({ dtype, data }).slice().buffer)];

  test.each(["float16", "bfloat16"])("every %s but NaN keeps its bits", (dtype) => {
    const values = decodeElements(dtype, Uint16Array.from({ length: 65536 }, (_, i) => i).buffer);
    expect(bitsOf(dtype, values).filter((bits, i) => bits !== i && !Number.isNaN(values[i]))).toEqual([]);
  });

  test("16-bit floats are rounded to the nearest, with ties to even", () => {
    const halves = Float32Array.of(1 + 2 ** -11, 1 + 3 * 2 ** -11, 65519, 65520, 2 ** -25, 1.5 * 2 ** -25, NaN, -1e30);
    expect(bitsOf("float16", halves)).toEqual([0x3c00, 0x3c02, 0x7bff, 0x7c00, 0, 1, 0x7e00, 0xfc00]);
    const brains = Float32Array.of(1 + 2 ** -8, 1 + 3 * 2 ** -8, -3.4e38, NaN);
    expect(bitsOf("bfloat16", brains)).toEqual([0x3f80, 0x3f82, 0xff80, 0x7fc0]);
  });

  test("a complex number is a pair of floats", () => {
    const array = parseSafetensors(fileOf({ z: entry([1], 0, 8, "C64") }, PAIR), "z").read("z");
    expect(array).toEqual({ dtype: "complex64", shape: [1], data: PAIR });
    expect(parseSafetensors(formatSafetensors(new Map([["z", array]])), "z").read("z")).toEqual(array);
  });
});

describe("reading", () => {
  test.each([0, 1, 2, 3])("a header whose length is %i modulo 4", (rest) => {
    const bytes = fileOf(JSON.stringify({ x: entry([2], 0, 8) }).padEnd(64 + rest), PAIR);
    const { x } = readSafetensors(bytes);
    bytes.fill(0);
    expect(contents(x)).toEqual(["float32", [2], [1.5, -2]]);
  });

  test("__proto__ is an ordinary name", () => {
    const bytes = fileOf(`{"__proto__":${JSON.stringify(entry([2], 0, 8))}}`, PAIR);
    const first = readSafetensors(bytes);
    for (const tensors of [first, readSafetensors(writeSafetensors(first), { like: first })]) {
      expect(Object.getPrototypeOf(tensors)).toBe(Object.prototype);
      expect(Object.entries(tensors).map(([name, x]) => [name, x.toArray()])).toEqual([["__proto__", [1.5, -2]]]);
    }
  });

  const one = JSON.stringify(entry([2], 0, 8));
  test.each([
    ["is empty", Buffer.alloc(0)],
    ["Git LFS pointer", Buffer.from("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n")],
    ["web page", Buffer.from("<!DOCTYPE html><title>Not found</title>")],
    ["not in the safetensors format", Buffer.from("PK\x03\x04 a zip archive")],
    ["claims a header of 18446744073709551615 bytes", fileOf("{}", PAIR, 2n ** 64n - 1n)],
    ["not JSON", fileOf('{"x":')],
    ["not a JSON object", fileOf("[]")],
    ["the same name", fileOf(`{"x":${one},"\\u0078":${one}}`, PAIR)],
    ["object of strings", fileOf({ __metadata__: { step: 1 } })],
    ["no valid description", fileOf({ x: null })],
    ["no valid shape", fileOf({ x: entry([-2], 0, 8) }, PAIR)],
    ["no valid shape", fileOf({ x: entry([2 ** 40, 2 ** 40, 0], 0, 0) })],
    ["no valid data_offsets", fileOf({ x: entry([2], 8, 0) }, PAIR)],
    ["takes 12 bytes, but has 8", fileOf({ x: entry([3], 0, 8) }, PAIR)],
    ['is cut off: the tensor "x" needs 4000000000000 bytes', fileOf({ x: entry([1e12], 0, 4e12) }, PAIR)],
    ['"y" overlaps the tensor "x"', fileOf({ x: entry([2], 0, 8), y: entry([1], 4, 8) }, PAIR)],
    ['4 bytes before the tensor "x"', fileOf({ x: entry([1], 4, 8) }, PAIR)],
    ["longer than it should be", fileOf({ x: entry([1], 0, 4) }, PAIR)],
  ])("a bad file: %s", (message, bytes) => {
    expectFailure(() => readSafetensors(bytes), "invalid-file", message);
  });

  test("an unknown dtype is refused only where it is read", () => {
    const bytes = fileOf({ x: entry([1], 0, 4), y: entry([4], 4, 8, "F8_E4M3") }, PAIR);
    expectFailure(() => readSafetensors(bytes), "unsupported-dtype", '"y" as F8_E4M3');
    expect(readSafetensors(bytes, { like: { x: np.zeros([1]) } }).x.toArray()).toEqual([1.5]);
  });

  const valid = fileOf({ __metadata__: { a: "b" }, x: entry([1, 1], 0, 4), y: entry([2], 4, 8, "I16") }, PAIR);

  test("a file is refused wherever it is cut off", () => {
    for (let length = 1; length < valid.length; length++) {
      expectFailure(() => readSafetensors(valid.subarray(0, length)), "invalid-file", "cut off");
    }
  });

  test("a mutated file gives tensors or a coded error", () => {
    const byte = fc.oneof(fc.nat(255), fc.constantFrom(...Buffer.from('0123456789-e.,:"[]{}\\')));
    const edits = fc.array(fc.tuple(fc.nat(valid.length - 1), byte), { minLength: 1, maxLength: 3 });
    const outcomes = fc.sample(edits, { seed: 5, numRuns: 1000 }).map((changes) => {
      const bytes = Uint8Array.from(valid);
      for (const [at, value] of changes) bytes[at] = value;
      try {
        return Object.values(readSafetensors(bytes)).every((x) => x.data().length === x.size) ? "read" : "wrong";
      } catch (error) {
        return error instanceof TracefuseError ? "refused" : error;
      }
    });
    expect(new Set(outcomes)).toEqual(new Set(["read", "refused"]));
  });
});

describe("trees", () => {
  const layer = (x) => ({ w: np.array([[x, 2]]), on: np.array([true, false, true]) });
  const params = { layers: [layer(1), layer(3)], none: null, empty: np.zeros([0, 2]) };
  const bytes = writeSafetensors(params);

  test("the bytes are as the format says, with the widest elements first", () => {
    const header = JSON.stringify({ "b.0": entry([1], 0, 4), a: entry([4], 4, 8, "U8") }).padEnd(112);
    const written = writeSafetensors({ a: Uint8Array.of(0, 0, 0, 0xc0), b: [np.array([1.5])] });
    expect(Buffer.from(written)).toEqual(fileOf(header, PAIR));
  });

  test("leaves go by their dotted paths, and like restores the nesting", () => {
    const names = ["empty", "layers.0.on", "layers.0.w", "layers.1.on", "layers.1.w"];
    expect(Object.keys(readSafetensors(bytes)).sort()).toEqual(names);
    const like = { empty: spec("float32", ["n", 2]), none: null, layers: [layer(0), layer(0)] };
    const { layers, none, empty } = readSafetensors(bytes, { like });
    expect([layers[1].w.toArray(), layers[0].on.toArray()]).toEqual([[[3, 2]], [true, false, true]]);
    expect([none, empty.shape]).toEqual([null, [0, 2]]);
  });

  test("numbers, booleans, a lone tensor and the state of an optimizer come back", () => {
    const plain = { step: 2 ** 24 + 1, rate: 0.1, done: true };
    expect(readSafetensors(writeSafetensors(plain), { like: { step: 0, rate: 0, done: false } })).toEqual(plain);
    expect(readSafetensors(writeSafetensors(np.array([4])), { like: np.zeros([1]) }).toArray()).toEqual([4]);
    const adam = optim.adam(0.1);
    const w = np.array([1, 2]);
    const [, state] = adam.update(w, adam.init(w));
    const restored = readSafetensors(writeSafetensors(state), { like: adam.init(w) });
    expect(adam.update(w.neg(), restored)[0].toArray()).toEqual(adam.update(w.neg(), state)[0].toArray());
  });

  test("the weights of a graph are stored as they are given", () => {
    const graph = trace(
      (x) => x.mul(np.array(Float32Array.from({ length: 2000 }, (_, i) => i))),
      [spec("float32", [])],
    );
    const weights = readSafetensors(writeSafetensors(graph.weights));
    expect(parseIR(String(graph), { weights }).weights["weights.0"].data[1999]).toBe(1999);
  });

  test.each([
    [{ emty: np.zeros([0, 2]) }, "tree-mismatch", 'no tensor "emty", which like asks for. The nearest is "empty"'],
    [{ layers: [layer(0)] }, "tree-mismatch", "that array is shorter"],
    [{ empty: np.zeros([2, 0]) }, "shape-mismatch", "holds float32[0, 2], but like has float32[2, 0]"],
    [{ empty: spec("int32", [0, 2]) }, "dtype-mismatch", "but like has int32[0, 2]"],
    [{ empty: "text" }, "invalid-argument", '"empty" is "text"'],
  ])("a like that does not fit is refused (%#)", (like, code, message) => {
    expectFailure(() => readSafetensors(bytes, { like }), code, message);
  });

  test.each([
    [{ "a.b": 1, a: { b: 2 } }, 'two leaves with the path "a.b"'],
    [{ __metadata__: 1 }, "__metadata__"],
    [new Map(), "each leaf"],
    [{ w: { dtype: "int32", shape: [2], data: PAIR } }, "not that of int32[2]"],
  ])("a tree that cannot be stored is refused (%#)", (tree, message) => {
    expectFailure(() => writeSafetensors(tree), "invalid-argument", message);
  });

  test("a traced tensor has no bytes to write", () => {
    expectFailure(() => jit((x) => writeSafetensors({ x }))(np.zeros([2])), "traced-value");
  });
});
