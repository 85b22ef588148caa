import { compile, grad, jit, lax, np, spec, trace, vmap } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { buildArtefact } from "../../compiler/artefact/index.ts";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { ENCODINGS } from "../../compiler/ops/primitives/encodings.ts";
import { prepareForExport } from "../../compiler/passes/pipeline.ts";
import { programOf } from "../../compiler/pipeline.ts";
import { dequantize } from "../../library/primitives/dequantize.ts";
import { loadFiles } from "../support/artefacts.js";
import { FLOAT16, floats, graph, modelBytes, node, port } from "../support/onnx-graphs.js";
import { modes, targets } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

/** For each encoding, a stored element and the values that it holds. */
const EXAMPLES = {
  integer: [-7, [-7]],
  float16: [0xc248, [-3.140625]],
  bfloat16: [0x4049, [3.140625]],
  uint4: [0xa3, [3, 10]],
  fp4: [0xb5, [-1, 0.5]],
  nf4: [0xf0, [1, -1]],
  uint2: [0b11100100, [0, 1, 2, 3]],
};

const compiled = targets.slice(1);
const waves = (...shape) =>
  np.array(Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => Math.sin(i * i))).reshape(shape);
const dataOf = async (tensor) => (await tensor.toCpu()).data();

describe.each(Object.keys(ENCODINGS))("the encoding %s", (encoding) => {
  const [dtype] = ENCODINGS[encoding].storedAs;
  const decode = (stored) => dequantize(stored, encoding);
  // A GPU may flush the subnormals of bfloat16, and float16 holds no infinity.
  const isOrdinary = { float16: (i) => (i & 0x7c00) !== 0x7c00, bfloat16: (i) => ![0, 0x7f80].includes(i & 0x7f80) };
  const elements = Array.from({ length: dtype.endsWith("8") ? 256 : 65536 }, (_, i) => i);
  const all = np.array(Int32Array.from(elements.filter(isOrdinary[encoding] ?? (() => true)))).astype(dtype);
  const reference = () => jit(decode, { target: "interpreter" })(all).data();

  test("gives the values of its example", () => {
    const [stored, values] = EXAMPLES[encoding];
    expect([...decode(np.array(Int32Array.of(stored)).astype(dtype)).data()]).toEqual(values);
  });

  test.each(compiled)("decodes every element on %s, of an argument and of a constant", async (target) => {
    expect(await dataOf(jit(decode, { target })(all))).toEqual(reference());
    expect(await dataOf(jit(() => decode(all), { target })())).toEqual(reference());
  });

  test("is the same once it is spelled out for export", () => {
    const plain = prepareForExport(trace(decode, [all]), {});
    expect(String(plain)).not.toContain("dequantize");
    expect(interpret(plain, [{ dtype, shape: all.shape, data: all.data() }])[0].data).toEqual(reference());
  });
});

test("float16 decodes as the dtype does", () => {
  const bits = np
    .array(Int32Array.from({ length: 0x7c00 }, (_, i) => i * (i % 2 ? 1 : -1)))
    .abs()
    .astype("int16");
  expect(dequantize(bits, "float16").data()).toEqual(lax.bitcastConvertType(bits, "float16").data());
});

test.each(modes)("scales and zero points have derivatives, and may be batched: %s", async (_, prepare) => {
  const stored = np.array([1, -2, 5], { dtype: "int8" });
  const total = ([zero, scale]) => dequantize(stored, "integer", zero, scale).sum();
  const [ofZero, ofScale] = prepare(vmap(grad(total)))([np.array([1, 2]), np.array([0.5, 4])]);
  await expectTensor(ofZero, { data: [-1.5, -12] });
  await expectTensor(ofScale, { data: [1, -2] });
});

