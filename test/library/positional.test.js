import { fileURLToPath } from "node:url";
import * as tracefuse from "tracefuse";
import { grad, jit, lax, linalg, nn, np, optim, random, vmap } from "tracefuse";
import { Project, ts } from "ts-morph";
import { expect, test } from "vitest";
import { SIGNATURES } from "../../library/public-calls/signatures.ts";
import { expectFailure } from "../support/errors.js";

const x = np.array([
  [3, 1, 2],
  [6, 5, 4],
]);
const key = random.key(0);

// biome-ignore format: a table
test.each([
  [() => np.linspace(0, 1, 5), [0, 0.25, 0.5, 0.75, 1]],
  [() => np.linspace(0, 1, 4, false), [0, 0.25, 0.5, 0.75]],
  [() => np.linspace(0, 1, 4, { endpoint: false }), [0, 0.25, 0.5, 0.75]],
  [() => np.linspace(0, 1, 3, undefined, true)[1], 0.5],
  [() => np.concatenate([x, x], 1).get(0), [3, 1, 2, 3, 1, 2]],
  [() => np.concatenate([x, x.get(0)], null), [3, 1, 2, 6, 5, 4, 3, 1, 2]],
  [() => np.roll(x, 1, 0), [[6, 5, 4], [3, 1, 2]]],
  [() => np.eye(2, null, 1), [[0, 1], [0, 0]]],
  [() => np.eye(2, 3, 1, np.bool), [[false, true, false], [false, false, true]]],
  [() => np.arange(0, 3, 1, np.int64), [0n, 1n, 2n]],
  [() => np.diff(x, 1, 0), [[3, 4, 2]]],
  [() => np.ediff1d([1, 2], 8, 9), [9, 1, 8]],
  [() => np.quantile(x, 0.5, 1), [2, 5]],
  [() => np.fft.rfft([1, 1], 4).abs().get(0), 2],
  [() => np.sum(x, 1, { keepdims: true }), [[6], [15]]],
  [() => linalg.norm(x, 1, 0), [9, 6, 6]],
  [() => nn.leakyRelu(-2, 0.5), -1],
  [() => lax.cumsum(x, 1, true), [[6, 3, 2], [15, 9, 4]]],
  [() => lax.scan((n) => [n.add(1), n], 0, null, 3)[1], [0, 1, 2]],
  [() => optim.linearSchedule(0, 1, 4, 2)(4), 0.5],
  [() => x.flatten(), [3, 1, 2, 6, 5, 4]],
  [() => x.flatten("F"), [3, 6, 1, 5, 2, 4]],
  [() => x.cumsum(), [3, 4, 6, 12, 17, 21]],
  [() => x.cumprod(0).get(1), [18, 5, 8]],
  [() => x.div(8).round(1).mul(10).get(0), [4, 1, 2]],
  [() => x.greater(1).and(x.less(3)).or(x.equal(3)).get(0), [true, false, true]],
  [() => x.greater(1).xor(x.less(3)).not().get(0), [false, false, true]],
  [() => x.neg().mod(4).get(0), [1, 3, 2]],
  [() => x.neg().floorDiv(2).get(0), [-2, -1, -1]],
  [() => x.sort(1), [[1, 2, 3], [4, 5, 6]]],
  [() => x.argsort().get(0), [1, 2, 0]],
  [() => x.argpartition(0, 1).get(":", 0), [1, 2]],
  [() => x.get(0).sort().searchsorted(2, "right"), 2],
  [() => x.equal(5).nonzero()[1], [1]],
  [() => x.take([2], 1).squeeze(1).repeat(2, 0), [2, 2, 4, 4]],
  [() => x.swapaxes(0, 1).dot([1, 1]), [9, 6, 6]],
  [() => x.diagonal(1), [1, 4]],
  [() => x.trace(1), 5],
  [() => x.ptp(0), [3, 4, 2]],
  [() => lax.complex(1, 2).conj(), [1, -2]],
  [() => x.get(0, np.newaxis), [[3, 1, 2]]],
])("%s", (call, expected) => {
  expect(call().toArray()).toEqual(expected);
});

test("a sampler gives the same values by position as by name", () => {
  expect(random.split(key, 3).toArray()).toEqual(random.split(key, { num: 3 }).toArray());
  expect(random.normal(key, [2]).toArray()).toEqual(random.normal(key, { shape: [2] }).toArray());
  const named = random.uniform(key, { shape: [2], minval: 5, maxval: 6 });
  expect(random.uniform(key, [2], null, 5, 6).toArray()).toEqual(named.toArray());
});

test("positions work under the transformations", () => {
  const weighted = (v) =>
    np
      .roll(v, 1, 0)
      .mul(np.linspace(0, 2, 3))
      .sum();
  expect(
    jit(vmap(grad(weighted)))(x)
      .get(0)
      .toArray(),
  ).toEqual([1, 2, 0]);
  expectFailure(() => jit((n) => np.linspace(0, 1, n))(5), "traced-value", /staticArgnums/);
});

