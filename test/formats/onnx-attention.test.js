import { checkGrads, grad, jit, np, spec } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { dataOf } from "../../library/core/tensor.ts";
import { expectFailure } from "../support/errors.js";
import { runOnnx } from "../support/onnx-export.js";
import { BOOL, FLOAT, graph, INT64, modelBytes, node, port } from "../support/onnx-graphs.js";
import { modes } from "../support/targets.js";
import { CLOSE, elementAt, expectTensor, sample, tabulate, tensorFrom } from "../support/tensors.js";

// The expected values are the formulas of the specification, as of ONNX 1.24, worked out one score at a time.

const INT32 = 6;
const BATCH = 2;
const HEADS = 2;
const QUERIES = 3;
const KEYS = 5;
const WIDTH = 4;
const q = sample([BATCH, HEADS, QUERIES, WIDTH], 1);
const k = sample([BATCH, 1, KEYS, WIDTH], 2);
const v = sample([BATCH, 1, KEYS, WIDTH], 3);

const upTo = (count) => Array.from({ length: count }, (_, i) => i);
const total = (terms) => terms.reduce((sum, term) => sum + term, 0);

/** The four stages of the scores of one query. */
function stagesOf({ mask, lengths, past = 0, attributes }, [b, h, i]) {
  const { softcap, is_causal, left_window_size: left = -1, right_window_size: right = -1 } = attributes;
  const position = i + (lengths ? lengths[b] - QUERIES : past);
  const bias = (j) => {
    const isOutside = (left >= 0 && j < position - left) || (right >= 0 && j > position + right);
    if (isOutside || (is_causal && j > position) || (lengths && j >= lengths[b])) return -Infinity;
    const entry = mask ? (mask[i][j] ?? false) : true;
    return entry === true ? 0 : entry === false ? -Infinity : entry;
  };
  const product = (j) => total(upTo(WIDTH).map((d) => elementAt(q, [b, h, i, d]) * elementAt(k, [b, 0, j, d])));
  const products = upTo(KEYS).map((j) => product(j) / Math.sqrt(WIDTH));
  const capped = products.map((x) => (softcap ? softcap.f * Math.tanh(x / softcap.f) : x));
  const scores = capped.map((x, j) => x + bias(j));
  const weights = scores.map((x) => Math.exp(x) / (total(scores.map(Math.exp)) || 1));
  return [products, capped, scores, weights];
}

function modelAndInputs({ mask, lengths, past = 0, attributes }) {
  const [keys, values] = [k, v].map(tensorFrom);
  const fresh = (x) => x.get(":", ":", { start: past });
  const earlier = (x) => (past ? x.get(":", ":", { stop: past }) : undefined);
  const all = {
    q: tensorFrom(q),
    k: fresh(keys),
    v: fresh(values),
    mask: mask && np.array(mask),
    pastKey: earlier(keys),
    pastValue: earlier(values),
    lengths: lengths && np.array(lengths, { dtype: "int64" }),
  };
  const names = Object.entries(all).map(([name, x]) => (x ? name : ""));
  const given = Object.entries(all).filter(([, x]) => x);
  const ports = given.map(([name, x]) => port(name, x.shape, { bool: BOOL, int64: INT64 }[x.dtype] ?? FLOAT));
  const main = graph(ports, [node("Attention", names.join(), "y,,,qk", attributes)], "y,qk");
  return [loadOnnx(modelBytes(main, { opset: 25 })), Object.fromEntries(given)];
}

const softcap = { type: 1, f: 0.25 };
const BOOLS = [
  [false, false, false, false],
  [true, false, true, true],
  [false, false, false, true],
];
const TERMS = [Array(KEYS).fill(-Infinity), [0, 5, -2, -Infinity, 1], [0, 0, 0, 0, 3]];

const CASES = {
  "a short bool mask that hides a whole row": { mask: BOOLS, attributes: { qk_matmul_output_mode: 3 } },
  "a mask that is empty only with is_causal": { mask: BOOLS, attributes: { is_causal: 1 } },
  ...Object.fromEntries(
    upTo(4).map((mode) => [
      `a softcap and a float mask, in output mode ${mode}`,
      { mask: TERMS, attributes: { softcap, qk_matmul_output_mode: mode } },
    ]),
  ),
  "a padded cache, one shorter than the queries": { lengths: [4, 2], attributes: { is_causal: 1 } },
  "a padded cache that is empty": { lengths: [0, 5], attributes: {} },
  "a causal window after past keys": { past: 2, attributes: { is_causal: 1, left_window_size: 1 } },
  "a window on both sides": { attributes: { left_window_size: 0, right_window_size: 2 } },
  "a window in a padded cache": { lengths: [5, 1], attributes: { left_window_size: 1, right_window_size: 1 } },
};

