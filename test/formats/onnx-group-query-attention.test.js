import { compile, jit, np, spec } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, test } from "vitest";
import { dataOf } from "../../library/core/tensor.ts";
import { loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";
import { runOnnx } from "../support/onnx-export.js";
import { FLOAT, float, graph, INT64, ints, modelBytes, node, port } from "../support/onnx-graphs.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor, sample, tabulate, tensorFrom } from "../support/tensors.js";

// The expected values are ONNX Runtime's. A form that it has only for CUDA is held to the same sum in forms that it has for a CPU.

const INT32 = 6;
const HEADS = 4;
const KEY_HEADS = 2;
const SIZE = 32;
const OUTPUTS = ["y", "presentKey", "presentValue"];

const random = (shape, seed) => tensorFrom(sample(shape, seed));
const mapValues = (record, f) => Object.fromEntries(Object.entries(record).map(([name, x]) => [name, f(x, name)]));
const given = (record) => Object.fromEntries(Object.entries(record).filter(([, x]) => x));
const portsOf = (inputs, shapes = {}) =>
  Object.entries(inputs).map(([name, x]) =>
    port(name, shapes[name] ?? x.shape, { int32: INT32, int64: INT64 }[x.dtype] ?? FLOAT),
  );
const onnxRuntime = async (bytes, inputs) => (await runOnnx(bytes, Object.values(inputs).map(dataOf))).results[0];

/** The inputs of a call, in the op's order. `total` is the length of `mask`, as in exported decoders. */
function inputsOf({ tokens, past, lengths, total = past + tokens }, { packed, pairs, positions, bias, sink }) {
  const batch = lengths.length;
  const projection = (heads, seed) => random([batch, tokens, heads * SIZE], seed);
  const cache = (seed) => past !== undefined && random([batch, KEY_HEADS, past, SIZE], seed);
  return {
    query: projection(packed ? HEADS + 2 * KEY_HEADS : HEADS, 1),
    key: !packed && projection(KEY_HEADS, 2),
    value: !packed && projection(KEY_HEADS, 3),
    pastKey: cache(4),
    pastValue: cache(5),
    lastKeys: np.array(lengths, { dtype: "int32" }).sub(1),
    mask: np.zeros([total]),
    cos: pairs && random([16, pairs], 6),
    sin: pairs && random([16, pairs], 7),
    positions:
      positions &&
      tensorFrom({ ...tabulate([batch, tokens], ([b, i]) => 2 + b + 2 * i), dtype: "int32" }).astype("int64"),
    bias: bias && random([batch, 1, tokens, total], 8),
    sink: sink && random([HEADS], 9),
  };
}

function modelOf(inputs, { attributes, pairs }) {
  const shapes = { ...SHAPES, query: ["batch", "tokens", inputs.query.shape[2]] };
  const names = Object.entries(inputs).map(([name, x]) => (name === "mask" ? "total" : x ? name : ""));
  const all = { num_heads: HEADS, kv_num_heads: KEY_HEADS, do_rotary: pairs ? 1 : 0, ...attributes };
  const nodes = [
    node("Shape", "mask", "shape"),
    node("Gather", "shape,zero", "length"),
    node("Cast", "length", "total", { to: INT32 }),
    node("com.microsoft:GroupQueryAttention", names.join(), OUTPUTS.join(), all),
  ];
  return modelBytes(graph(portsOf(given(inputs), shapes), nodes, OUTPUTS.join(), [ints("zero", [], [0])]));
}

const CALLS = {
  "a prompt": { tokens: 5, past: 0, lengths: [5] },
  "a prompt without a past": { tokens: 5, total: 5, lengths: [5, 5] },
  "a padded prompt": { tokens: 5, past: 0, lengths: [5, 3] },
  "a token": { tokens: 1, past: 5, lengths: [6] },
  "a token of a padded batch": { tokens: 1, past: 5, lengths: [3, 6] },
  "a second prompt": { tokens: 3, past: 4, lengths: [7] },
  "a prompt into a buffer": { tokens: 4, past: 9, total: 4, lengths: [4, 3] },
  "a token into a buffer": { tokens: 1, past: 9, total: 6, lengths: [6, 2] },
  "a token into a buffer as long as the mask": { tokens: 1, past: 9, total: 9, lengths: [4] },
};

// Under a window, ONNX Runtime's own kernels disagree on the output of a padding token. `skipsPadding` leaves out those calls.
const FORMS = {
  plain: {},
  "packed and rotary": { packed: true, pairs: SIZE / 2 },
  "partly rotary, interleaved": { pairs: 8, attributes: { rotary_interleaved: 1 } },
  "given positions": { pairs: SIZE / 2, positions: true },
  "a window": { attributes: { local_window_size: 3 } },
  "a softcap, a scale and a bias": { bias: true, attributes: { softcap: float(0.5), scale: float(0.3) } },
  "a smooth softmax": { attributes: { smooth_softmax: 1 } },
  "sinks, a bias and a window": { sink: true, bias: true, attributes: { local_window_size: 2 }, skipsPadding: true },
  bidirectional: { attributes: { causal: 0 } },
};

const SHAPES = {
  ...mapValues({ key: KEY_HEADS, value: KEY_HEADS }, (heads) => ["batch", "tokens", heads * SIZE]),
  pastKey: ["batch", KEY_HEADS, "past", SIZE],
  pastValue: ["batch", KEY_HEADS, "past", SIZE],
  lastKeys: ["batch"],
  mask: ["total"],
  positions: ["batch", "tokens"],
  bias: ["batch", 1, "tokens", "total"],
};

async function expectOutputs(outputs, expected, label) {
  for (const [i, name] of OUTPUTS.entries())
    await expectTensor(outputs[name], expected[i], CLOSE, `${name} of ${label}`);
}

describe.each(Object.entries(FORMS))("GroupQueryAttention, %s", (_, form) => {
  const calls = Object.entries(CALLS).filter(
    ([, { tokens, lengths }]) => !form.skipsPadding || Math.min(...lengths) >= tokens,
  );

  test.each(calls)("agrees with ONNX Runtime on %s", async (label, call) => {
    const inputs = inputsOf(call, form);
    const bytes = modelOf(inputs, form);
    await expectOutputs(loadOnnx(bytes).call(given(inputs)), await onnxRuntime(bytes, given(inputs)), label);
  });

  test("is compiled once for all of those sizes", async () => {
    const bytes = modelOf(inputsOf(CALLS["a token"], form), form);
    const model = loadOnnx(bytes);
    const specs = [Object.fromEntries(model.inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)]))];
    const artefact = await loadFiles(await compile(model.call, specs));
    for (const [label, call] of calls.filter(([, { past }]) => past !== undefined)) {
      const inputs = given(inputsOf(call, form));
      const outputs = await artefact.call(mapValues(inputs, (x) => ({ shape: x.shape, data: x.data() })));
      await expectOutputs(mapValues(outputs, tensorFrom), await onnxRuntime(bytes, inputs), label);
    }
  });
});

