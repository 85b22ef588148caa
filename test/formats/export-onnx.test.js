import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fromBinary } from "@bufbuild/protobuf";
import {
  checkNumerics,
  checkpoint,
  grad,
  jit,
  lax,
  nn,
  np,
  optim,
  random,
  spec,
  trace,
  tree,
  valueAndGrad,
} from "tracefuse";
import { describe, expect, test } from "vitest";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import { CLASSES, HIDDEN, logits, PIXELS } from "../../examples/mnist/network.ts";
import { ModelProtoSchema } from "../../formats/schemas/onnx/onnx_pb.ts";
import { callCli, useFolders } from "../support/cli.js";
import { expectExportAgrees, expectResults, exported, runOnnx } from "../support/onnx-export.js";

const CLOSE = { rtol: 1e-4, atol: 1e-5 };
const plain = (tensors) => tree.leaves(tensors).map((x) => ({ dtype: x.dtype, shape: x.shape, data: x.data() }));
const wave = (shape, scale = 1) => {
  const length = shape.reduce((a, b) => a * b, 1);
  return np.array(
    Float32Array.from({ length }, (_, i) => scale * Math.sin(i * i + 1)),
    { shape },
  );
};
const expectAgrees = (f, ...args) => expectExportAgrees(trace(f, args), plain(args), CLOSE);

/** One export of `f` serves each of `sizes` in place of the "n" in `shape`. */
async function expectAnySize(f, shape, sizes) {
  const graph = trace(f, [spec("float32", shape)]);
  const calls = sizes.map((n) => plain(wave(shape.map((size) => (size === "n" ? n : size)))));
  const { results } = await runOnnx(exported(graph), ...calls);
  for (const [i, n] of sizes.entries())
    expectResults(results[i], interpret(specialize(graph, new Map([["n", n]])), calls[i]), CLOSE);
}

describe("in ONNX Runtime", () => {
  test("the MNIST training step gives tracefuse's parameters, state and loss at any batch size", async () => {
    const optimizer = optim.sgd(optim.linearSchedule(0.15, 0, 100), { momentum: 0.9 });
    const loss = (p, pixels, labels) =>
      nn.logSoftmax(logits(p, pixels)).mul(nn.oneHot(labels, CLASSES)).sum(1).mean().neg();
    const step = (parameters, state, pixels, labels) => {
      const [value, gradients] = valueAndGrad(loss)(parameters, pixels, labels);
      const [updates, next] = optimizer.update(gradients, state);
      return { parameters: optim.applyUpdates(parameters, updates), state: next, loss: value };
    };
    const w1 = wave([PIXELS, HIDDEN], 0.05);
    const w2 = wave([HIDDEN, CLASSES], 0.2);
    const parameters = { b1: wave([HIDDEN], 0.1), b2: wave([CLASSES], 0.1), w1, w2 };
    const held = [parameters, optimizer.init(parameters)];
    const graph = trace(step, [...held, spec("float32", ["batch", PIXELS]), spec("int32", ["batch"])]);
    const calls = [32, 5].map((n) => [
      ...held,
      wave([n, PIXELS]),
      np.array(Int32Array.from({ length: n }, (_, i) => i % 10)),
    ]);
    const { results, inputNames, outputNames } = await runOnnx(exported(graph), ...calls.map(plain));
    expect(inputNames).toEqual(expect.arrayContaining(["parameters.w1", "pixels", "labels"]));
    expect(outputNames).toEqual(expect.arrayContaining(["output.parameters.w1", "loss"]));
    for (const [i, args] of calls.entries()) expectResults(results[i], plain(jit(step)(...args)), CLOSE);
  });

  test("a scan and its gradient run for any length, forwards and backwards", async () => {
    const run = (xs, reverse) =>
      lax.scan(
        (h, x) => [
          checkpoint((s) =>
            s
              .matmul(wave([3, 3]))
              .add(x)
              .tanh(),
          )(h),
          h.mul(x),
        ],
        np.ones([3]),
        xs,
        { reverse },
      );
    const f = (xs) => [run(xs, false), run(xs, true), grad((own) => run(own, false)[1].sum())(xs)];
    await expectAnySize(f, ["n", 3], [0, 1, 7]);
  });

  test("reductions, sorts and products take a size of 0", async () => {
    const f = (x) => [
      x.sum(0),
      x.T.matmul(x),
      np.flip(x),
      np.sort(x, { axis: 0 }),
      np.cumsum(x, { axis: 0 }),
      lax.cummax(x),
      np.any(x.greater(0)),
      np.all(x.greater(0)),
      x.max(1),
      np.argmax(x, 1),
      np.fft.irfft(np.fft.rfft(x)),
    ];
    await expectAnySize(f, ["n", 4], [0, 1, 5]);
  });

  test("a batch of products over no terms is zero, whatever memory held before", async () => {
    await expectAnySize((x) => x.matmul(x.transpose([0, 2, 1])).add(1), [6, 4, "n"], [3, 3, 0]);
  });

  test("a while loop runs any number of trips, and a switch clamps its index", async () => {
    const branches = [(x) => x.add(1), (x) => x.mul(2), (x) => x.neg()];
    const f = (x, trips) =>
      lax.whileLoop(
        ([i]) => i.less(trips),
        ([i, v]) => [i.add(1), lax.switch(i.sub(1), branches, v)],
        [0, x],
      );
    for (const trips of [0, 6]) await expectAgrees(f, wave([2]), np.array(trips, { dtype: "int32" }));
  });

  test("a convolution and its gradients take any image size", async () => {
    const net = (x, w) =>
      lax
        .convGeneralDilated(
          x,
          w,
          [2, 1],
          [
            [1, 1],
            [0, 2],
          ],
          { featureGroupCount: 2 },
        )
        .tanh()
        .sum();
    await expectAnySize((x) => valueAndGrad(net, { argnums: [0, 1] })(x, wave([4, 1, 3, 2])), [2, 2, "n", 5], [3, 8]);
  });

  test("random numbers are those of tracefuse", async () => {
    const shape = [50];
    const f = (key) => [
      random.uniform(key, { shape }),
      random.normal(random.split(key).get(1), { shape }),
      random.randint(key, shape, -5, 90),
      random.permutation(key, 50),
    ];
    await expectAgrees(f, random.key(7));
  });

  test("Fourier transforms of any length agree", async () => {
    const transforms = (x) => {
      const whole = np.fft.ifft(np.fft.fft(x).mul(x));
      const half = np.fft.rfft(x);
      return [np.real(whole), np.imag(whole), np.imag(half), np.fft.irfft(half.mul(half), { n: x.shape[1] })];
    };
    await expectAgrees(
      (xs) => xs.map(transforms),
      [1, 2, 7, 8, 12].map((n) => wave([3, n])),
    );
  });
});

