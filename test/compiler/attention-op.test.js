import { checkGrads, grad, jit, lax, nn, np, parseIR, spec, trace, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { allOperations } from "../../compiler/ir/operations.ts";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { blockAttention } from "../../compiler/passes/attention/block.ts";
import { stageText } from "../../compiler/stages.ts";
import { dataOf } from "../../library/core/tensor.ts";
import { attend } from "../../library/nn/attention-op.ts";
import { expectFailure } from "../support/errors.js";
import { exported, runOnnx } from "../support/onnx-export.js";
import { modes, targets } from "../support/targets.js";
import { CLOSE, elementAt, expectTensor, sample, tabulate, tensorFrom } from "../support/tensors.js";

const BATCH = 3;
const HEADS = 4;
const QUERIES = 5;
const KEYS = 7;
const q = sample([BATCH, HEADS, QUERIES, 2], 1);
const k = sample([BATCH, 2, KEYS, 2], 2);
const v = sample([BATCH, 2, KEYS, 3], 3);
const bias = sample([HEADS, QUERIES, KEYS], 4);
const mask = {
  ...tabulate([BATCH, 1, QUERIES, KEYS], ([b, , i, j]) => +(i !== 1 && (b + i + j) % 3 > 0)),
  dtype: "bool",
};
const OFFSETS = [2, -1, 0];
const KEY_LENGTHS = [5, 7, 0];
const QUERY_LENGTHS = [5, 3, 4];
const byEntry = (data) => ({ dtype: "int32", shape: [BATCH, 1, 1, 1], data });
const inputs = [q, k, v, bias, mask, ...[OFFSETS, KEY_LENGTHS, QUERY_LENGTHS].map(byEntry)].map(tensorFrom);

const upTo = (count) => Array.from({ length: count }, (_, i) => i);
const total = (terms) => terms.reduce((sum, term) => sum + term, 0);

const FEATURES = ["mask", "bias", "causal", "left", "offset", "keyLengths", "queryLengths"];

/** Every set of the features. What a wholly masked row gives, and the softcap, go round with periods prime to 2. */
const COMBINATIONS = upTo(2 ** FEATURES.length)
  .map((bits) => ({
    ...Object.fromEntries(FEATURES.map((name, i) => [name, Boolean((bits >> i) & 1)])),
    maskedRow: ["zeros", "mean", "nan_to_zero", "hidden_to_zero", "mean"][bits % 5],
    softcap: bits % 3 === 0 ? 0.5 : undefined,
  }))
  .filter(({ offset, causal, left }) => !offset || causal || left);

function expected(has) {
  return tabulate([BATCH, HEADS, QUERIES, 3], ([b, h, i, d]) => {
    if (has.queryLengths && i >= QUERY_LENGTHS[b]) return 0;
    const position = i + (has.offset ? OFFSETS[b] : 0);
    const seen = upTo(KEYS)
      .filter((j) => !has.mask || elementAt(mask, [b, 0, i, j]))
      .filter((j) => !has.causal || j <= position)
      .filter((j) => !has.left || j >= position - 2)
      .filter((j) => !has.keyLengths || j < KEY_LENGTHS[b]);
    const valueAt = (j) => elementAt(v, [b, h >> 1, j, d]);
    if (seen.length === 0) return has.maskedRow === "mean" ? total(upTo(KEYS).map(valueAt)) / KEYS : 0;
    const weights = seen.map((j) => {
      const score = 0.7 * total(upTo(2).map((c) => elementAt(q, [b, h, i, c]) * elementAt(k, [b, h >> 1, j, c])));
      const capped = has.softcap ? has.softcap * Math.tanh(score / has.softcap) : score;
      return Math.exp(capped + (has.bias ? elementAt(bias, [h, i, j]) : 0));
    });
    return total(seen.map((j, n) => weights[n] * valueAt(j))) / total(weights);
  });
}

const attendWith = (has) => (query, key, value, bias, mask, offset, keyLengths, queryLengths) =>
  attend({
    query,
    key,
    value,
    scale: np.array(0.7),
    biases: has.bias ? [bias] : [],
    mask: has.mask ? mask : undefined,
    fill: has.maskedRow === "mean" ? np.array(-1e30) : undefined,
    offset: has.offset ? offset : undefined,
    key_lengths: has.keyLengths ? keyLengths : undefined,
    query_lengths: has.queryLengths ? queryLengths : undefined,
    settings: {
      softcap: has.softcap,
      window_left: has.left ? 2 : undefined,
      window_right: has.causal ? 0 : undefined,
      masked_row: has.maskedRow === "mean" ? undefined : has.maskedRow,
    },
  });

const EVERYTHING = { ...Object.fromEntries(FEATURES.map((name) => [name, true])), maskedRow: "zeros", softcap: 0.5 };
const kindsIn = (graph) => allOperations(graph).map(({ kind }) => kind);

describe.each(modes)("%s", (_, prepare) => {
  test.each(upTo(7))("every combination of masks agrees with the definition, part %i", async (part) => {
    const some = COMBINATIONS.filter((_, i) => i % 7 === part);
    const results = prepare((...args) => some.map((has) => attendWith(has)(...args)))(...inputs);
    for (const [i, has] of some.entries()) await expectTensor(results[i], expected(has), CLOSE, JSON.stringify(has));
  });

  test("16-bit queries and keys may have products that overflow 16 bits", async () => {
    const x = np.array([300, 300, -300, 300], { dtype: "float16", shape: [2, 1, 2] });
    await expectTensor(prepare(nn.dotProductAttention)(x, x, x), { dtype: "float16", data: [300, 300, -300, 300] });
  });
});

test.each([
  ["queries that overlap", { blockScores: 1, blockRows: 4 }],
  ["heads that overlap", { blockScores: 5 * 2 * QUERIES * KEYS - 1, blockRows: 64 }],
  ["single queries", { blockScores: 4 * 2 * KEYS, blockRows: 1 }],
])("every combination of masks agrees with the definition in blocks of %s", async (_, sizes) => {
  for (const has of COMBINATIONS) {
    const blocked = blockAttention(trace(attendWith(has), inputs), { mostAtOnce: 0, ...sizes });
    expect(kindsIn(blocked)).toContain("repeat");
    const [result] = interpret(blocked, inputs.map(dataOf));
    await expectTensor(tensorFrom(result), expected(has), CLOSE, JSON.stringify(has));
  }
});

test("a wholly masked row is NaN unless the op says otherwise", () => {
  const f = (query, key, value, _, mask) => attend({ query, key, value, mask, settings: {} }).get(0, 0, ":", 0);
  for (const target of ["interpreter", "wasm"]) {
    const rows = jit(f, { target })(...inputs).toArray();
    expect(rows.map(Number.isNaN)).toEqual([false, true, false, false, false]);
  }
});

test("its derivatives agree with central differences", () => {
  const [query, key, value, terms, ...masks] = inputs;
  checkGrads((...floats) => attendWith(EVERYTHING)(...floats, ...masks), [query, key, value, terms], { order: 1 });
});

test.each([[[0]], [[1]], [[2]], [[3]], [[4]], [[5]], [[0, 6, 7]], [upTo(8)]])(
  "vmap over the operands %j gives one op, and what a loop gives",
  async (mapped) => {
    const f = attendWith(EVERYTHING);
    const others = inputs.map((x, i) => (mapped.includes(i) ? np.flip(x, { axis: 0 }) : x));
    const stacked = inputs.map((x, i) => (mapped.includes(i) ? np.stack([x, others[i]]) : x));
    const batched = vmap(f, { inAxes: inputs.map((_, i) => (mapped.includes(i) ? 0 : null)) });
    expect(kindsIn(trace(batched, stacked)).filter((kind) => kind === "attention")).toHaveLength(1);
    const wanted = np.stack([f(...inputs), f(...others)]);
    await expectTensor(jit(batched)(...stacked), { shape: wanted.shape, data: wanted.data() }, CLOSE);
  },
);

test("its text parses, and operands that do not fit are refused", () => {
  const text = String(trace(attendWith(EVERYTHING), inputs));
  expect(String(parseIR(text))).toBe(text);
  const [query, key, value, terms] = inputs;
  const using = (changes) => () => attend({ query, key, value, settings: {}, ...changes });
  expectFailure(using({ mask: terms }), "dtype-mismatch", "The mask of attention must be bool");
  expectFailure(using({ biases: [np.ones([2])] }), "shape-mismatch", "its bias to broadcast");
  expectFailure(using({ query: query.get(":", { stop: 3 }) }), "shape-mismatch", "a multiple of the key heads");
  expectFailure(using({ value: value.get(":", ":", { stop: 3 }) }), "shape-mismatch", "a value for each key");
});

test("findNaN names the part of it that made a NaN", () => {
  const f = jit((query, key, value, _, mask) => attend({ query, key, value, mask, settings: {} }), {
    debug: { findNaN: true },
  });
  expect(() => f(...inputs)).toThrow(/sub in attention.* made a NaN/);
});

test("it is exported to ONNX with every mask", async () => {
  const { results } = await runOnnx(exported(trace(attendWith(EVERYTHING), inputs)), inputs.map(dataOf));
  await expectTensor(tensorFrom(results[0][0]), expected(EVERYTHING), CLOSE);
});

describe("attention that is spelled out", () => {
  const x = tensorFrom(sample([2, 3, 5, 4], 1));
  const terms = tensorFrom(sample([2, 1, 1, 5], 2));
  const scoresOf = (x) => x.matmul(np.swapaxes(x.sin(), -1, -2));
  const lower = () => np.tri(5, { dtype: "bool" });
  const mixing = (logitsOf) => (x, terms) => nn.softmax(logitsOf(scoresOf(x), terms)).matmul(x);

  function isRaised(f, target) {
    let raised = false;
    const dump = ({ pass, graph }) => {
      raised ||= pass === "FindAttention" && kindsIn(graph).includes("attention");
    };
    stageText(trace(f, [x, terms]), "kernels", { target, dump });
    return raised;
  }

  const RAISED = {
    "with no scale": mixing((s) => s),
    "with a divisor and two biases": mixing((s, terms) => terms.add(s.div(3)).add(terms.square())),
    "with a softcap": mixing((s) => s.mul(0.3).div(1.5).tanh().mul(1.5)),
    "with a softcap that is a power of two": mixing((s) => s.div(0.5).tanh().mul(0.5)),
    "with a bias after a mask": mixing((s, terms) => np.where(lower(), s, -2).add(terms)),
    "with two masks": mixing((s, terms) => np.where(terms.less(0), -1, np.where(lower(), s, -3))),
    "with the option where": (x, terms) =>
      nn.softmax(scoresOf(x), { where: terms.get(0).add(terms).greater(0) }).matmul(x),
    "with its heads joined to the batch": (x, terms) => {
      const flat = x.reshape(6, 5, 4);
      return nn.softmax(scoresOf(flat).reshape(2, 3, 5, 5).add(terms).reshape(6, 5, 5)).matmul(flat);
    },
    "with three batch axes": (x, terms) => mixing((s) => s.add(terms))(np.stack([x, x.cos()])),
    "with no batch axis": (x) => mixing((s) => s.mul(2))(x.get(0, 0)),
    "in a loop": (x, terms) => lax.map((entry) => mixing((s) => s.add(terms.get(0)))(entry), x),
  };
  const LEFT = {
    "scaled after its bias": mixing((s, terms) => s.add(terms).mul(3)),
    "whose scores are their own bias": mixing((s) => s.add(s.sin())),
    "whose weights have another mask than its scores": (x, terms) =>
      np.where(terms.less(0), nn.softmax(np.where(lower(), scoresOf(x), -9)), 0).matmul(x),
    "along the queries": (x) => nn.softmax(scoresOf(x), { axis: 2 }).matmul(x),
    "whose weights are a result": (x) => {
      const weights = nn.softmax(scoresOf(x));
      return weights.matmul(x).add(weights.get(":", ":", ":", { stop: 4 }));
    },
    "under a gradient": grad((x) =>
      mixing((s) => s)(x)
        .square()
        .sum(),
    ),
  };

  test.each([...Object.entries(RAISED), ...Object.entries(LEFT)])("%s", async (name, f) => {
    expect([isRaised(f, "wasm"), isRaised(f, "webgpu")]).toEqual([name in RAISED, name in RAISED]);
    const wanted = jit(f, { target: "interpreter" })(x, terms);
    await expectTensor(jit(f)(x, terms), { shape: wanted.shape, data: wanted.data() }, CLOSE);
  });

  test("with NaN weights set to zero", async () => {
    const f = (x, terms) => {
      const weights = nn.softmax(scoresOf(x).add(terms));
      return np.where(np.isnan(weights), 0, weights).matmul(x);
    };
    expect(isRaised(f, "wasm")).toBe(true);
    await expectTensor(jit(f)(x, np.fullLike(terms, -Infinity)).abs(), { data: Array(x.size).fill(0) });
  });
});

describe("on WebGPU", () => {
  const causal = (q, k, v) => nn.dotProductAttention(q, k, v, { isCausal: true });
  const kernelsAt = (length) =>
    stageText(trace(causal, Array(3).fill(spec("float32", [length, 12, 8]))), "kernels", { target: "webgpu" });

  test("an attention is one kernel, and another puts its heads last", () => {
    expect(kernelsAt(512).match(/^kernel .*/gm)).toEqual([
      expect.stringContaining("attention"),
      expect.stringContaining("transpose"),
    ]);
  });

  test("no buffer of a long one passes 64 MiB, though its scores are 12 GiB", () => {
    const slots = [...kernelsAt(16384).matchAll(/slot \d+: (\d+) bytes/g)].map(([, bytes]) => Number(bytes));
    expect(slots.length).toBeGreaterThan(0);
    expect(Math.max(...slots)).toBeLessThanOrEqual(2 ** 26);
  });
});

test.each(targets.filter((target) => target !== "interpreter"))(
  "a long attention keeps its window in place on %s",
  async (target) => {
    const length = 2903;
    const f = (values) => {
      const queries = np.zeros([length, 2, 1]).add(values.get(0));
      return nn.dotProductAttention(queries, values, values, { localWindowSize: [2, 0] });
    };
    const positions = np.arange(length, { dtype: "float32" }).reshape(length, 1, 1);
    expect(stageText(trace(f, [positions]), "kernels", { target })).toMatch(/schedule: attention/);
    // The queries are zero, so each result is the mean of the positions in its window.
    const wanted = tabulate([length, 2, 1], ([i]) => (i + Math.max(i - 2, 0)) / 2);
    await expectTensor(jit(f, { target })(positions), wanted, { rtol: 1e-5, atol: 0 });
  },
);