describe("GroupQueryAttention", () => {
  // ONNX Runtime has norm weights only on a GPU, so it is given queries and keys that are normalized already.
  test("normalizes each head of the queries and keys before it rotates them", async () => {
    const form = { pairs: SIZE / 2, attributes: { qk_norm_epsilon: float(0.25) } };
    const plain = inputsOf(CALLS["a second prompt"], form);
    const norms = { keyScale: false, valueScale: false, queryNorm: random([SIZE], 10), keyNorm: random([SIZE], 11) };
    const normalized = (x, weight) => {
      const heads = x.reshape(-1, SIZE);
      const rms = heads.square().mean({ axis: 1, keepdims: true }).add(0.25).sqrt();
      return heads.div(rms).mul(weight).reshape(x.shape);
    };
    const before = {
      ...plain,
      query: normalized(plain.query, norms.queryNorm),
      key: normalized(plain.key, norms.keyNorm),
    };
    const call = (inputs) => loadOnnx(modelOf(inputs, form)).call(given(inputs));
    await expectOutputs(
      call({ ...plain, ...norms }),
      await onnxRuntime(modelOf(before, form), given(before)),
      "the call",
    );
    expectFailure(() => call({ ...plain, ...norms, keyNorm: false }), "unsupported", "both of q_norm_weight");
    expectFailure(() => call({ ...plain, ...norms, keyNorm: random([1], 1) }), "shape-mismatch", "norm weights");
  });

  test("agrees with ONNX Runtime on a second prompt that is long enough for its window to hide keys", async () => {
    const form = { attributes: { local_window_size: 200 } };
    const inputs = inputsOf({ tokens: 300, past: 250, lengths: [550] }, form);
    const bytes = modelOf(inputs, form);
    await expectOutputs(jit(loadOnnx(bytes).call)(given(inputs)), await onnxRuntime(bytes, given(inputs)), "the call");
  });

  test.each(modes)("does not read what lies past an example's keys: %s", async (_, prepare) => {
    const form = FORMS["packed and rotary"];
    const inputs = inputsOf(CALLS["a token into a buffer"], form);
    const bytes = modelOf(inputs, form);
    const isUnused = np
      .arange(9)
      .reshape(9, 1)
      .greaterEqual(inputs.lastKeys.reshape(2, 1, 1, 1));
    const spoiled = mapValues(given(inputs), (x, name) => (name.startsWith("past") ? np.where(isUnused, NaN, x) : x));
    await expectOutputs(prepare(loadOnnx(bytes).call)(spoiled), await onnxRuntime(bytes, given(inputs)), "the call");
  });

  test.each([
    ["more keys than there are", { tokens: 1, past: 2, lengths: [4] }, "seqlens_k 3"],
    ["no keys", { tokens: 1, past: 2, lengths: [0] }, "seqlens_k -1"],
    ["padding after the prompt", { tokens: 3, past: 2, lengths: [2] }, "seqlens_k 1"],
  ])("refuses a length that means %s", (_, call, message) => {
    const inputs = inputsOf(call, {});
    const model = loadOnnx(modelOf(inputs, {}));
    expectFailure(() => model.call(given(inputs)), "invalid-index", message);
    expectFailure(() => jit(model.call)(given(inputs)), "check-failed", "seqlens_k");
  });

  test.each([
    [{ kv_num_heads: 3 }, "multiple of its kv_num_heads"],
    [{ local_window_size: 0 }, "local_window_size must be"],
    [{ sliding_window_cache: 1 }, "sliding_window_cache"],
    [{ k_quant_type: { type: 3, s: new TextEncoder().encode("PER_TENSOR") } }, "quantized cache"],
  ])("refuses the attributes %j", (attributes, message) => {
    const inputs = inputsOf(CALLS["a token"], {});
    expectFailure(() => loadOnnx(modelOf(inputs, { attributes })).call(given(inputs)), "unsupported", message);
  });
});