describe("tracefuse export --to onnx", () => {
  const folderWith = useFolders();
  const scale = (x, rate) => ({ scaled: checkNumerics(x.mul(rate), "scaled"), bins: np.fft.fft(x) });
  const files = { "scale.ir": String(trace(scale, [spec("float32", ["batch", 2]), 0.5])) };

  test("keeps names and named sizes, takes a number as a scalar, and says what it changed", async () => {
    const folder = folderWith(files);
    const { status, stderr } = await callCli(folder, "export scale.ir --to onnx --out made/scale.onnx");
    expect(status).toBe(0);
    expect(stderr).toMatch(/last axis of 2: bins/);
    const bytes = readFileSync(join(folder, "made/scale.onnx"));
    const [{ type }] = fromBinary(ModelProtoSchema, bytes).graph.input;
    expect(type.value.value.shape.dim.map(({ value }) => value.value)).toEqual(["batch", 2n]);
    const rate = { dtype: "float64", shape: [], data: Float64Array.of(0.25) };
    const { inputNames, outputNames, results } = await runOnnx(bytes, [...plain(np.array([[4, 12]])), rate]);
    expect(inputNames).toEqual(["x", "rate"]);
    const named = Object.fromEntries(outputNames.map((name, i) => [name, [...results[0][i].data]]));
    expect(named).toEqual({ scaled: [1, 3], bins: [16, expect.closeTo(0), -8, expect.closeTo(0)] });
  });

  const lowered =
    "tracefuse-ir 1\nfunc @f(%x: f32[2, 3], %i: i32[]) -> f32[3] {\n  %0 = take_row %x, %i : f32[3]\n  return %0\n}";
  test.each([
    ["scale.ir --to tflite", 2, /--to/],
    ["scale.ir --to onnx --find-nan", 2, /--find-nan does not apply to export/],
    ["lowered.ir --to onnx", 1, /\[unsupported\]: Cannot export the op take_row/],
  ])("refuses %s and writes nothing", async (line, status, message) => {
    const folder = folderWith({ ...files, "lowered.ir": lowered });
    expect(await callCli(folder, `export ${line} --out m.onnx`)).toMatchObject({
      status,
      stderr: expect.stringMatching(message),
    });
    expect(existsSync(join(folder, "m.onnx"))).toBe(false);
  });
});
