import { checkGrads, jit, lax, np, random, spec, trace, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { callRecorded, recorded } from "../support/jax-fixtures.js";
import { modes, targets } from "../support/targets.js";
import { CLOSE, EXACT, expectTensor, valuesOf } from "../support/tensors.js";

const key = random.key(7);
const expectRecorded = (got, want, label) => expectTensor(got, want, want.dtype === "float32" ? CLOSE : EXACT, label);

describe.each(modes)("%s", (mode, prepare) => {
  // A software GPU is slow to compile, so it gets every fourth case.
  const draws = recorded.draws.filter((_, i) => mode !== "webgpu" || i % 4 === 1);
  test.each(draws.map((draw, i) => [draw.fn, i, draw]))("%s draws what JAX draws (%i)", (_, __, draw) =>
    expectRecorded(prepare((k) => callRecorded(random, draw, k))(key), draw.out),
  );

  test("a seed may be negative, and traced", async () => {
    await expectTensor(prepare(random.key)(-2), { dtype: "uint32", data: [0, 2 ** 32 - 2] });
  });

  test("a long permutation takes as many rounds as in JAX", async () => {
    for (const { size, head } of recorded.shuffles.slice(mode === "webgpu" ? 2 : 1)) {
      await expectTensor(prepare((k) => random.permutation(k, size).get(":8"))(key), head);
    }
  });
});

test("the cipher gives the known answer of Random123 for a zero key and counter", () => {
  expect(random.foldIn(random.key(0), 0).toArray()).toEqual([0x6b200159, 0x99ba4efe]);
});

describe.each(targets.slice(0, 2))("with a symbolic size, on %s", (target) => {
  const specs = [spec("uint32", [2]), spec("float32", ["n"])];

  test("a permutation takes the rounds that each size needs", async () => {
    const shuffle = jit((k, x) => random.permutation(k, x.shape[0]), { target, specs });
    for (const { size, head } of recorded.shuffles) await expectTensor(shuffle(key, np.zeros([size])).get(":8"), head);
    for (const size of [0, 1]) expect(shuffle(key, np.zeros([size])).toArray()).toEqual(Array(size).fill(0));
  });

  test("weighted choice draws what JAX draws", async () => {
    const { options, out } = recorded.draws.find(({ options }) => options.p && options.shape?.[0] === 20);
    const draw = jit((k, p) => random.choice(k, p.shape[0], { shape: [20], p }), { target, specs });
    await expectTensor(draw(key, np.array(options.p.data)), out);
  });

  test("samples are those of the static size", async () => {
    const f = (k, x) => random.normal(k, { shape: [2, x.shape[0]] }).add(random.randint(k, x.shape, 0, x.shape[0]));
    const general = jit(f, { target, specs });
    for (const x of [np.zeros([0]), np.zeros([9])])
      await expectTensor(general(key, x), { data: await valuesOf(f(key, x)) }, CLOSE);
  });
});

test("vmap over keys or seeds equals a loop", async () => {
  const draw = (k) =>
    np.concatenate([
      random.normal(random.split(k).get(1), { shape: [3] }),
      random.randint(k, [2], 0, 9),
      random.permutation(k, 5),
      random.categorical(k, [0, 1, 2], { shape: [2] }),
      random.choice(k, 3, { shape: [4], p: [1, 2, 3] }),
    ]);
  const want = { data: await valuesOf(np.stack([0, 1, 2].map(random.key).map(draw))) };
  await expectTensor(jit(vmap((seed) => draw(random.key(seed))))(np.arange(3)), want, CLOSE);
});

test("a key is loop state", async () => {
  const step = (k) => {
    const [next, used] = random.split(k);
    return [next, random.uniform(used)];
  };
  let k = key;
  const data = Array.from({ length: 4 }, () => {
    const [next, value] = step(k);
    k = next;
    return value.item();
  });
  await expectTensor(jit((first) => lax.scan(step, first, null, { length: 4 })[1])(key), { data });
});

test("samples have derivatives for their bounds", () => {
  checkGrads((minval, maxval) => random.uniform(key, { shape: [3], minval, maxval }), [np.array(-1), np.array(2)]);
  checkGrads(
    (lower, upper) => random.truncatedNormal(key, lower, upper, { shape: [3] }),
    [np.array(-1), np.array(0.5)],
  );
});

test("a truncated normal stays inside bounds that are far out", () => {
  for (const value of random.truncatedNormal(key, 6, 7, { shape: [20] }).toArray()) {
    expect(value).toBeGreaterThan(6);
    expect(value).toBeLessThan(7);
  }
});

test("randint with traced bounds leaves no unused condition", () => {
  const draw = (first, end) => random.randint(key, [2], first, end);
  expect(() => trace(draw, [spec("int32", []), spec("int32", [])])).not.toThrow();
});

test("a draw is one cipher op", () => {
  const graph = trace((k) => random.normal(k, { shape: [1000] }), [key]);
  expect(String(graph).match(/= threefry/g)).toHaveLength(1);
  expect(graph.operations.length).toBeLessThan(25);
});

test.each([
  [() => random.normal(42), "invalid-argument", /random.key\(seed\)/],
  [() => random.normal(random.split(key)), "shape-mismatch", /vmap/],
  [() => random.normal(key, { size: [2, 3] }), "invalid-option", /shape, dtype/],
  [() => random.uniform(key, { dtype: "int32" }), "unsupported-dtype", /float32/],
  [() => random.uniform(key, { minval: [0, 1] }), "shape-mismatch", /minval/],
  [() => random.key(0.5), "invalid-argument", /integer/],
  [() => random.key(2 ** 40), "number-out-of-range", /32 bits/],
  [() => random.key([1, 2]), "shape-mismatch", /vmap/],
  [() => random.randint(key, [2], 0, 1.5), "invalid-argument", /maxval/],
  [() => random.categorical(key, np.zeros([3, 2]), { shape: [4] }), "shape-mismatch", /logits/],
  [() => jit(random.permutation)(key, 5), "traced-value", /staticArgnums/],
  [() => random.choice(key, 3, { shape: [4], replace: false }), "invalid-argument", /without replacement/],
  [() => random.choice(key, 3, { p: [1, 2] }), "shape-mismatch", /weight/],
])("%s throws", (call, code, message) => {
  expectFailure(call, code, message);
});