describe.each(modes)("fused attention: %s", (_, prepare) => {
  // ONNX Runtime reads a past only if it is asked for the present.
  const bytesOf = (inputs, nodes) => modelBytes(graph(portsOf(inputs), nodes, nodes.at(-1).output.join()));
  const multiHead = (names, attributes) =>
    node("com.microsoft:MultiHeadAttention", names, names.includes("past") ? OUTPUTS.join() : "y", {
      num_heads: 2,
      ...attributes,
    });
  const [q, k, v] = [1, 2, 3].map((seed) => random([2, 3, 16], seed));
  const bias = random([48], 4);
  const packed = (...parts) =>
    np.stack(
      parts.map((x) => x.reshape(2, 3, 2, 8)),
      { axis: 3 },
    );

  test.each([
    ["qkv,,,bias", { qkv: packed(q, k, v), bias }],
    ["q,kv,,bias", { q, kv: packed(k, v), bias }],
  ])("MultiHeadAttention of %s is that of the separate operands", async (names, inputs) => {
    const separate = { q, k, v, bias };
    const [expected] = await onnxRuntime(bytesOf(separate, [multiHead("q,k,v,bias")]), separate);
    await expectTensor(prepare(loadOnnx(bytesOf(inputs, [multiHead(names)])).call)(inputs).y, expected, CLOSE);
  });

  test("MultiHeadAttention refuses a lone query that is not packed", () => {
    expectFailure(
      () => prepare(loadOnnx(bytesOf({ q }, [multiHead("q")])).call)({ q }),
      "unsupported",
      "packed operand",
    );
  });

  test.each([8, 4])("Attention that rotates %i features is RotaryEmbedding and MultiHeadAttention", async (width) => {
    const past = random([2, 2, 2, 4, 8], 5);
    const table = (f) => tensorFrom(tabulate([7, width / 2], ([at, pair]) => f(at / 10000 ** ((2 * pair) / width))));
    const first = np.array([4], { dtype: "int64" });
    const separate = {
      q,
      k,
      v,
      first,
      cos: table(Math.cos),
      sin: table(Math.sin),
      pastKey: past.get(0),
      pastValue: past.get(1),
    };
    const rotary = (name) =>
      node("com.microsoft:RotaryEmbedding", `${name},first,cos,sin`, `${name}Turned`, {
        num_heads: 2,
        rotary_embedding_dim: width,
      });
    const nodes = [
      rotary("q"),
      rotary("k"),
      multiHead("qTurned,kTurned,v,,,,pastKey,pastValue", { unidirectional: 1 }),
    ];
    const [expected] = await onnxRuntime(bytesOf(separate, nodes), separate);

    const inputs = { x: np.concatenate([q, k, v], { axis: 2 }), w: np.eye(48), bias: np.zeros([48]), past };
    const attributes = { num_heads: 2, unidirectional: 1, do_rotary: 1, rotary_embedding_dim: width };
    const model = loadOnnx(bytesOf(inputs, [node("com.microsoft:Attention", "x,w,bias,,past", "y", attributes)]));
    await expectTensor(prepare(model.call)(inputs).y, expected, CLOSE);
  });
});
