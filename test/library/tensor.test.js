import { inspect } from "node:util";
import { checkNumerics, grad, jit, lax, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

const of = (dtype, data = [1, 2, 3]) => np.array(data, { dtype });

describe("printing", () => {
  test("shows the values, shape, dtype and device", () => {
    const text = 'Tensor([1, 2, 3], shape=[3], dtype=float32, device="cpu")';
    expect([String(np.array([1, 2, 3])), inspect(np.array([1, 2, 3]))]).toEqual([text, text]);
    expect(String(np.array([[true], [false]]))).toBe(
      'Tensor([[true], [false]], shape=[2, 1], dtype=bool, device="cpu")',
    );
    expect(String(np.array(0.1))).toBe('Tensor(0.1, shape=[], dtype=float32, device="cpu")');
  });

  test("summarises long values", () => expect(String(np.arange(1000))).toContain("[0, 1, 2, ..., 997, 998, 999]"));

  test("says so while tracing", () => {
    const seen = [];
    trace((x) => seen.push(String(x)) && x, [spec("float32", ["batch", 3])]);
    expect(seen).toEqual(["Tensor(shape=[batch, 3], dtype=float32, traced)"]);
  });

  test("operators name the method to use", () => {
    const x = np.ones([2]);
    expectFailure(() => x + x, "not-a-primitive", "x.add(y)");
    expectFailure(() => x > 0, "not-a-primitive", "x.greater(y)");
  });
});

describe("np.array", () => {
  test("copies in and out", () => {
    const data = Float32Array.of(1, 2);
    const x = np.array(data);
    data[0] = 9;
    x.data()[1] = 9;
    const copy = np.array(x);
    x.dispose();
    expect(copy.toArray()).toEqual([1, 2]);
  });

  test("takes its dtype from the data, unless one is given", () => {
    const made = [[1], [true], Int16Array.of(1), Uint8ClampedArray.of(1), of("uint32")].map((data) => np.array(data));
    expect(made.map(({ dtype }) => dtype)).toEqual(["float32", "bool", "int16", "uint8", "uint32"]);
    expect(np.array(Float64Array.of(0.5), { dtype: "float32" }).toArray()).toEqual([0.5]);
    expect(np.array(Float64Array.of(0.5)).dtype).toBe("float64");
    expectFailure(() => np.array(BigUint64Array.of(1n)), "unsupported-dtype", "BigUint64Array");
    expect(np.array([1, 2, 3, 4], { shape: [2, -1] }).toArray()).toEqual([
      [1, 2],
      [3, 4],
    ]);
  });

  test("stacks nested tensors, and derivatives pass through", () => {
    const mixed = np.array([of("int8", [1, 2]), [3, of("int16", 4)]]);
    expect([mixed.dtype, mixed.toArray()]).toEqual([
      "int16",
      [
        [1, 2],
        [3, 4],
      ],
    ]);
    expect(
      grad((x) =>
        np
          .array([
            [x, 1],
            [x.square(), 2],
          ])
          .sum(),
      )(3).item(),
    ).toBe(7);
  });

  test("refuses what it would have to change", () => {
    expectFailure(() => of("int32", [1.5]), "number-out-of-range", "1.5");
    expectFailure(() => np.array([[1], [2, 3]]), "shape-mismatch", "ragged");
    expectFailure(() => np.array([np.ones([2]), 1]), "shape-mismatch", "ragged");
    expectFailure(() => np.array(["1"]), "invalid-argument", "np.array");
    expectFailure(() => np.array([1, 2, 3], { shape: [2, 2] }), "shape-mismatch", "np.array");
  });
});

// From the table of type promotion in JAX's documentation.
test.each([
  ["bool", "uint8", "uint8"],
  ["int8", "uint8", "int16"],
  ["int8", "uint16", "int32"],
  ["int16", "uint8", "int16"],
  ["uint8", "uint32", "uint32"],
  ["int8", "int32", "int32"],
  ["uint32", "float32", "float32"],
])("%s and %s promote to %s", (a, b, dtype) => {
  expect([of(a).add(of(b)).dtype, of(b).mul(of(a)).dtype]).toEqual([dtype, dtype]);
});

describe.each(modes)("%s", (_, prepare) => {
  test("a whole number is an integer beside an integer, and any other is a float", async () => {
    const add = prepare((x, y) => x.add(y));
    await expectTensor(add(of("int8"), 124), { dtype: "int8", data: [125, 126, 127] });
    await expectTensor(add(of("int8"), 0.5), { dtype: "float32", data: [1.5, 2.5, 3.5] });
    await expectTensor(add(of("bool", [0, 1]), 2), { dtype: "int32", data: [2, 3] });
    await expectTensor(add(of("int32", [0]), 2 ** 24 + 1), { dtype: "int32", data: [2 ** 24 + 1] });
    await expectTensor(prepare(np.add)(1, 2), { dtype: "float32", data: [3] });
    await expectTensor(prepare((x) => x.div(2))(of("int32")), { dtype: "float32", data: [0.5, 1, 1.5] });
  });

  test.each(["int8", "uint8", "int16", "uint16", "int32", "uint32", "float32"])(
    "arithmetic keeps %s",
    async (dtype) => {
      const f = (x) => [
        x.pow(3),
        np.floorDivide(x, 2),
        np.mod(x, 2),
        x.clip(2, null),
        x.matmul(x),
        np.pad(x, [1, 0]),
        np.tril(np.outer(x, x)).max(1),
      ];
      const wanted = [[1, 8, 27], [0, 1, 1], [1, 0, 1], [2, 2, 3], [14], [0, 1, 2, 3], [1, 4, 9]];
      for (const [i, result] of prepare(f)(of(dtype)).entries()) await expectTensor(result, { dtype, data: wanted[i] });
    },
  );

  const matrix = [
    [1, 5, 2],
    [4, 3, 6],
  ];
  const counted = [true, false, true];
  // biome-ignore format: a table
  test.each([
    [(x) => x.sum(1), [8, 13]],
    [(x) => x.sum([0, 1], { keepdims: true }), [[21]]],
    [(x) => x.sum({ axis: 1, where: counted, initial: 10 }), [13, 20]],
    [(x) => x.prod({ axis: -1, where: counted }), [2, 24]],
    [(x) => x.mean({ axis: 1, where: counted }), [1.5, 5]],
    [(x) => x.var({ axis: 1, where: counted, ddof: 1 }), [0.5, 2]],
    [(x) => x.std({ axis: 0, ddof: 3 }), [NaN, NaN, NaN]],
    [(x) => x.max({ axis: 1, where: counted, initial: 3 }), [3, 6]],
    [(x) => x.argmax({ keepdims: true }), [[5]]],
    [(x) => x.argmin(0), [0, 1, 0]],
    [(x) => x.greater(1).all(1), [false, true]],
    [(x) => x.greater(4).max(0), [false, true, true]],
    [(x) => x.T.reshape(-1), [1, 4, 5, 3, 2, 6]],
    [(x) => x.reshape([1, 2, 3]).transpose(2, 0, 1).squeeze(), [[1, 4], [5, 3], [2, 6]]],
    [(x) => x.clip({ max: 4 }).neg().ravel(), [-1, -4, -2, -4, -3, -4]],
    [(x) => x.div(3).round({ decimals: 1 }).get(0), [0.3, 1.7, 0.7]],
    [(x) => x.pow(-2).get(1), [1 / 16, 1 / 9, 1 / 36]],
    [(x) => np.pad(x.get(":", 0), 1, { constantValues: [7, 8] }), [7, 1, 4, 8]],
    [(x) => np.concatenate([x, [9]], { axis: null }), [1, 5, 2, 4, 3, 6, 9]],
    [(x) => np.takeAlongAxis(x, [[-1, 3]]), [[2, NaN], [6, NaN]]],
    [(x) => np.take(x, [-1, 7], { axis: 1, mode: "clip" }), [[1, 2], [4, 6]]],
    [(x) => np.linspace(x.get(0, "1:"), 0, { num: 2, endpoint: false }), [[5, 2], [2.5, 1]]],
    [(x) => lax.dotGeneral(x, x, [[[0], [0]], [[1], [1]]]), [17, 34, 40]],
    [(x) => lax.broadcastInDim(x, [3, 1, 2], [2, 0]), [[[1, 4]], [[5, 3]], [[2, 6]]]],
    [(x) => lax.slice(x, [0, 0], [1, 3], { strides: [1, 2] }), [[1, 2]]],
    [() => np.arange(250, 240, -4, { dtype: "uint8" }), [250, 246, 242]],
    [() => np.arange(2 ** 32 - 2, 2 ** 32, { dtype: "uint32" }), [2 ** 32 - 2, 2 ** 32 - 1]],
    [() => np.arange(1, { stop: 2, step: 0.5 }), [1, 1.5]],
  ].map(([f, want], i) => [i, f, want]))("row %i of the options and forms", async (_, f, want) => {
    const shape = [];
    for (let level = want; Array.isArray(level); level = level[0]) shape.push(level.length);
    const tolerance = want.flat(3).every(Number.isInteger) ? undefined : CLOSE;
    await expectTensor(prepare(f)(np.array(matrix)), { shape, data: want.flat(3).map(Number) }, tolerance);
  });

  test("stopGradient hides a whole tree", async () => {
    const f = (x) => x.mul(lax.stopGradient({ a: [x] }).a[0]);
    await expectTensor(grad(prepare(f))(np.array(3)), { data: [3] });
  });

  test("checkNumerics passes finite values, and fails with its message", async () => {
    const f = prepare((x) => checkNumerics(x.log(), "Checking b"));
    await expectTensor(f(np.ones([2])), { data: [0, 0] });
    await expect((async () => f(np.array([1, -1])).read())()).rejects.toThrow("Checking b : Tensor had NaN values");
  });
});

test("a filled tensor is a broadcast scalar, and a batch times a matrix is one flat matmul", () => {
  const kinds = (f, args) => trace(f, args).operations.map(({ kind }) => kind);
  expect(kinds(() => np.full([4096, 4096], 2), [])).toEqual(["arith.constant", "broadcast"]);
  expect(kinds(np.matmul, [spec("float32", ["b", 3, 4]), spec("float32", [4, 5])])).toEqual([
    "reshape",
    "matmul",
    "reshape",
  ]);
});

const x = np.ones([2, 3]);
// biome-ignore format: a table
test.each([
  ["matmul needs the inner sizes to agree, but got [5, 32, 784] and [128, 10]", "shape-mismatch", () => np.ones([5, 32, 784]).matmul(np.ones([128, 10]))],
  ["batch sizes that broadcast together, but got [2, 1, 1] and [3, 1, 1]", "shape-mismatch", () => np.matmul(np.ones([2, 1, 1]), np.ones([3, 1, 1]))],
  ["np.add needs shapes that broadcast together, but got [2, 3] and [2]", "shape-mismatch", () => x.add([1, 2])],
  ["6 is not a multiple of 4", "shape-mismatch", () => x.reshape(4, -1)],
  ["only one -1", "invalid-argument", () => x.reshape(-1, -1)],
  ["np.max has no answer over an empty axis", "shape-mismatch", () => np.zeros([0]).max()],
  ["np.concatenate needs shapes", "shape-mismatch", () => np.concatenate([x, x.T])],
  ["np.stack needs tensors of one shape", "shape-mismatch", () => np.stack([x, x.T])],
  ["np.split cannot cut", "shape-mismatch", () => np.split(x, 2, { axis: 1 })],
  ["np.squeeze needs axis 0", "shape-mismatch", () => x.squeeze({ axis: 0 })],
  ["np.sum got axis 2", "invalid-axis", () => x.sum(2)],
  ["np.transpose needs every axis", "invalid-axis", () => x.transpose(0)],
  ['np.sum has no option "keepDims"', "invalid-option", () => x.sum({ keepDims: true })],
  ["keepdims of np.mean must be true or false", "invalid-option", () => x.mean({ keepdims: 1 })],
  ['np.reshape has no option "axis"', "invalid-option", () => np.reshape(x, [6], { axis: 0 })],
  ["np.add got 256, which does not fit uint8", "number-out-of-range", () => of("uint8").add(256)],
  ["np.fullLike got 0.5", "number-out-of-range", () => np.fullLike(of("int32"), 0.5)],
  ["np.arange got 299", "number-out-of-range", () => np.arange(300, { dtype: "uint8" })],
  ["cannot be zero", "invalid-argument", () => np.arange(0, 1, 0)],
  ["np.power cannot raise int32 to the power -1", "invalid-argument", () => of("int32").pow(-1)],
  ["np.subtract is not defined for bool", "dtype-mismatch", () => np.subtract(true, false)],
  ["np.bitwiseAnd is not defined for float32", "dtype-mismatch", () => np.bitwiseAnd(x, 1)],
  ['np.zeros cannot use the dtype "float"', "unsupported-dtype", () => np.zeros([1], { dtype: "float" })],
  ["np.exp needs a tensor", "invalid-argument", () => np.exp(undefined)],
  ["staticArgnums", "traced-value", () => jit((n) => np.zeros([n]))(3)],
  ["no axis to iterate over", "shape-mismatch", () => [...np.array(1)]],
  ["tensor.test.js", "shape-mismatch", () => x.matmul(x)],
])("error: %s", (text, code, f) => expectFailure(f, code, text));