test.each(modes)("MatMulNBits with a ragged block and zero points: %s", async (_, prepare) => {
  const depth = 70;
  const columns = 24;
  const block = 32;
  const blocks = 3;
  const bytes = (name, dims) => {
    const rawData = Uint8Array.from({ length: dims.reduce((a, b) => a * b) }, (_, i) => (i * i * 31 + i * 7) % 256);
    return { name, dims: dims.map(BigInt), dataType: 2, rawData };
  };
  const packed = bytes("packed", [columns, blocks, block / 2]);
  const zeros = bytes("zeros", [columns, 2]);
  const scales = [...waves(columns * blocks).data()];
  const nibble = ({ rawData }, i) => (rawData[i >> 1] >> (4 * (i % 2))) & 15;
  const weight = (k, n) => {
    const own = Math.floor(k / block);
    return (nibble(packed, n * blocks * block + k) - nibble(zeros, 4 * n + own)) * scales[n * blocks + own];
  };
  const attributes = { K: depth, N: columns, bits: 4, block_size: block };
  const nodes = [node("com.microsoft:MatMulNBits", "x,packed,scales,zeros", "y", attributes)];
  const weights = [packed, floats("scales", [scales.length], scales), zeros];
  const model = loadOnnx(modelBytes(graph([port("x", ["n", depth])], nodes, "y", weights)));
  const identity = np.eye(depth);
  const data = Array.from({ length: depth * columns }, (_, i) => weight(Math.floor(i / columns), i % columns));
  await expectTensor(prepare(model.call)({ x: identity }).y, { data }, CLOSE);
  await expectTensor(prepare(model.call)({ x: identity.get(":1") }).y, { data: data.slice(0, columns) }, CLOSE);
});

