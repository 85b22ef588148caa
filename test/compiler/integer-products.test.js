import { jit, lax, np, spec, trace, vmap } from "tracefuse";
import { expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";

// Products of short integers on wasm, against the interpreter. They are exact.

const PAIRS = "as pairs of int16";

/** Values from all over the range of `dtype`. */
function integers(dtype, shape, seed) {
  const length = shape.reduce((a, b) => a * b, 1);
  const words = Int32Array.from({ length }, (_, i) => Math.imul((i + seed) ** 2 + seed, 0x9e3779b1) >> 9);
  return np.array(words).reshape(shape).astype(dtype);
}

const centred = (x, zero) => x.astype("int32").sub(zero.astype("int32"));
const kernelsOf = (f, args) => stageText(trace(f, args), "kernels", {});

function expectExact(f, args, specs) {
  const wanted = jit(f, { target: "interpreter" })(...args).data();
  expect(jit(f)(...args).data()).toEqual(wanted);
  if (specs) expect(jit(f, { specs })(...args).data()).toEqual(wanted);
}

test.each([
  [1, 131, 77, "as bytes"],
  [7, 33, 21, PAIRS],
  [6, 1101, 9, "as bytes"],
  [9, 16, 530, "as bytes"],
])("%i × %i × %i with constant weights and zero points is one kernel", (m, k, n, packed) => {
  const weights = integers("int8", [k, n], 1);
  const zeros = integers("int8", [n], 2);
  const f = (x, zero) => centred(x, zero).matmul(centred(weights, zeros)).astype("float32").mul(0.25);
  const args = [integers("uint8", [m, k], 3), integers("uint8", [], 4)];
  const text = kernelsOf(f, args);
  expect(text).toContain(`${packed} once`);
  expect(text).not.toContain("loops ");
  expectExact(f, args, [spec("uint8", ["m", k]), spec("uint8", [])]);
});

test.each(["int16", "int8", "uint8"])("batches of %s that come with the call, of any depth", (dtype) => {
  const f = vmap((x, y) => x.astype("int32").matmul(y.T.astype("int32")));
  const args = [integers(dtype, [2, 13, 35], 1), integers(dtype, [2, 19, 35], 2)];
  expect(kernelsOf(f, args)).toContain(`${PAIRS} at each call`);
  expectExact(f, args, [spec(dtype, ["b", "m", "k"]), spec(dtype, ["b", "n", "k"])]);
  expectExact((x, y) => x.matmul(y.transpose(0, 2, 1)), args);
});

test("a depth of 0 gives zeros", () => {
  const f = (x, y) => x.astype("int32").matmul(y.astype("int32"));
  const specs = [spec("int8", [9, "k"]), spec("int8", ["k", 17])];
  const compiled = jit(f, { specs });
  compiled(integers("int8", [9, 5], 1), integers("int8", [5, 17], 2));
  expect(compiled(integers("int8", [9, 0], 1), integers("int8", [0, 17], 2)).data()).toEqual(new Int32Array(9 * 17));
});

test("a padded convolution", () => {
  const weights = integers("int8", [43, 3, 3, 3], 1);
  const f = (x, zero) => lax.conv(centred(x, zero), weights.astype("int32"), [2, 1], "SAME");
  const args = [integers("uint8", [2, 3, 9, 11], 2), integers("uint8", [], 3)];
  expect(kernelsOf(f, args)).toContain(PAIRS);
  expectExact(f, args, [spec("uint8", ["n", 3, "h", "w"]), spec("uint8", [])]);
});

test.each([
  ["uint8", 21],
  ["int8", 32],
  ["int8", 5],
])("a padded convolution of %s copies runs of %i channels", (dtype, channels) => {
  const weights = integers("int8", [3, 3, channels, 19], 1).astype("int32");
  const options = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] };
  const f = (x, zero) => lax.convGeneralDilated(centred(x, zero), weights, [1, 2], "SAME", options);
  const args = [integers(dtype, [2, 7, 9, channels], 2), integers(dtype, [], 3)];
  expect(kernelsOf(f, args)).toContain("as bytes once");
  expectExact(f, args, [spec(dtype, ["n", "h", "w", channels]), spec(dtype, [])]);
  expectExact((x) => f(x, np.array(100, { dtype })), args.slice(0, 1));
});

