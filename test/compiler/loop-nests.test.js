import { initThreads, jit, lax, nn, np, spec, trace } from "tracefuse";
import { beforeAll, describe, expect, test } from "vitest";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { stageText } from "../../compiler/stages.ts";
import { expectTensor, sample, tensorFrom } from "../support/tensors.js";

beforeAll(() => initThreads(2));

const values = (shape, dtype = "float32", seed = 1) => tensorFrom(sample(shape, seed)).mul(9).astype(dtype);
const specsOf = (inputs) => inputs.map(({ dtype, shape }) => spec(dtype, shape));
const kernelsOf = (f, specs) => stageText(trace(f, specs), "kernels", {});
const schedulesOf = (f, specs) => [...kernelsOf(f, specs).matchAll(/schedule: (.*)/g)].map(([, line]) => line);

/** `f` has a schedule that matches `pattern`, and gives what the interpreter does: at fixed sizes, on threads, and at named sizes. */
async function expectSchedule(f, inputs, pattern) {
  const specs = specsOf(inputs);
  expect(schedulesOf(f, specs).join("\n")).toMatch(pattern);
  const plain = inputs.map((x) => ({ dtype: x.dtype, shape: x.shape, data: x.data() }));
  const [wanted] = interpret(trace(f, specs), plain);
  const named = inputs.map(({ dtype, shape }) =>
    spec(
      dtype,
      shape.map((size) => `n${size}`),
    ),
  );
  for (const options of [{}, { threads: 2 }, { specs: named }]) {
    await expectTensor(jit(f, options)(...inputs), wanted, { rtol: 1e-4, atol: 1e-3 });
  }
}

describe("a reduction down long columns reads memory row by row", () => {
  // The sizes leave part of a block of columns, of a block of terms, of a group of rows and of a vector over.
  test.each([
    ["a sum", (x) => x.sum({ axis: 0 }), [values([131, 4173])]],
    ["a batch of maxima", (x) => x.max({ axis: 1 }), [values([2, 70, 133])]],
    ["a maximum that meets NaN", (x) => np.where(x.greater(8.9), NaN, x).max({ axis: 0 }), [values([70, 133])]],
    ["argmin", (x) => x.argmin({ axis: 0 }), [values([70, 133])]],
    ["any", (x) => x.greater(8.9).any({ axis: 0 }), [values([70, 133])]],
    ["standardized columns", (x) => nn.standardize(x, { axis: 0 }), [values([131, 77])]],
    ["a vector times a matrix", (x, w) => x.matmul(w).tanh(), [values([131]), values([131, 77], "float32", 2)]],
    ["a float64 product", (a, b) => a.matmul(b), [values([3, 67], "float64"), values([67, 128], "float64", 2)]],
    ["a sum of int64", (x) => x.sum({ axis: 0 }), [values([67, 70], "int64")]],
  ])("%s", (_, f, inputs) => expectSchedule(f, inputs, /streamed by rows/));

  test("a long sum keeps its accuracy", () => {
    const sums = jit((x) => x.sum({ axis: 0 }))(np.full([50_000, 64], 0.1));
    expect(Math.abs(sums.data()[63] - 5000)).toBeLessThan(0.02);
  });

  test("columns that fit the cache are left alone", () => {
    expect(schedulesOf((x) => x.sum({ axis: 0 }), [spec("float32", [32, 64])])).toEqual([
      "loops 64 (16 at a time), along 32",
    ]);
  });
});

describe("a large transpose goes through tiles", () => {
  test.each([
    ...["float32", "float64", "uint8", "float16"].map((dtype) => [dtype, (x) => x.T, [values([195, 174], dtype)]]),
    ["bool", (x) => x.T, [values([195, 174]).greater(0)]],
    [
      "two of three operands",
      (a, b, c) => a.T.mul(b.T).add(c),
      [values([70, 133]), values([70, 133]).neg(), values([133, 70])],
    ],
    ["channels to the end", (x) => x.transpose(0, 2, 3, 1), [values([2, 35, 9, 15])]],
    ["the outer axes of three", (x) => x.transpose(2, 1, 0), [values([35, 5, 67])]],
    ["under padding", (x) => np.pad(x.T, 3), [values([70, 133])]],
  ])("%s", (_, f, inputs) => expectSchedule(f, inputs, /in transposed tiles/));
});

describe("rows in lanes", () => {
  test.each([8, 21])("a softmax over %i classes has a row in each lane", (classes) =>
    expectSchedule((x) => nn.softmax(x), [values([103, classes])], /^loops 103 \(4 at a time\)/),
  );

  test("math on the sums of short rows has a row in each lane", () =>
    expectSchedule(
      (x) => nn.sigmoid(x.sum({ axis: 1 })).log(),
      [values([103, 16]).abs()],
      /^loops 103 \(4 at a time\)/,
    ));

  test("a softmax down columns works out each exponential once", () => {
    const roundings = (axis) => {
      const text = stageText(
        trace((x) => nn.softmax(x, { axis }), [spec("float32", [256, 256])]),
        "wat",
        {},
      );
      return text.match(/i32x4\.shl/g).length;
    };
    expect(roundings(0)).toBe(roundings(1));
  });
});

describe("fusion does not slow a kernel down", () => {
  const square = spec("float32", [64, 64]);
  test.each([
    ["a product, then float64", (x) => x.matmul(x).astype("float64"), square, /tiles/],
    ["tanh, then a float64 sum", (x) => x.tanh().astype("float64").sum({ axis: 1 }), square, /at a time/],
    ["argmax, then int64", (x) => x.argmax({ axis: 1 }).astype("int64"), square, /at a time/],
    ["int64, then exp", (x) => x.astype("float32").mul(2).exp(), spec("int64", [64, 64]), /at a time/],
  ])("%s keeps its vectors", (_, f, input, pattern) => {
    const schedules = schedulesOf(f, [input]);
    expect(schedules).toHaveLength(2);
    expect(schedules.join("\n")).toMatch(pattern);
  });

  test("a convolution to two channels has pixels in its lanes when their magnitude follows", () => {
    const filters = values([2, 16, 3, 3]);
    const magnitude = (x) => lax.conv(x, filters, [1, 1], "SAME").square().sum({ axis: 1 }).sqrt();
    expect(schedulesOf(magnitude, [spec("float32", [1, 16, 64, 64])]).join("\n")).toMatch(/^planar/m);
  });

  test("columns are not streamed into a transposed result", () => {
    expect(
      schedulesOf((x) => x.T.sub(x.T.min({ axis: 1, keepdims: true })), [spec("float32", [256, 256])])[0],
    ).not.toMatch(/streamed/);
  });

  test("light ops still share a kernel with 64-bit ones", () => {
    expect(schedulesOf((x) => x.mul(2).astype("float64").add(1), [square])).toHaveLength(1);
  });

  test("a concatenation reads a flattened transpose without dividing", () => {
    const f = (x) => np.concatenate([x.transpose(1, 2, 0).reshape(-1), x.reshape(-1)]);
    expect(kernelsOf(f, [spec("float32", [8, 6, 10])])).not.toMatch(/i\d+\)?\/\d/);
  });
});