describe.each(compiled)("weights stay encoded on %s", (target) => {
  const SIZE = 96;
  const rows = [spec("float32", ["n", SIZE])];
  const weights = waves(SIZE, SIZE).div(8);
  const x = waves(5, SIZE);

  /** The bytes of the constants that kernels read, and of the scratch memory, for one row. */
  function memoryOf(f, options) {
    const program = programOf(trace(f, [spec("float32", [1, SIZE])]), { target, compactWeights: true, ...options });
    const constants = new Set([...program.locations.values()].flatMap(({ data }) => (data ? [data] : [])));
    const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
    return { constants: sum([...constants].map((data) => data.byteLength)), scratch: sum(program.slots) };
  }

  const USES = {
    "a product": (w) => (row) => row.matmul(w.T),
    "a loop, and on both sides of it": (w) => (row) =>
      lax.foriLoop(0, 3, (_, state) => state.matmul(w).tanh(), row.matmul(w)).matmul(w.T),
    "a branch": (w) => (row) =>
      lax.cond(
        row.sum().greater(0),
        (y) => y.matmul(w),
        (y) => y.matmul(w.T),
        row,
      ),
  };

  test.each(Object.keys(USES))("through %s", async (use) => {
    const int8 = memoryOf(USES[use](weights), { quantize: "int8" });
    expect(int8.constants).toBe(SIZE * SIZE + 4 * SIZE);
    expect(int8.scratch).toBeLessThan(SIZE * SIZE);

    for (const dtype of ["float16", "bfloat16"]) {
      const halves = weights.astype(dtype);
      const f = (row) => USES[use](halves.astype("float32"))(row);
      const memory = memoryOf(f);
      expect(memory.constants).toBe(2 * SIZE * SIZE);
      expect(memory.scratch).toBeLessThan(SIZE * SIZE);
      const model = await loadFiles(await compile(f, rows, { target }));
      for (const input of [x, x.get(":1")]) {
        const { data, shape } = await model.f(input.data());
        await expectTensor(np.array(data).reshape(shape), { data: f(input).data() }, CLOSE);
      }
    }
  });

  test.each([true, false])(
    "where a branch or a loop widens them itself, with compactWeights %s",
    async (compactWeights) => {
      const halves = weights.astype("float16");
      // Tracing leaves each widening in the region that asks for it, as it does for the subgraphs of an imported model.
      const layer = (y) => y.matmul(halves.astype("float32")).tanh();
      const layers = (y) => lax.foriLoop(0, 3, (_, state) => layer(state), y);
      const f = (row) => lax.cond(row.sum().greater(0), layer, layers, row);
      expect(memoryOf(f, { compactWeights }).scratch).toBeLessThan(SIZE * SIZE);
      const run = compactWeights && (await loadFiles(await compile(f, rows, { target }))).f;
      for (const input of [x, x.neg()]) {
        const data = run ? (await run(input.data())).data : await dataOf(jit(f, { target })(input));
        await expectTensor(np.array(data).reshape(x.shape), { data: f(input).data() }, CLOSE);
      }
    },
  );

  test("and a float16 argument is widened without a copy", () => {
    const graph = trace((y) => y.astype("float32").matmul(weights), [spec("float16", [8, SIZE])]);
    expect(programOf(graph, { target }).kernels).toHaveLength(1);
  });

  test.each([
    ["int8", 1, 0.02],
    ["float16", 2, 0.002],
    [undefined, 2, 1e-5],
  ])("and two functions share one copy, with quantize %s", async (quantize, bytes, most) => {
    const stored = weights.astype(quantize ? "float32" : "float16");
    const encode = (y) => y.matmul(stored.astype("float32"));
    const decode = (y) => y.matmul(stored.astype("float32").T);
    const functions = [encode, decode].map((f) => ({ graph: trace(f, rows) }));
    const files = buildArtefact("m", functions, { target, quantize });
    expect(files["m.weights.bin"].length).toBeLessThan((bytes + 0.1) * SIZE * SIZE);
    const model = await loadFiles({ files });
    for (const f of [encode, decode]) {
      const { data, shape } = await model[f.name](x.data());
      expect(np.array(data).reshape(shape).sub(f(x)).abs().max().item()).toBeLessThan(most);
    }
  });

  test.each([4, 256])("in a convolution of %i groups", async (featureGroupCount) => {
    const filters = waves(256, 256 / featureGroupCount, 3, 3)
      .div(32)
      .astype("float16");
    const f = (y) => lax.convGeneralDilated(y, filters.astype("float32"), [1, 1], "SAME", { featureGroupCount });
    const image = waves(1, 256, 4, 4);
    const artefact = await compile(f, [image], { target });
    expect(artefact.files["f.weights.bin"].length).toBeLessThan(2 * filters.size + 128);
    const { data, shape } = await (await loadFiles(artefact)).f(image.data());
    await expectTensor(np.array(data).reshape(shape), { data: f(image).data() }, CLOSE);
  });

  test("in an imported float16 model", async () => {
    const halves = weights.astype("float16");
    const rawData = new Uint8Array(lax.bitcastConvertType(halves, "uint16").data().buffer);
    const stored = { name: "w", dims: [BigInt(SIZE), BigInt(SIZE)], dataType: FLOAT16, rawData };
    const inputs = [port("x", [SIZE, SIZE], FLOAT16)];
    const model = loadOnnx(modelBytes(graph(inputs, [node("MatMul", "x,w", "y")], "y", [stored])));
    const f = (input) => model.call({ x: input }).y;
    const identity = np.eye(SIZE).astype("float16");
    const artefact = await compile(f, [identity], { target });
    expect(artefact.files["f.weights.bin"].length).toBeLessThan(2 * SIZE * SIZE + 128);
    expect((await (await loadFiles(artefact)).f(identity.data())).data).toEqual(halves.data());
    expect(await dataOf(jit(f, { target })(identity))).toEqual(halves.data());
  });

  test("but for 16-bit floats that are not finite", async () => {
    const mask = np.where(weights.greater(0), weights, -Infinity).astype("float16");
    const f = (y) => y.add(mask.astype("float32"));
    const zeros = np.zeros([SIZE, SIZE]);
    const model = await loadFiles(await compile(f, [zeros], { target }));
    expect((await model.f(zeros.data())).data).toEqual(mask.data().map((value) => value + 0));
  });
});