test.each([...SIGNATURES])("%s has the options that its signature lists", (name, { required, optional }) => {
  const f = name.split(".").reduce((namespace, member) => namespace[member], tracefuse);
  const options = Object.fromEntries([...optional, "unknown"].map((option) => [option, undefined]));
  const operands = Array(required).fill({ random: key, optim: 1 }[name.split(".")[0]] ?? np.eye(2));
  if (/^lax.(scan|associativeScan)$/.test(name)) operands[0] = np.add;
  expect(() => f(...operands, options)).toThrow(/no option "unknown"/);
});

test("a callback does not take its index for an option", () => {
  const values = (tensors) => tensors.map((tensor) => tensor.toArray());
  expect(values([x, x].map(np.sum))).toEqual([21, 21]);
  expect(values([x, x].map(np.median))).toEqual([3.5, 3.5]);
  expect(values([1.25, 1.25].map(np.round))).toEqual([1, 1]);
  expect([x, x, x].reduce(np.append).shape).toEqual([18]);
  expectFailure(() => [x].map(np.roll), "invalid-argument", /callback/);
});

test("arguments that end in an element, its index and an array by chance are taken as they are", () => {
  const key = random.key(0);
  const shape = [2, 2];
  expect(random.beta(key, 2, 1, shape).toArray()).toEqual(random.beta(key, 2, 1, { shape }).toArray());
  expect(random.truncatedNormal(key, 1, 2, [3, 1, 1]).shape).toEqual([3, 1, 1]);
  expect(np.diff([3, 7], 1, 0, [1]).toArray()).toEqual([2, 4]);
  expect(np.diff([3, 7], 1, 0, 0, [0]).toArray()).toEqual([3, 4, -7]);
});

test.each([
  [() => np.sum(x, 0, "float32", true), /takes only axis, dtype by position, but also got true/],
  [() => x.max(0, true), /The method max takes only axis by position/],
  [() => np.sort(x, 0, { axis: 1 }), /axis both by position and by name/],
  [() => np.diff(x, 1, { axis: 0 }, 2), /one object of options/],
  [() => np.linspace(0, 1, 5, { count: 2 }), /no option "count"/],
  [() => x.sort({ axis: 0 }, { descending: true }), /no option "descending"/],
])("%s throws", (call, words) => {
  expectFailure(call, "invalid-option", words);
});

test("the constants are NumPy's", () => {
  expect([np.pi, np.e, np.inf, np.nan]).toEqual([Math.PI, Math.E, Infinity, NaN]);
  expect(np.eulerGamma).toBeCloseTo(-tracefuse.special.digamma(1).item(), 5);
  expect(np.zeros([2], np.int32).dtype).toBe("int32");
});

test("an operator on a traced number says why it is a tensor", () => {
  const step = jit((weights, lr) => weights.mul(1 - lr));
  expectFailure(() => step(x, 0.1), "not-a-primitive", /lr became a tensor.*np.subtract\(1, lr\).*staticArgnums/);
});

test("the published types have positions, and know the array of a dtype", () => {
  const compilerOptions = { module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2022, strict: true, types: [] };
  const file = new Project({ compilerOptions }).createSourceFile(
    fileURLToPath(new URL("user.ts", import.meta.url)),
    `import { jit, lax, linalg, np, random, type Tensor } from "tracefuse";
    const x: Tensor<"float32"> = np.linspace(0, np.pi, 5);
    const [values, step]: Tensor[] = np.linspace(0, 1, 5, true, true);
    const [, , vh]: Tensor[] = linalg.svd(x, false);
    const singular: Tensor = linalg.svd(x, false, false);
    const [, counts]: Tensor[] = np.unique(x, false, false, true);
    np.concatenate([x, x], 0, { dtype: np.int32 }).cumsum(0, "int32").flatten().round(2).sum(0, { keepdims: true });
    random.uniform(random.split(random.key(0), 3), [2], null, -1, 1);
    np.roll(x, 1, 0).and(np.arange(0, 4, 1, "int32")).or(np.median(x, 0)).add(np.median(x, { axis: 0 }));
    lax.scan((n) => [n.add(1), n], 0, null, 3)[1].neg();
    jit(np.sort)(x).add(jit((pixels: Tensor) => pixels.sum())(new Uint8ClampedArray(4)));
    const floats: Float32Array = x.data();
    const later: Promise<Float32Array> = x.read();
    const wide: BigInt64Array = (x as Tensor<"int64">).data();
    const said: Int32Array = np.ones([2], "int32").data<Int32Array>();
    const first: number = x.neg().data()[0];
    // @ts-expect-error
    const wrong: Int32Array = x.data();
    // @ts-expect-error
    np.linspace(0, 1, "five");
    // @ts-expect-error
    np.sort(x, 0, { axis: 1 });
    // @ts-expect-error
    np.linspace(0, 1, { count: 5 });
    // @ts-expect-error
    x.max(0, true);`,
  );
  const messages = file
    .getPreEmitDiagnostics()
    .map(
      (each) => `${each.getLineNumber()}: ${ts.flattenDiagnosticMessageText(each.compilerObject.messageText, "\n")}`,
    );
  expect(messages).toEqual([]);
});