describe.each(modes)("%s", (_, prepare) => {
  test.each(Object.entries(CASES))("Attention with %s", async (_, example) => {
    const [model, inputs] = modelAndInputs(example);
    const { y, qk } = prepare(model.call)(inputs);
    const mixed = ([b, h, i, d]) =>
      total(stagesOf(example, [b, h, i])[3].map((w, j) => w * elementAt(v, [b, 0, j, d])));
    await expectTensor(y, tabulate(q.shape, mixed), CLOSE);
    const mode = example.attributes.qk_matmul_output_mode ?? 0;
    await expectTensor(
      qk,
      tabulate([BATCH, HEADS, QUERIES, KEYS], (at) => stagesOf(example, at)[mode][at[3]]),
      CLOSE,
    );
  });

  test("MultiHeadAttention gives zeros where its bias hides every key", async () => {
    const step = node("com.microsoft:MultiHeadAttention", "x,x,x,,,bias", "y", { num_heads: 1 });
    const model = loadOnnx(modelBytes(graph([port("x", [1, 2, 1]), port("bias", [1, 1, 2, 2])], [step], "y")));
    const bias = np.array([-Infinity, -Infinity, 0, -Infinity], { shape: [1, 1, 2, 2] });
    await expectTensor(prepare(model.call)({ x: np.array([[[2], [3]]]), bias }).y, { data: [0, 2] }, CLOSE);
  });
});

test.each([
  ["lengths", np.array([3, 2], { dtype: "int32" })],
  ["a mask of keys", np.array([1, 1, 0, 0, 1, 1], { dtype: "int32", shape: [2, 3] })],
])("a unidirectional MultiHeadAttention with a bias and %s agrees with ONNX Runtime", async (_, mask) => {
  const [x, bias] = [sample([2, 3, 4], 1), sample([1, 2, 3, 3], 2)].map(tensorFrom);
  const step = node("com.microsoft:MultiHeadAttention", "x,x,x,,mask,bias", "y", { num_heads: 2, unidirectional: 1 });
  const ports = [port("x", x.shape), port("mask", mask.shape, INT32), port("bias", bias.shape)];
  const bytes = modelBytes(graph(ports, [step], [port("y", x.shape)]));
  const { results } = await runOnnx(bytes, [x, mask, bias].map(dataOf));
  await expectTensor(jit(loadOnnx(bytes).call)({ x, mask, bias }).y, results[0][0], CLOSE);
});

test("a query with no key has a gradient of zero, and the others their own", () => {
  const [model, inputs] = modelAndInputs({ mask: TERMS, attributes: { softcap } });
  const f = (q, k) => model.call({ ...inputs, q, k }).y;
  checkGrads(f, [inputs.q, inputs.k], { order: 1 });
  const slopes = grad((q) => f(q, inputs.k).sum())(inputs.q);
  expect(slopes.get(":", ":", 0).abs().sum().item()).toBe(0);
});

test("a window works at symbolic lengths", async () => {
  const shape = [1, 1, "length", 1];
  const step = node("Attention", "zeros,zeros,v", "y", { is_causal: 1, left_window_size: 1 });
  const model = loadOnnx(modelBytes(graph([port("zeros", shape), port("v", shape)], [step], "y"), { opset: 25 }));
  const f = jit((v) => model.call({ zeros: np.zerosLike(v), v }).y, { specs: [spec("float32", shape)] });
  await expectTensor(f(np.array([2, 4, 8, 16]).reshape(1, 1, 4, 1)), { data: [2, 3, 6, 12] }, CLOSE);
  await expectTensor(f(np.full([1, 1, 1, 1], 5)), { data: [5] }, CLOSE);
});

test("more valid keys than the cache holds are an error", () => {
  const [model, inputs] = modelAndInputs({ lengths: [6, 1], attributes: {} });
  expectFailure(() => model.call(inputs), "invalid-index", "nonpad_kv_seqlen 6");
});
