import { grad, jit, np, parseIR, spec, tf, trace, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";

// test/conformance/reference.test.js has the values from TensorFlow. These are the ways of calling that it has no cases for.

const ints = (data) => np.array(data, { dtype: "int32" });
const ramp = (...shape) => np.reshape(np.arange(shape.reduce((a, b) => a * b, 1)), shape).astype("float32");
const listed = async (x) => (await x.toCpu()).toArray();

test("the old names are the same ops", () => {
  const x = ramp(2, 2);
  expect(tf.BatchMatrixBandPart(x, 0, -1).data()).toEqual(Float32Array.of(0, 1, 0, 3));
  expect(tf.BatchMatrixDiag([4, 5]).data()).toEqual(Float32Array.of(4, 0, 0, 5));
  expect(tf.BatchMatrixDiagPart(x).data()).toEqual(Float32Array.of(0, 3));
  expect(tf.BatchMatrixSetDiag(x, [7, 8]).data()).toEqual(Float32Array.of(7, 1, 2, 8));
});

test("DeepCopy outlives its input", () => {
  const x = ramp(3);
  const copy = tf.DeepCopy(x);
  jit((a) => a.add(1), { donateArgnums: [0] })(x);
  expect(copy.toArray()).toEqual([0, 1, 2]);
});

test("the identities pass gradients on", () => {
  const f = (x) => tf.DebugGradientIdentity(tf.DeepCopy(x)).square().sum();
  expect(grad(f)(ramp(3)).toArray()).toEqual([0, 2, 4]);
});

describe.each(modes)("%s", (_, prepare) => {
  test("vmap gives each matrix its own band", async () => {
    const bands = prepare(vmap((count) => tf.MatrixBandPart(np.ones([3, 3]), count, 0).sum()));
    expect(await listed(bands(ints([0, 1, -1])))).toEqual([3, 5, 6]);
  });

  test("vmap maps EditDistance over tokens", async () => {
    const indices = [0, 1, 2].map((i) => [0, i]);
    const f = (guess) =>
      tf.EditDistance(indices, guess, [1, 3], indices, ints([1, 2, 3]), [1, 3], { normalize: false });
    const guesses = ints([1, 2, 3, 2, 3, 4, 7, 7, 7]).reshape([3, 3]);
    expect(await listed(prepare(vmap(f))(guesses))).toEqual([[0], [2], [3]]);
  });
});

describe("symbolic sizes", () => {
  const sized = (f, ...shapes) => jit(f, { specs: shapes.map((shape) => spec("float32", shape)) });
  const pair = [[1, 1]];

  test.each([
    ["MatrixBandPart", (x) => tf.MatrixBandPart(x, 1, -1), ["b", "m", "n"], [2, 3, 4]],
    ["MatrixDiag", tf.MatrixDiag, ["b", "n"], [2, 3]],
    ["MatrixSetDiag", (x) => tf.MatrixSetDiag(x, tf.MatrixDiagPart(x).neg()), ["m", "n"], [2, 4]],
    ["SpaceToBatchND", (x) => tf.SpaceToBatchND(x, [3], pair), ["b", "n", 2], [2, 4, 2]],
    ["BatchToSpaceND", (x) => tf.BatchToSpaceND(x, [3], pair), ["b", "n"], [6, 2]],
    ["SpaceToDepth", (x) => tf.SpaceToDepth(x, { blockSize: 2 }), ["b", "h", "w", "c"], [1, 2, 4, 3]],
    ["DepthToSpace", (x) => tf.DepthToSpace(x, { blockSize: 2, dataFormat: "NCHW" }), ["b", "c", 1, "w"], [1, 8, 1, 2]],
    ["Reshape", (x) => tf.Reshape(x, [-1, x.shape[0]]), ["b", 6], [2, 6]],
    ["BroadcastArgs", (x) => tf.BroadcastTo(x, tf.BroadcastArgs(x.shape, [2, 1, 3])), ["b", 1], [4, 1]],
  ])("%s and its gradient agree with fixed sizes", (_, f, symbolic, shape) => {
    const both = (x) => [f(x), grad((a) => f(a).square().sum())(x)];
    const x = ramp(...shape);
    const plain = (results) => results.map((result) => result.toArray());
    expect(plain(sized(both, symbolic)(x))).toEqual(plain(both(x)));
  });

  test.each([
    ["EnsureShape", (x) => tf.EnsureShape(x, { shape: [null, 1] }), [2, 1], [2, 3]],
    ["SpaceToBatchND", (x) => tf.SpaceToBatchND(x, [2], pair), [1, 4], [1, 3]],
    ["BatchToSpaceND", (x) => tf.BatchToSpaceND(x, [2], pair), [2, 3], [3, 3]],
    ["BroadcastArgs", (x) => tf.BroadcastArgs(x.shape, [3]), [2, 3], [2, 4]],
    ["ReluGrad", (x) => tf.ReluGrad(np.ones([1, 2]), x), [1, 2], [3, 2]],
  ])("%s checks them on each call", (_, f, good, bad) => {
    const compiled = sized(f, ["m", "n"]);
    compiled(ramp(...good));
    expectFailure(() => compiled(ramp(...bad)), "shape-mismatch");
  });

  test("EditDistance compiles once for any number of tokens, and survives IR text", () => {
    const f = (hi, hv, ti, tv) => tf.EditDistance(hi, hv, [1, 1e9], ti, tv, [1, 1e9], { normalize: false });
    const specs = ["n", "m"].flatMap((count) => [spec("int32", [count, 2]), spec("uint8", [count])]);
    const compiled = jit(f, { specs });
    const sparse = (word) => [ints([...word].map((_, i) => [0, i])).reshape([-1, 2]), new TextEncoder().encode(word)];
    const distance = (a, b) => compiled(...sparse(a), ...sparse(b)).item();
    const pairs = [distance("kitten", "sitting"), distance("intention", "execution"), distance("", "abc")];
    expect([...pairs, distance("ab", "")]).toEqual([3, 5, 3, 2]);
    const text = String(trace(f, specs));
    expect(String(parseIR(text))).toBe(text);
  });
});

describe("bad input", () => {
  const x = ramp(1, 2, 2, 4);
  const bytes = Uint8Array.of(1, 2);
  const distance = (rows, shape) => {
    const indices = rows.map((row, i) => [row, i]);
    return () => tf.EditDistance(indices, rows, shape, [[0, 0]], [1], [1, 1]);
  };

  test.each([
    [() => tf.DepthToSpace(x), "invalid-option", "tf.DepthToSpace needs the option blockSize"],
    [() => tf.SpaceToDepth(x, { blockSize: 1 }), "invalid-option", "Block size should be > 1"],
    [() => tf.SpaceToDepth(x, { block_size: 2 }), "invalid-option", 'no option "block_size"'],
    [
      () => tf.DepthToSpace(ramp(1, 1, 1, 1, 4), { blockSize: 2, dataFormat: "NCHW_VECT_C" }),
      "shape-mismatch",
      "fours",
    ],
    [() => tf.Relu(x, { name: "a" }), "invalid-option", "tf.Relu takes no options"],
    [() => tf.Relu([true]), "dtype-mismatch", "tf.Relu"],
    [() => jit(tf.Reshape)(x, ints([16])), "traced-value", "tf.Reshape: shape decides a shape"],
    [() => tf.Reshape(x, np.array([16])), "dtype-mismatch", "shape must hold integers"],
    [() => tf.Empty([-1], { dtype: "int8" }), "invalid-argument", "tf.Empty"],
    [() => tf.ConcatV2([ramp(2), ints([1])], 0), "dtype-mismatch", "tf.ConcatV2"],
    [() => tf.BatchToSpaceND(ramp(2, 1), [2], [[2, 1]]), "shape-mismatch", "crops cut off"],
    [() => tf.SpaceToBatchND(x, [0], [[0, 0]]), "invalid-argument", "blockShape"],
    [() => tf.Bitcast(ints(1), { type: "int64" }), "shape-mismatch", "must end in 2"],
    [() => tf.Dequantize(x, 0, 1), "dtype-mismatch", "input must be one of"],
    [() => tf.Dequantize(bytes, 0, 1, { axis: 1 }), "invalid-axis", "tf.Dequantize"],
    [() => tf.Dequantize(bytes, [0, 1], [1, 2]), "shape-mismatch", "min_range must have one element"],
    [distance([0, 2], [2, 2]), "check-failed", "must lie within the shapes"],
    [distance([0, 1, 0], [2, 3]), "check-failed", "row-major order"],
    [distance([0, 0], [1, 1]), "check-failed", "longer than"],
  ])("%#: %s", (action, code, words) => {
    expect(expectFailure(action, code, words).position.file).toMatch("tf.test.js");
  });
});