test.each([
  { dtype: "uint8", channels: 16, window: [3, 3], strides: [1, 1] },
  { dtype: "int8", channels: 21, window: [2, 5], strides: [1, 2] },
  { dtype: "uint8", channels: 530, window: [3, 1], strides: [2, 1], rhsDilation: [2, 1] },
])("a depthwise convolution of bytes: %j", ({ dtype, channels, window, strides, rhsDilation }) => {
  const weights = [integers("uint8", [...window, 1, channels], 1), integers("uint8", [channels], 4)];
  const options = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"], featureGroupCount: channels, rhsDilation };
  const f = (x, zero) => lax.convGeneralDilated(centred(x, zero), centred(...weights), strides, "SAME", options);
  const args = [integers(dtype, [2, 7, 9, channels], 2), integers(dtype, [], 3)];
  expect(kernelsOf(f, args)).toContain("depthwise bytes");
  expectExact(f, args, [spec(dtype, ["n", "h", "w", channels]), spec(dtype, [])]);
});

test.each(["uint8", "int8"])("a large picture of %s is padded once, with its zero point", (dtype) => {
  const weights = integers("int8", [9, 3, 3, 3], 1).astype("int32");
  const f = (x, zero) => lax.conv(centred(x, zero), weights, [1, 1], "SAME").transpose(0, 2, 3, 1);
  const args = [integers(dtype, [1, 3, 46, 47], 2), integers(dtype, [], 3)];
  expect(kernelsOf(f, args)).toContain("8[1, 48, 49, 3]");
  expectExact(f, args, [spec(dtype, ["n", 3, "h", "w"]), spec(dtype, [])]);
  const known = (x) => f(x, np.array(7, { dtype }));
  expect(kernelsOf(known, args.slice(0, 1))).toContain("8[1, 48, 49, 3]");
  expectExact(known, args.slice(0, 1));
});

test("rows whose zero point is of another dtype, or their own, are not taken for bytes", () => {
  const weights = integers("int8", [40, 17], 1).astype("int32");
  const f = (x, zero) => centred(x, zero).matmul(weights);
  const x = integers("uint8", [20, 40], 2);
  expectExact(f, [x, np.array(-100, { dtype: "int8" })]);
  expectExact(f, [x, integers("uint8", [20, 1], 3)]);
  expectExact((a) => f(a, np.array(-100, { dtype: "int8" })), [x]);
});

test("a factor that may not fit int16 is not cut short, even beside a like product that does", () => {
  const x = integers("int16", [9, 40], 1);
  const y = integers("uint16", [40, 17], 2);
  expectExact((a, b) => a.astype("int32").matmul(b.astype("int32")), [x, y]);
  expectExact((a) => a.astype("int32").sub(20000).matmul(a.T.astype("int32")), [x]);
  const short = integers("int8", [40, 17], 3).astype("int32");
  const long = y.astype("int32");
  const both = jit((a) => [short, long].map((weights) => a.astype("int32").matmul(weights)))(x);
  expect(both[1].data()).toEqual(jit((a) => a.astype("int32").matmul(long), { target: "interpreter" })(x).data());
});

test.each([
  ["uint8", 0],
  ["uint8", 101],
  ["int8", -128],
  ["int8", 7],
  ["int16", 300],
])("rounding to %s with the zero point %i saturates, and takes ties to even", (dtype, zero) => {
  const edges = [NaN, Infinity, -Infinity, 3e9, -3e9, 2 ** 23 + 1, -0, 0.49999997, 32467.5, -33068.5];
  const x = np.array(Float32Array.from({ length: 1600 }, (_, i) => edges[i] ?? (i - 800) / 2));
  expectExact((steps) => steps.round().add(zero).astype(dtype), [x]);
  expectExact(
    (steps, given) => steps.round().add(given.astype("float32")).astype(dtype),
    [x, np.array(zero, { dtype })],
  );
});
